/* A job's rows, labels and weights as a regression, and its coefficients as the model's variables. */
#include "engine/job/regression/regression.h"

static void release_job(void *job) {
    arena_free(&((Job *)job)->arena);
}

static bool read_labels(Regression *regression, Error *error) {
    struct RegressionJob *own = regression->job;
    const Prepared *prepared = &own->job.prepared;
    const Labels *labels = &prepared->first.examples->labels;
    double **arrays[] = {&regression->weights, &regression->outputs, &regression->residuals,
                         &own->labels,         &own->offsets,        &own->curvatures,
                         &own->shifts};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        if (!(*arrays[i] = arena_try_alloc(own->arena, regression->inputs.rows, sizeof(double), error))) return false;
    double total = 0;
    for (int64_t i = 0; i < regression->training.count; i++) {
        int64_t row = row_set_at(regression->training, i);
        own->labels[i] = labels->values[row];
        own->offsets[i] = labels_offset(labels, row);
        regression->weights[i] = labels_weight(labels, row);
        if (prepared->class_weights) regression->weights[i] *= prepared->class_weights[(int64_t)own->labels[i]];
        total += regression->weights[i];
    }
    for (int64_t i = 0; i < regression->training.count; i++)
        regression->weights[i] /= total;
    return total > 0 || error_set(error, ERROR_INVALID, "no_target", "no training row has any weight");
}

static bool read_inputs(Regression *regression, Error *error) {
    struct RegressionJob *own = regression->job;
    const Fold *fold = &own->job.prepared.first;
    const Design *design = &own->choice.design;
    DatasetRows parts[] = {{fold->examples->dataset, fold->training},
                           {fold->validation_examples->dataset, fold->validation}};
    Inputs *inputs = &regression->inputs;
    inputs->rows = fold->training.count + fold->validation.count;
    if (!inputs_add_features(inputs, &design->features, parts, COUNT_OF(parts), own->arena, error)) return false;
    regression->intercept = inputs->count;
    if (!inputs_add_intercept(inputs, own->arena, error)) return false;
    for (int64_t count = 0; count < inputs->count;)
        ARENA_PUSH(own->arena, regression->coefficients, count);
    link_fit_constant(&design->link, &fold->examples->labels, fold->training,
                      &regression->coefficients[regression->intercept]);
    return true;
}

Regression *regression_open(const json_t *spec, const JobEnvironment *environment, Arena *arena, Error *error) {
    struct RegressionJob *own = ARENA_NEW(arena, struct RegressionJob);
    own->arena = arena;
    bool is_prepared = job_prepare(&own->job, spec, environment, NULL, arena_keep_json(arena, json_array()), error);
    arena_defer(arena, release_job, &own->job);
    if (!is_prepared || !job_choose(&own->job, 0, &own->choice, &own->job.arena, NULL)) return NULL;
    const Fold *fold = &own->job.prepared.first;
    Regression *regression = ARENA_NEW(arena, Regression);
    *regression = (Regression){fold->training, fold->validation, .l2 = own->choice.spec.regularization->l2, .job = own};
    return read_inputs(regression, error) && read_labels(regression, error) ? regression : NULL;
}

double *regression_add_input(Regression *regression, Error *error) {
    Arena *arena = regression->job->arena;
    Inputs *inputs = &regression->inputs;
    double *values = arena_try_alloc(arena, inputs->rows, sizeof *values, error);
    if (!values) return NULL;
    regression->coefficients = arena_grow(arena, regression->coefficients, (size_t)inputs->count, sizeof(double));
    *ARENA_PUSH(arena, inputs->items, inputs->count) = (Input){.spread = 1, .count = inputs->rows, .values = values};
    return values;
}

json_t *regression_validate(const Regression *regression, Error *error) {
    const struct RegressionJob *own = regression->job;
    if (regression->validation.count == 0) return json_null();
    SCOPED_ARENA arena = {0};
    Scorer *scorer = scorer_create(&own->choice.design.link, regression->validation.count, &arena, error);
    if (!scorer) return NULL;
    for (int64_t i = 0; i < regression->validation.count; i++)
        scorer_add(scorer, &regression->outputs[regression->training.count + i],
                   &own->job.prepared.first.validation_examples->labels, row_set_at(regression->validation, i));
    Metrics metrics = scorer_metrics(scorer);
    return metrics_to_json(&metrics);
}

json_t *regression_variables(const Regression *regression) {
    json_t *kernel = json_array();
    for (int64_t k = 0; k < regression->intercept; k++)
        json_array_append_new(kernel, json_pack("[f]", regression->coefficients[k]));
    return json_pack("{s:o, s:[f]}", "linear/kernel", kernel, "linear/bias",
                     regression->coefficients[regression->intercept]);
}
