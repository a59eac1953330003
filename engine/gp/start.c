/* Fitting a Gaussian process to its job: how many inducing points it has, and where its variables start. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/gp/gp.h"

enum { LEAST_SAMPLE_ROWS = 2048, SAMPLE_ROWS_PER_POINT = 8, USUAL_SAMPLE_ELEMENTS = 1 << 22 };
/* The noise starts as this share of the target's variance. */
static const double NOISE_SHARE = 0.1;

static const json_t *given_variables(const Setup *setup) {
    return json_object_get(setup_section(setup, "init"), "variables");
}

static const json_t *given_values(const Setup *setup, const char *name) {
    return json_object_get(given_variables(setup), name);
}

static bool brings_points(const Setup *setup, int64_t points) {
    const Tensor *loaded = setup->origin ? safetensors_find(&setup->origin->file, "gp/inducing_points") : NULL;
    return given_values(setup, "gp/inducing_points") || (loaded && loaded->shape.sizes[0] == points);
}

/* Up to `most`, in the fold that has the fewest; −1 on error. */
static int64_t count_distinct_rows(Setup *setup, int64_t most, Error *error) {
    for (int fold = setup->fold_count - 1; fold > 0 && most > 0; fold--) {
        setup_hold_out_part(setup, fold);
        most = gp_count_distinct_rows(setup, most, error);
    }
    if (setup->fold_count) setup_hold_out_part(setup, 0);
    return most > 0 ? gp_count_distinct_rows(setup, most, error) : most;
}

/* A second point in the same place would add nothing but a singular matrix. */
static bool limit_points(Setup *setup) {
    json_t *model = setup_section(setup, "model");
    int64_t points = json_integer_at(model, "inducing_points");
    Error error = {0};
    int64_t distinct = brings_points(setup, points) ? points : count_distinct_rows(setup, points, &error);
    if (distinct < 0) return setup_blame(setup, "/model", &error);
    if (distinct == points) return true;
    warning_add(setup->warnings, "few_distinct_rows",
                "there are only %lld distinct training rows, so the model has that many inducing points, not %lld",
                (long long)distinct, (long long)points);
    json_object_set_new(model, "inducing_points", json_integer(distinct));
    design_close(&setup->design);
    return design_open(&setup->design, setup->record, setup->mistakes, setup->warnings);
}

/* The diagonal of a packed triangle: a zero there has an infinite divergence from the prior. */
static void check_given_root(Setup *setup) {
    const json_t *model = setup_section(setup, "model"), *roots = given_values(setup, "gp/q_sqrt");
    size_t points = (size_t)json_integer_at(model, "inducing_points");
    for (size_t latent = 0; !json_flag_at(model, "q_diag") && latent < json_array_size(roots); latent++) {
        const json_t *root = json_array_get(roots, latent);
        for (size_t i = 0; json_array_size(root) == points * (points + 1) / 2 && i < points; i++) {
            const json_t *diagonal = json_array_get(root, i * (i + 1) / 2 + i);
            if (!json_is_number(diagonal) || json_number_value(diagonal) != 0) continue;
            mistake_add(setup->mistakes, pointer_to_member("/init/variables", "gp/q_sqrt").text,
                        "must have no 0 on its diagonal, but element %zu is S[%zu, %zu]", i * (i + 1) / 2 + i, i, i);
            return;
        }
    }
}

bool gp_adapt(Setup *setup) {
    const char *loss = json_text_at(setup->spec, "loss");
    if (setup->target.task == TASK_REGRESSION && (text_equals(loss, "absolute_error") || text_equals(loss, "huber")))
        mistake_add(setup->mistakes, "/loss", "a gp regression has Gaussian noise, so it takes squared_error, not %s",
                    loss);
    if (!limit_points(setup)) return false;
    check_given_root(setup);
    return true;
}

static void fill(const VariableTable *table, const char *name, void *values, double value) {
    const Variable *variable = variables_find(table, name);
    for (int64_t i = 0; variable && i < variable->count; i++)
        variable_set(table, variable, values, i, value);
}

/* The prior has no mean, so its variance must reach the labels from 0. */
static double start_variance(const Setup *setup) {
    double squares = 0;
    if (setup->target.task != TASK_REGRESSION) return 1;
    RowSet rows = setup->training_rows;
    int64_t width = setup->target.width;
    for (int64_t i = 0; i < rows.count * width; i++)
        squares += pow(setup->table.labels.values[row_set_at(rows, i / width) * width + i % width], 2);
    return fmax(squares / (double)(rows.count * width), 100 * POSITIVE_FLOOR);
}

/* The posterior starts as the prior. */
static void start_posterior(const VariableTable *table, int64_t points, void *values) {
    const Variable *root = variables_find(table, "gp/q_sqrt");
    fill(table, "gp/q_mu", values, 0);
    fill(table, "gp/q_sqrt", values, root->is_positive ? 1 : 0);
    for (int64_t first = 0; !root->is_positive && first < root->count; first += shape_last(root->shape))
        for (int64_t i = 0; i < points; i++)
            variable_set(table, root, values, first + i * (i + 1) / 2 + i, 1);
}

/* Two typical rows start about √2 lengthscales apart. An input that spreads more than a standardised one is measured
 * by its own spread; the others share a scale, so that a rare level or a quiet pixel counts for little.
 * Returns the lengthscales, and leaves the sample in units of them. */
static double *scale_sample(Sample *sample) {
    double *lengthscales = memory_alloc((size_t)sample->width, sizeof *lengthscales), squared_reach = 0;
    for (int64_t input = 0; input < sample->width; input++) {
        const double *column = sample->elements + input;
        double mean = 0, variance = 0;
        for (int64_t row = 0; row < sample->count; row++)
            mean += column[row * sample->width] / (double)sample->count;
        for (int64_t row = 0; row < sample->count; row++)
            variance += pow(column[row * sample->width] - mean, 2) / (double)sample->count;
        lengthscales[input] = sqrt(fmax(1, variance));
        squared_reach += fmin(1, variance);
    }
    for (int64_t input = 0; input < sample->width; input++)
        lengthscales[input] *= sample->count > 1 ? fmax(sqrt(squared_reach), 10 * POSITIVE_FLOOR) : 1;
    for (int64_t i = 0; i < sample->count * sample->width; i++)
        sample->elements[i] /= lengthscales[i % sample->width];
    return lengthscales;
}

static bool start_from_rows(const Setup *setup, void *values, Error *error) {
    const VariableTable *table = &setup->design.variables;
    const Variable *points = variables_find(table, "gp/inducing_points");
    int64_t count = points->shape.sizes[0], width = points->shape.sizes[1];
    int64_t wanted =
        size_min(size_max(LEAST_SAMPLE_ROWS, SAMPLE_ROWS_PER_POINT * count), USUAL_SAMPLE_ELEMENTS / width);
    Sample sample;
    bool has_sample = gp_sample_rows(setup, size_max(count, wanted), &sample, error);
    double *lengthscales = has_sample ? scale_sample(&sample) : NULL;
    uint64_t key = random_key(setup_seed(setup), RANDOM_INITIAL, 0);
    double *centres = has_sample ? gp_find_centres(&sample, count, key, error) : NULL;
    for (int64_t i = 0; centres && i < points->count; i++)
        variable_set(table, points, values, i, centres[i] * lengthscales[i % width]);
    for (int64_t i = 0; centres && i < width; i++)
        variable_set(table, variables_find(table, "gp/lengthscales"), values, i, lengthscales[i]);
    bool is_started = centres != NULL;
    free(centres);
    free(lengthscales);
    free(sample.elements);
    return is_started;
}

bool gp_start(const Setup *setup, void *values, Error *error) {
    const VariableTable *table = &setup->design.variables;
    double variance = start_variance(setup);
    fill(table, "gp/variance", values, variance);
    fill(table, "gp/noise_variance", values, NOISE_SHARE * variance);
    start_posterior(table, json_integer_at(setup_section(setup, "model"), "inducing_points"), values);
    if (!start_from_rows(setup, values, error)) return false;
    /* A q_mu that suits these points and lengthscales would not suit others. */
    bool brings_variables = setup->origin || json_object_size(given_variables(setup)) > 0;
    return setup->target.task != TASK_COUNT || brings_variables || gp_start_at_mean_rate(setup, values, error);
}
