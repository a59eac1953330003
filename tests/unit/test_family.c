/* A whole family in one file, and one line in the registry: its model predicts the mean of the target. The engine
 * gives it all the rest: specs, folds, checkpoints, files, ensembles and predictions. */
#include "tests/unit/assert_json.h"
#include "tests/unit/job_support.h"

enum { ROWS_PER_STEP = 10 };

static bool declare(Design *design, Arena *arena, Findings findings) {
    variables_add(&design->variables, arena, (Variable){"mean", VARIABLE_PARAMETER, SHAPE(1), .is_trainable = true});
    return design->target->task == TASK_REGRESSION || mistake_add(findings.mistakes, "/model", "needs a regression");
}

static void check(Choice *choice, const Fold *fold, Arena *arena, Findings findings) {
    (void)fold, (void)findings;
    TrainingSpec *training = ARENA_NEW(arena, TrainingSpec);
    *training = (TrainingSpec){some_integer(1), .checkpoint_seconds = 60};
    choice->spec.training = training;
    choice->summary = arena_keep_json(arena, json_pack("{s:i}", "total_params", 1));
}

static bool open_fit(Fit *fit) {
    fit->steps_per_epoch = size_divide_up(fit->fold.training.count, ROWS_PER_STEP);
    return true;
}

static bool advance(Fit *fit) {
    double *mean = flat_write(fit->weights), loss = 0;
    int64_t seen = fit->position.step * ROWS_PER_STEP, count = size_min(ROWS_PER_STEP, fit->fold.training.count - seen);
    for (int64_t i = seen; i < seen + count; i++) {
        double miss = fit->fold.examples->labels.values[row_set_at(fit->fold.training, i)] - *mean;
        loss += miss * miss / 2;
        *mean += miss / (double)(i + 1);
    }
    fit_count_step(fit, count, loss / (double)count, 0, false);
    return true;
}

static void predict(Predictor *predictor, const Source *feed, RowSet rows) {
    (void)feed;
    for (int64_t i = 0; i < rows.count; i++)
        predictor->outputs[i] = *(const double *)flat_read(predictor->weights);
}

static const Family MEAN_FAMILY = {
    {"mean", (const Field[]){{0}}, "Predicts the mean.", sizeof(ModelSpec)},
    ELEMENT_FLOAT64,
    declare,
    check,
    open_fit,
    advance,
    predict,
    weights_to_tensors,
    weights_from_tensors,
};

/* This stands in for engine/families/registry.c. */
extern const Family LINEAR_FAMILY;
const Family *const FAMILIES[] = {&LINEAR_FAMILY, &MEAN_FAMILY, NULL};

#define MEAN_JOB "'target': 'amount', 'model': 'mean'"

static Model *load(Path folder) {
    Error error = {0};
    Model *model = model_load(path_format("%s/" JOB_MODEL_FILE, folder.text).text, &error);
    assert_no_error(&error);
    return model;
}

/* It is suspended after every so many steps, unless that is negative. */
static Model *train(const char *members, int64_t steps, json_t **result) {
    json_auto_t *spec = job_resolve_members(members);
    Path folder = job_folder();
    JobTrace trace;
    int suspensions = 0;
    for (; (trace = job_run_steps(spec, folder.text, steps, JOB_SUSPEND)).outcome == JOB_SUSPENDED; suspensions++)
        job_trace_free(&trace);
    assert_no_error(&trace.error);
    assert_int_equal(suspensions > 0, steps >= 0);
    if (result) *result = json_incref(trace.result);
    job_trace_free(&trace);
    return load(folder);
}

static Dataset *open_table(const Model *model) {
    Path folder = path_format("%s/table", data_folder());
    return dataset_open_as(folder.text, model_schema(model), data_folder(), &(Error){0});
}

/* For the table's first row. */
static double prediction_of(const Model *model) {
    Dataset *table = open_table(model);
    char *text;
    FILE *stream = open_memstream(&text, &(size_t){0});
    assert_true(model_predict(model, table, &(PredictOptions){"id"}, stream, &(Error){0}));
    fclose(stream);
    json_auto_t *reply = json_loads(text, 0, NULL);
    free(text);
    dataset_close(table);
    return json_number_at(json_array_get(json_object_get(reply, "predictions"), 0), "value");
}

static double mean_amount(const Model *model) {
    Dataset *table = open_table(model);
    double sum = 0;
    for (int64_t row = 0; row < JOB_ROWS; row++)
        sum += dataset_column(table, "amount")->numbers[row];
    dataset_close(table);
    return sum / JOB_ROWS;
}

static void test_it_trains_saves_and_predicts(void **state) {
    (void)state;
    Model *model = train(MEAN_JOB ", 'validation': {'fraction': 0}", -1, NULL);
    json_auto_t *description = model_describe(model);
    assert_string_equal(json_text_at(description, "type"), "mean");
    assert_near(prediction_of(model), mean_amount(model), 1e-12);
    model_free(model);
}

/* Each row is in as many of the folds' means as any other. */
static void test_its_folds_resume_and_are_joined(void **state) {
    (void)state;
    json_auto_t *result = NULL, *resumed_result = NULL;
    Model *straight = train(MEAN_JOB ", 'validation': {'folds': 4}", -1, &result);
    Model *resumed = train(MEAN_JOB ", 'validation': {'folds': 4}", 3, &resumed_result);
    assert_int_equal(json_array_size(json_object_get(result, "folds")), 4);
    assert_int_equal(straight->members->fold_count, 4);
    assert_near(prediction_of(straight), mean_amount(straight), 1e-12);
    assert_true(json_equal(result, resumed_result) && prediction_of(resumed) == prediction_of(straight));
    model_free(straight);
    model_free(resumed);
}

static void test_it_joins_an_ensemble_with_another_family(void **state) {
    (void)state;
    Model *mean = train(MEAN_JOB ", 'validation': {'folds': 2}", -1, NULL);
    Model *linear = train("'target': 'amount', 'model': 'linear', 'validation': {'folds': 2}", -1, NULL);
    Member members[] = {*mean->members, *linear->members};
    members[0].weight = 0.25;
    members[1].weight = 0.75;
    Path folder = job_folder();
    assert_true(model_save((Mixture){members, 2, 1}, linear->schema, NULL,
                           path_format("%s/" JOB_MODEL_FILE, folder.text).text, &(Error){0}));
    Model *ensemble = load(folder);
    assert_true(fabs(prediction_of(mean) - prediction_of(linear)) > 0.1);
    assert_near(prediction_of(ensemble), 0.25 * prediction_of(mean) + 0.75 * prediction_of(linear), 1e-12);
    model_free(ensemble);
    model_free(linear);
    model_free(mean);
}

static void test_its_mistakes_reach_the_user(void **state) {
    (void)state;
    json_auto_t *spec = data_json("{'dataset': 'table', 'target': 'label', 'model': 'mean'}"), *mistakes = json_array();
    assert_null(job_resolve(spec, &TEST_ENVIRONMENT, mistakes, &(Error){0}));
    assert_each(mistakes, "detail", "['needs a regression']");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_trains_saves_and_predicts),
        cmocka_unit_test(test_its_folds_resume_and_are_joined),
        cmocka_unit_test(test_it_joins_an_ensemble_with_another_family),
        cmocka_unit_test(test_its_mistakes_reach_the_user),
    };
    return cmocka_run_group_tests(tests, job_setup, data_teardown);
}
