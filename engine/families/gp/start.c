/* Fitting a Gaussian process to its job: how many inducing points it has, and where its variables start. */
#include "engine/families/network/start.h"
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/families/gp/gp.h"

enum { LEAST_SAMPLE_ROWS = 2048, SAMPLE_ROWS_PER_POINT = 8, USUAL_SAMPLE_ELEMENTS = 1 << 22 };
/* The noise starts as this share of the target's variance. */
static const double NOISE_SHARE = 0.1;

static bool brings_points(const Choice *choice, int64_t points) {
    const Tensor *loaded = choice->origin ? safetensors_find(choice->origin->folds, "gp/inducing_points") : NULL;
    return init_values(choice->spec.init, "gp/inducing_points") || (loaded && loaded->shape.sizes[0] == points);
}

/* Up to `most`, in the fold that has the fewest; −1 on error. */
static int64_t count_distinct_rows(const Choice *choice, int64_t most, Error *error) {
    for (int index = 0; index < size_max(1, choice->prepared->fold_count) && most > 0; index++) {
        SCOPED_ARENA arena = {0};
        Fold fold;
        bool is_listed = prepared_fold(choice->prepared, index, &fold, &arena, error);
        most = is_listed ? gp_count_distinct_rows(choice, &fold, most, error) : -1;
    }
    return most;
}

/* A second point in the same place would add nothing but a singular matrix. */
static bool limit_points(Choice *choice, Arena *arena, Findings findings) {
    int64_t points = gp_spec(&choice->design)->inducing_points;
    Error error = {0};
    int64_t distinct = brings_points(choice, points) ? points : count_distinct_rows(choice, points, &error);
    if (distinct < 0) return findings_blame(findings, "/model", &error);
    if (distinct == points) return true;
    warning_add(findings.warnings, "few_distinct_rows",
                "there are only %lld distinct training rows, so the model has that many inducing points, not %lld",
                (long long)distinct, (long long)points);
    GpSpec *fewer = ARENA_COPY(arena, gp_spec(&choice->design));
    fewer->inducing_points = distinct;
    choice->design.model = &fewer->base;
    return design_open(&choice->design, arena, findings);
}

/* The diagonal of a packed triangle: a zero there has an infinite divergence from the prior. */
static void check_given_root(const GpSpec *spec, const json_t *roots, json_t *mistakes) {
    size_t points = (size_t)spec->inducing_points;
    for (size_t latent = 0; !spec->q_diag && latent < json_array_size(roots); latent++) {
        const json_t *root = json_array_get(roots, latent);
        for (size_t i = 0; json_array_size(root) == points * (points + 1) / 2 && i < points; i++) {
            const json_t *diagonal = json_array_get(root, i * (i + 1) / 2 + i);
            if (!json_is_number(diagonal) || json_number_value(diagonal) != 0) continue;
            mistake_add(mistakes, pointer_to_member("/init/variables", "gp/q_sqrt").text,
                        "must have no 0 on its diagonal, but element %zu is S[%zu, %zu]", i * (i + 1) / 2 + i, i, i);
            return;
        }
    }
}

bool gp_adapt(Choice *choice, Arena *arena, Findings findings) {
    NamedLoss loss = choice->design.loss;
    if (choice->prepared->target.task == TASK_REGRESSION && loss != NAMED_SQUARED_ERROR)
        mistake_add(findings.mistakes, "/loss", "a gp regression has Gaussian noise, so it takes squared_error, not %s",
                    LOSS_NAMES[loss]);
    if (!limit_points(choice, arena, findings)) return false;
    check_given_root(gp_spec(&choice->design), init_values(choice->spec.init, "gp/q_sqrt"), findings.mistakes);
    return true;
}

static void fill(const VariableTable *table, const char *name, void *values, double value) {
    const Variable *variable = variables_find(table, name);
    for (int64_t i = 0; variable && i < variable->count; i++)
        variable_set(table, variable, values, i, value);
}

/* The prior has no mean, so its variance must reach the labels from 0. */
static double start_variance(const Fit *fit) {
    double squares = 0;
    if (fit->choice->design.target->task != TASK_REGRESSION) return 1;
    RowSet rows = fit->fold.training;
    int64_t width = fit->choice->design.target->width;
    for (int64_t i = 0; i < rows.count * width; i++)
        squares += pow(fit->fold.examples->labels.values[row_set_at(rows, i / width) * width + i % width], 2);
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
static double *scale_sample(Sample *sample, Arena *arena) {
    double *lengthscales = arena_alloc(arena, (size_t)sample->width, sizeof *lengthscales), squared_reach = 0;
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

static bool start_from_rows(const Fit *fit, void *values) {
    const VariableTable *table = &fit->choice->design.variables;
    const Variable *points = variables_find(table, "gp/inducing_points");
    int64_t count = points->shape.sizes[0], width = points->shape.sizes[1];
    int64_t wanted =
        size_min(size_max(LEAST_SAMPLE_ROWS, SAMPLE_ROWS_PER_POINT * count), USUAL_SAMPLE_ELEMENTS / width);
    SCOPED_ARENA arena = {0};
    Sample sample;
    if (!gp_sample_rows(fit, size_max(count, wanted), &sample, &arena)) return false;
    const double *lengthscales = scale_sample(&sample, &arena);
    uint64_t key = random_key(fit_seed(fit), RANDOM_INITIAL, 0);
    const double *centres = gp_find_centres(&sample, count, key, &arena, fit->error);
    for (int64_t i = 0; centres && i < points->count; i++)
        variable_set(table, points, values, i, centres[i] * lengthscales[i % width]);
    for (int64_t i = 0; i < width; i++)
        variable_set(table, variables_find(table, "gp/lengthscales"), values, i, lengthscales[i]);
    return centres != NULL;
}

bool gp_start(const Fit *fit, void *values) {
    const VariableTable *table = &fit->choice->design.variables;
    double variance = start_variance(fit);
    fill(table, "gp/variance", values, variance);
    fill(table, "gp/noise_variance", values, NOISE_SHARE * variance);
    start_posterior(table, gp_spec(&fit->choice->design)->inducing_points, values);
    if (!start_from_rows(fit, values)) return false;
    /* A q_mu that suits these points and lengthscales would not suit others. */
    const InitSpec *init = fit->choice->spec.init;
    bool brings_variables = fit->choice->origin || (init && init->variables.keys.count > 0);
    return fit->choice->design.target->task != TASK_COUNT || brings_variables || gp_start_at_mean_rate(fit, values);
}
