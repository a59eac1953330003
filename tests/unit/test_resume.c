/* A job that is suspended, or that loses a checkpoint, ends with the same model and the same history. */
#include "engine/base/safetensors.h"
#include "engine/base/text.h"
#include "engine/job/checkpoint.h"
#include "tests/unit/assert_json.h"
#include "tests/unit/learner_support.h"
#include "tests/unit/rule_settings.h"

#include <unistd.h>

/* Three steps to an epoch, the last of them short. */
#define BATCHES(epochs, more) "'training': {'epochs': " #epochs ", 'batch_size': 32" more "}"
#define NETWORK(hidden, outputs) \
    "'model': {'type': 'network', 'layers': [" hidden ", {'type': 'dense', 'units': " #outputs "}]}"
#define HIDDEN "{'type': 'dense', 'units': 8, 'activation': 'tanh'}"
#define NOISY HIDDEN ", {'type': 'batch_normalization'}, {'type': 'dropout', 'rate': 0.3}"
#define LINEAR "'model': {'type': 'linear'}"
#define PLAIN_JOB "'target': 'label', " NETWORK(NOISY, 1) ", 'optimizer': 'adam', " BATCHES(3, "")

typedef struct {
    json_t *spec;
    Path folder;
    JobTrace trace;
} Baseline;

static Baseline run_straight(const char *members) {
    Baseline straight = {job_resolve_members(members), job_folder()};
    straight.trace = job_run_steps(straight.spec, straight.folder.text, -1, JOB_GO_ON);
    assert_no_error(&straight.trace.error);
    assert_int_equal(straight.trace.outcome, JOB_SUCCEEDED);
    assert_in_range(json_array_size(straight.trace.steps), 5, 1000);
    return straight;
}

static void baseline_free(Baseline *straight) {
    job_trace_free(&straight->trace);
    json_decref(straight->spec);
}

static Mapping map_file(const char *folder, const char *name) {
    Mapping file;
    assert_true(mapping_open(&file, path_format("%s/%s", folder, name).text, &(Error){0}));
    return file;
}

/* Takes the trace. */
static void assert_same_end(const Baseline *straight, const char *folder, JobTrace last) {
    assert_no_error(&last.error);
    assert_int_equal(last.outcome, JOB_SUCCEEDED);
    assert_true(json_equal(last.steps, straight->trace.steps));
    assert_true(json_equal(last.epochs, straight->trace.epochs));
    assert_true(json_equal(last.result, straight->trace.result));
    Mapping model = map_file(folder, JOB_MODEL_FILE), expected = map_file(straight->folder.text, JOB_MODEL_FILE);
    assert_int_equal(model.length, expected.length);
    assert_memory_equal(model.bytes, expected.bytes, (size_t)model.length);
    mapping_close(&model);
    mapping_close(&expected);
    job_trace_free(&last);
}

/* Suspends the job after every `stride` steps. */
static void check_suspending(const Baseline *straight, int64_t stride) {
    Path folder = job_folder();
    int64_t suspensions = 0;
    JobTrace trace;
    for (; (trace = job_run_steps(straight->spec, folder.text, stride, JOB_SUSPEND)).outcome == JOB_SUSPENDED;
         suspensions++)
        job_trace_free(&trace);
    assert_same_end(straight, folder.text, trace);
    assert_int_equal(suspensions, ((int64_t)json_array_size(straight->trace.steps) - 1) / stride);
}

static void check_resuming(const char *members, const char *stop_reason) {
    Baseline straight = run_straight(members);
    assert_string_equal(json_text_at(straight.trace.result, "stop_reason"), stop_reason);
    check_suspending(&straight, 1);
    check_suspending(&straight, 4);
    baseline_free(&straight);
}

static void check_rule(const char *settings) {
    json_auto_t *members =
        json_sprintf("'target': 'size', " NETWORK(NOISY, 3) ", 'optimizer': {%s}, " BATCHES(3, ""), settings);
    check_resuming(json_string_value(members), "epochs");
}

static void test_every_rule(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(RULE_SETTINGS); i++)
        check_rule(RULE_SETTINGS[i]);
    check_rule("'type': 'sqn', 'update_interval': 2, 'memory': 2");
}

static void test_a_forecast(void **state) {
    (void)state;
    check_resuming(
        "'target': 'amount', 'sequence': {'time': 'a', 'group': 'kind', 'window': 4, 'horizon': 2}, " BATCHES(4, ""),
        "epochs");
    check_resuming("'target': 'amount', 'sequence': {'time': 'a', 'group': 'kind', 'horizon': 2, 'known': ['b']}, "
                   "'model': {'type': 'series_trees', 'start': 'smoothing', 'rounds': 6}",
                   "epochs");
}

static void test_quasi_newton_rules(void **state) {
    (void)state;
    check_resuming("'target': 'label', " LINEAR
                   ", 'optimizer': {'type': 'sqn', 'update_interval': 2, 'sample_size': 20}, " BATCHES(4, ""),
                   "epochs");
    check_resuming("'target': 'label', " LINEAR
                   ", 'optimizer': {'type': 'lbfgs', 'memory': 3}, 'regularization': {'l1': 0.03, 'l2': 0.1}",
                   "converged");
    check_resuming("'target': 'amount', " NETWORK(HIDDEN ", {'type': 'batch_normalization'}",
                                                  1) ", 'optimizer': 'lbfgs', 'training': {'epochs': 6}",
                   "epochs");
}

static void test_schedules_and_the_anchor(void **state) {
    (void)state;
    check_resuming("'target': 'amount', 'dtype': 'float64', " NETWORK(
                       HIDDEN, 1) ", 'optimizer': 'adamw', "
                                  "'schedule': {'decay': 0.5, 'warmup_steps': 2, 'cosine': {'total_iterations': 3, "
                                  "'period_multiplier': 2}}, "
                                  "'regularization': {'l1': 0.1, 'weight_decay': {'l2': 0.1}, 'proximal': {'mu': 0.3, "
                                  "'every_epochs': 2}}, " BATCHES(4, ", 'shuffle': false"),
                   "epochs");
}

static void test_each_way_to_stop_early(void **state) {
    (void)state;
#define EAGER "'target': 'label', " LINEAR ", 'optimizer': {'type': 'sgd', 'learning_rate': 1}, "
    check_resuming(EAGER BATCHES(50, ", 'early_stopping': {'patience': 2, 'min_delta': 0.02}"), "early_stopping");
    check_resuming(EAGER BATCHES(50, ", 'converge': {'type': 'diff', 'tol': 0.02}"), "converged");
    check_resuming(EAGER BATCHES(50, ", 'converge': {'type': 'weight_diff', 'tol': 0.15}"), "converged");
}

#define FOLDS \
    "'target': 'size', 'validation': {'folds': 3}, " NETWORK(NOISY, 3) ", " BATCHES(2, ", 'early_stopping': {}")

static void test_folds(void **state) {
    (void)state;
    check_resuming(FOLDS, "epochs");
}

static void test_two_lanes(void **state) {
    (void)state;
    static const char MEMBERS[] =
        "'target': 'label', 'threads': 2, 'optimizer': {'type': 'adam', 'clip_norm': 1}, " BATCHES(2, "") ", " NETWORK(
            "{'type': 'dense', 'units': 64}, {'type': 'dense', 'units': 64, 'activation': 'relu'}, " NOISY, 1);
    json_auto_t *spec = job_resolve_members(MEMBERS);
    Arena arena = {0};
    assert_int_equal(job_open_learner(spec, &arena)->steps.lanes, 2);
    arena_free(&arena);
    check_resuming(MEMBERS, "epochs");
}

#define WIDE "{'type': 'dense', 'units': 200, 'activation': 'relu'}, {'type': 'dropout', 'rate': 0.2}, "
#define SPLIT_JOB(threads)                                                                                            \
    "'target': 'label', 'dtype': 'float64', 'threads': " #threads ", 'optimizer': {'type': 'adam', 'clip_norm': 1}, " \
    "'regularization': {'l2': 0.01, 'proximal': {'mu': 0.1}}, 'training': {'epochs': 2, 'batch_size': 11}, " NETWORK( \
        WIDE "{'type': 'dense', 'units': 50, 'activation': 'tanh'}", 1)

static void test_split_layers_resume_and_train_as_whole_ones_do(void **state) {
    (void)state;
    Baseline split = run_straight(SPLIT_JOB(2)), whole = run_straight(SPLIT_JOB(1));
    Arena arena = {0};
    assert_int_equal(job_open_learner(split.spec, &arena)->steps.plan->lanes, 2);
    arena_free(&arena);
    static const char *const PARTS[] = {"train", "validation"};
    for (size_t i = 0; i < COUNT_OF(PARTS); i++)
        assert_near(json_number_at(json_object_get(split.trace.result, PARTS[i]), "loss"),
                    json_number_at(json_object_get(whole.trace.result, PARTS[i]), "loss"), 1e-10);
    check_suspending(&split, 3);
    baseline_free(&split);
    baseline_free(&whole);
}

/* The job runs straight on one thread, and then on another number of them after each suspension. */
static void check_changing_threads(const char *members, int lanes, bool is_split) {
    team_limit_threads(1);
    Baseline straight = run_straight(members);
    Arena arena = {0};
    StepPlan steps = job_open_learner(straight.spec, &arena)->steps;
    assert_int_equal(steps.lanes, lanes);
    assert_int_equal(steps.plan->lanes > 0, is_split);
    arena_free(&arena);
    Path folder = job_folder();
    JobTrace trace = {.outcome = JOB_SUSPENDED};
    for (int threads = lanes; trace.outcome == JOB_SUSPENDED; threads = threads % lanes + 1) {
        job_trace_free(&trace);
        team_limit_threads(threads);
        trace = job_run_steps(straight.spec, folder.text, 2, JOB_SUSPEND);
    }
    team_limit_threads(INT_MAX);
    assert_same_end(&straight, folder.text, trace);
    baseline_free(&straight);
}

#define BROAD "{'type': 'dense', 'units': 256}, {'type': 'batch_normalization'}, "

static void test_the_threads_that_run_the_lanes_change_no_bit(void **state) {
    (void)state;
    check_changing_threads(SPLIT_JOB(2), 2, true);
    check_changing_threads("'target': 'label', 'threads': 3, " BATCHES(4, "") ", " NETWORK(BROAD BROAD NOISY, 1), 3,
                           false);
    check_changing_threads(
        "'target': 'amount', 'threads': 2, 'model': {'type': 'gp', 'inducing_points': 48}, " BATCHES(4, ""), 2, false);
}

/* With checkpoints after two steps and after six. */
static Path folder_with_checkpoints(const Baseline *straight) {
    Path folder = job_folder();
    for (int steps = 2; steps <= 4; steps += 2) {
        JobTrace trace = job_run_steps(straight->spec, folder.text, steps, JOB_SUSPEND);
        assert_int_equal(trace.outcome, JOB_SUSPENDED);
        job_trace_free(&trace);
    }
    assert_true(job_check_folder(folder.text, &(Error){0}));
    return folder;
}

typedef enum { SOUND, FLIPPED, CUT, EMPTY, GONE } Damage;

static void damage_file(const char *folder, const char *name, Damage damage) {
    Mapping file = map_file(folder, name);
    size_t length = (size_t)file.length;
    char *bytes = memcpy(memory_alloc(length, 1), file.bytes, length);
    mapping_close(&file);
    bytes[length - 100] ^= damage == FLIPPED;
    Path path = path_format("%s/%s", folder, name);
    assert_true(damage == GONE
                    ? unlink(path.text) == 0
                    : file_save(path.text, bytes, damage == EMPTY ? 0 : length - (damage == CUT), &(Error){0}));
    free(bytes);
}

static void test_a_damaged_checkpoint_gives_way_to_the_one_before(void **state) {
    (void)state;
    static const struct {
        Damage newest, previous;
        int64_t steps_to_go;
        bool warns;
    } CASES[] = {
        {SOUND, FLIPPED, 3},     {FLIPPED, SOUND, 7, true}, {CUT, SOUND, 7, true},
        {EMPTY, SOUND, 7, true}, {GONE, SOUND, 7},          {CUT, FLIPPED, 9, true},
    };
    Baseline straight = run_straight(PLAIN_JOB);
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        Path folder = folder_with_checkpoints(&straight);
        damage_file(folder.text, "checkpoint", CASES[i].newest);
        damage_file(folder.text, "checkpoint.previous", CASES[i].previous);
        assert_int_equal(job_check_folder(folder.text, &(Error){0}), CASES[i].newest == GONE);
        JobTrace last = job_run_steps(straight.spec, folder.text, 100, JOB_SUSPEND);
        assert_int_equal(100 - last.steps_left, CASES[i].steps_to_go);
        assert_int_equal(text_equals(json_text_at(json_array_get(last.warnings, 0), "code"), "damaged_checkpoint"),
                         CASES[i].warns);
        assert_same_end(&straight, folder.text, last);
    }
    baseline_free(&straight);
}

static void test_a_fold_with_a_damaged_file_is_trained_again(void **state) {
    (void)state;
    static const char *const FILES[] = {"round_1/" JOB_MODEL_FILE, "round_2/" JOB_RECORD_FILE};
    Baseline straight = run_straight(FOLDS);
    Path folder = job_folder();
    assert_same_end(&straight, folder.text, job_run_steps(straight.spec, folder.text, -1, JOB_GO_ON));
    for (size_t i = 0; i < COUNT_OF(FILES); i++) {
        damage_file(folder.text, FILES[i], CUT);
        JobTrace last = job_run_steps(straight.spec, folder.text, 100, JOB_SUSPEND);
        assert_int_equal(100 - last.steps_left, json_array_size(straight.trace.steps) / 3);
        assert_same_end(&straight, folder.text, last);
    }
    baseline_free(&straight);
}

#define LABELS(hidden, validation) \
    "'target': 'label', " NETWORK(hidden, 1) ", 'validation': {" validation "}, " BATCHES(3, "")

/* As when a later release plans the job otherwise. All the arrays are as long, so only the subject tells. */
static void test_work_on_another_subject_is_done_again(void **state) {
    (void)state;
    static const char *const PAIRS[][2] = {
        {LABELS(HIDDEN, "'fraction': 0.2"),
         LABELS("{'type': 'dense', 'units': 8, 'name': 'other'}", "'fraction': 0.2")},
        {LABELS(HIDDEN, "'folds': 2"), LABELS(HIDDEN, "'folds': 3")},
    };
    for (size_t i = 0; i < COUNT_OF(PAIRS); i++) {
        Baseline straight = run_straight(PAIRS[i][0]);
        json_auto_t *other = job_resolve_members(PAIRS[i][1]);
        Path folder = job_folder();
        JobTrace first = job_run_steps(other, folder.text, 8 + 3 * (int64_t)i, JOB_SUSPEND);
        assert_int_equal(first.outcome, JOB_SUSPENDED);
        job_trace_free(&first);
        assert_same_end(&straight, folder.text, job_run_steps(straight.spec, folder.text, -1, JOB_GO_ON));
        baseline_free(&straight);
    }
}

static void test_a_stop_keeps_only_the_finished_folds(void **state) {
    (void)state;
    Baseline straight = run_straight(FOLDS);
    int64_t steps = (int64_t)json_array_size(straight.trace.steps);
    JobTrace stopped = job_run_steps(straight.spec, job_folder().text, steps - 1, JOB_STOP);
    assert_string_equal(json_text_at(stopped.result, "stop_reason"), "stopped");
    json_t *folds = json_object_get(straight.trace.result, "folds");
    json_array_remove(folds, 2);
    assert_true(json_equal(json_object_get(stopped.result, "folds"), folds));
    job_trace_free(&stopped);
    baseline_free(&straight);
}

/* As after a kill between the model's file and the word that it is there. */
static void test_work_after_the_last_checkpoint_is_not_counted_twice(void **state) {
    (void)state;
    Baseline straight = run_straight(PLAIN_JOB);
    Path folder = folder_with_checkpoints(&straight);
    for (int again = 0; again < 2; again++)
        assert_same_end(&straight, folder.text, job_run_steps(straight.spec, folder.text, -1, JOB_GO_ON));
    baseline_free(&straight);
}

static void test_a_checkpoint_of_a_newer_release_is_refused_and_kept(void **state) {
    (void)state;
    json_auto_t *spec = job_resolve_members(PLAIN_JOB), *metadata = data_json("{'traind_checkpoint': '1000'}");
    Path folder = job_folder(), path = path_format("%s/checkpoint", folder.text);
    assert_true(
        safetensors_save(path.text, metadata, &(Tensor){"step", TENSOR_INT64, .bytes = (char[8]){0}}, 1, &(Error){0}));
    JobTrace trace = job_run_steps(spec, folder.text, -1, JOB_GO_ON);
    assert_int_equal(trace.outcome, JOB_FAILED);
    assert_string_equal(trace.error.code, "newer_format");
    assert_int_equal(access(path.text, F_OK), 0);
    job_trace_free(&trace);
}

static void test_a_record_of_a_newer_release_is_refused(void **state) {
    (void)state;
    static const char RECORD[] = "{\"format\": 1000}";
    json_auto_t *spec = job_resolve_members(FOLDS);
    Path folder = job_folder(), first = fit_folder(folder.text, 1);
    assert_true(folder_create(first.text, &(Error){0}));
    assert_true(file_save(path_format("%s/" JOB_RECORD_FILE, first.text).text, RECORD, strlen(RECORD), &(Error){0}));
    JobTrace trace = job_run_steps(spec, folder.text, -1, JOB_GO_ON);
    assert_int_equal(trace.outcome, JOB_FAILED);
    assert_string_equal(trace.error.code, "newer_format");
    job_trace_free(&trace);
}

static void test_a_stopped_job_succeeds_with_what_it_has(void **state) {
    (void)state;
    Baseline straight = run_straight("'target': 'label', " NETWORK(NOISY, 1) ", 'optimizer': 'adam', " BATCHES(2, ""));
    json_auto_t *longer = job_resolve_members(PLAIN_JOB);
    Path folder = job_folder();
    JobTrace stopped = job_run_steps(longer, folder.text, 6, JOB_STOP);
    assert_json(json_object_get(stopped.result, "stop_reason"), "'stopped'");
    json_object_set_new(stopped.result, "stop_reason", json_string("epochs"));
    assert_same_end(&straight, folder.text, stopped);
    baseline_free(&straight);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_rule),
        cmocka_unit_test(test_a_forecast),
        cmocka_unit_test(test_quasi_newton_rules),
        cmocka_unit_test(test_schedules_and_the_anchor),
        cmocka_unit_test(test_each_way_to_stop_early),
        cmocka_unit_test(test_folds),
        cmocka_unit_test(test_a_fold_with_a_damaged_file_is_trained_again),
        cmocka_unit_test(test_work_on_another_subject_is_done_again),
        cmocka_unit_test(test_a_stop_keeps_only_the_finished_folds),
        cmocka_unit_test(test_two_lanes),
        cmocka_unit_test(test_split_layers_resume_and_train_as_whole_ones_do),
        cmocka_unit_test(test_the_threads_that_run_the_lanes_change_no_bit),
        cmocka_unit_test(test_a_damaged_checkpoint_gives_way_to_the_one_before),
        cmocka_unit_test(test_work_after_the_last_checkpoint_is_not_counted_twice),
        cmocka_unit_test(test_a_checkpoint_of_a_newer_release_is_refused_and_kept),
        cmocka_unit_test(test_a_record_of_a_newer_release_is_refused),
        cmocka_unit_test(test_a_stopped_job_succeeds_with_what_it_has),
    };
    return cmocka_run_group_tests(tests, job_setup, data_teardown);
}
