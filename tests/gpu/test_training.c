/* Whole jobs on the GPU: they train as on the CPU, and resume to the same bits. An argument picks tests, and a
 * second leaves some out. */
#include "engine/graph/executor.h"
#include "engine/graph/ops.h"
#include "tests/gpu/jobs.h"
#include "tests/unit/rule_settings.h"
#include "tests/unit/unit.h"

/* Losses are reported as floats. */
static const double FLOAT64_TOLERANCE = 1e-6, FLOAT32_TOLERANCE = 1e-3;

static void check_parity_in(const char *dtype, double tolerance, const char *members) {
    TestJob cpu = job_run_on("cpu", dtype, members), gpu = job_run_on("cuda", dtype, members);
    assert_jobs_agree(&gpu, &cpu, tolerance);
    job_free(&cpu);
    job_free(&gpu);
}

static void check_parity(const char *members) {
    check_parity_in("float64", FLOAT64_TOLERANCE, members);
    check_parity_in("float32", FLOAT32_TOLERANCE, members);
}

static void test_every_rule_trains_as_on_the_cpu(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(RULE_SETTINGS); i++) {
        json_auto_t *members = json_sprintf(
            "'target': 'size', " NETWORK(NOISY, 3) ", 'optimizer': {%s}, " BATCHES(2, ""), RULE_SETTINGS[i]);
        check_parity(json_string_value(members));
    }
}

#define EVERY_STAGE                                                                        \
    "'target': 'amount', 'optimizer': {'type': 'adamw', 'learning_rate': 0.02, "           \
    "'clip_value': 0.3, 'clip_norm': 0.5, 'lr_multipliers': {'bias': 3}}, "                \
    "'schedule': {'decay': 0.5, 'warmup_steps': 2, 'cosine': {'total_iterations': 7}}, "   \
    "'regularization': {'l1': 0.01, 'l2': 0.02, 'weight_decay': {'l1': 0.01, 'l2': 0.1}, " \
    "'proximal': {'mu': 0.3, 'every_epochs': 2}}, " BATCHES(4, "") ", " NETWORK(HIDDEN, 1)

static void test_every_stage_of_a_step_is_as_on_the_cpu(void **state) {
    (void)state;
    check_parity(EVERY_STAGE);
    check_parity("'target': 'label', 'class_weight': 'balanced', 'frozen': ['first'], " BATCHES(
        2, ", 'shuffle': false") ", " NETWORK("{'type': 'dense', 'units': 300, 'name': 'first'}, " HIDDEN, 1));
}

#define SQN "'optimizer': {'type': 'sqn', 'update_interval': 3, 'sample_size': 40}, "

static void test_quasi_newton_rules_train_as_on_the_cpu(void **state) {
    (void)state;
    check_parity_in("float64", FLOAT64_TOLERANCE, "'target': 'label', " SQN LINEAR ", " BATCHES(2, ""));
    check_parity_in("float64", FLOAT64_TOLERANCE,
                    "'target': 'label', 'optimizer': {'type': 'sqn', 'update_interval': 3, 'clip_value': 0.2, "
                    "'clip_norm': 0.3}, 'regularization': {'l2': 0.1}, " LINEAR ", " BATCHES(2, ""));
    check_parity_in("float64", FLOAT64_TOLERANCE, "'target': 'size', " SQN NETWORK(NOISY, 3) ", " BATCHES(1, ""));
    check_parity_in(
        "float64", FLOAT64_TOLERANCE,
        "'target': 'size', 'optimizer': 'lbfgs', 'regularization': {'l2': 0.1}, 'training': {'epochs': 5}, " LINEAR);
}

static void test_each_kind_of_model_trains_as_on_the_cpu(void **state) {
    (void)state;
    check_parity(PICTURE_JOB);
    check_parity(WIDE_PICTURE_JOB);
    check_parity(PERCEPTRON_JOB);
    check_parity(GP_JOB);
    check_parity("'target': 'amount', 'sequence': {'time': 'a', 'group': 'kind', 'window': 4, 'horizon': 2}, " BATCHES(
        1, "") ", " NETWORK("{'type': 'gru', 'units': 5}", 2));
    check_parity_in(
        "float64", FLOAT64_TOLERANCE,
        "'target': 'label', 'validation': {'folds': 2}, " NETWORK(HIDDEN, 1) ", " BATCHES(2, ", 'early_stopping': {}"));
}

/* The job is suspended after every second wait for its steps, and the devices take turns. */
static void check_suspending(const char *members, const char *first, const char *second, double tolerance) {
    const char *dtype = tolerance > 0 ? "float64" : "float32";
    TestJob straight = job_run_on("cuda", dtype, members), job = job_on(first, dtype, members);
    int sittings = 1;
    for (; (job.trace = job_run_steps(job.spec, job.folder.text, 2, JOB_SUSPEND)).outcome == JOB_SUSPENDED;
         sittings++) {
        job_trace_free(&job.trace);
        json_object_set_new(job.spec, "device", json_string(sittings % 2 ? second : first));
    }
    assert_in_range(sittings, 4, 100);
    assert_jobs_agree(&job, &straight, tolerance);
    job_free(&straight);
    job_free(&job);
}

static void test_a_job_resumes_to_the_same_bits(void **state) {
    (void)state;
    check_suspending(NOISY_JOB, "cuda", "cuda", 0);
    check_suspending(EVERY_STAGE, "cuda", "cuda", 0);
    check_suspending(PICTURE_JOB, "cuda", "cuda", 0);
    check_suspending(GP_JOB, "cuda", "cuda", 0);
}

static void test_a_checkpoint_goes_on_on_the_other_device(void **state) {
    (void)state;
    check_suspending(EVERY_STAGE, "cpu", "cuda", FLOAT64_TOLERANCE);
}

static void check_divergence(const char *members, const char *words) {
    TestJob cpu = job_run_on("cpu", "float32", members), gpu = job_run_on("cuda", "float32", members);
    assert_string_equal(gpu.trace.error.code, "diverged");
    assert_non_null(strstr(gpu.trace.error.detail, words));
    assert_string_equal(gpu.trace.error.detail, cpu.trace.error.detail);
    assert_int_equal(json_array_size(gpu.trace.steps), json_array_size(cpu.trace.steps));
    job_free(&cpu);
    job_free(&gpu);
}

static void test_divergence_among_queued_steps_is_told_as_on_the_cpu(void **state) {
    (void)state;
    check_divergence("'target': 'amount', 'optimizer': {'type': 'sgd', 'learning_rate': 300}, " LINEAR
                     ", " BATCHES(2, ""),
                     "beyond 1e8");
    check_divergence("'target': 'amount', 'optimizer': {'type': 'sgd', 'learning_rate': 1000}, " BATCHES(
                         2, "") ", " NETWORK("{'type': 'dense', 'units': 4}", 1),
                     "not finite");
}

/* Points that coincide, with so large a variance that float32 loses the usual jitter. */
static void test_jitter_is_raised_as_on_the_cpu(void **state) {
    (void)state;
    static const char MEMBERS[] =
        "'target': 'amount', 'model': {'type': 'gp', 'inducing_points': 3}, 'init': {'variables': {'gp/variance': "
        "[%s], "
        "'gp/inducing_points': [[0, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0, 0]]}}, "
        "'optimizer': {'type': 'sgd', 'learning_rate': 1e-30}, " BATCHES(1, "");
    static const char *const CASES[][2] = {{"float32", "1024"}, {"float64", "1.099511627776e12"}};
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        json_auto_t *members = json_sprintf(MEMBERS, CASES[i][1]);
        TestJob cpu = job_run_on("cpu", CASES[i][0], json_string_value(members));
        TestJob gpu = job_run_on("cuda", CASES[i][0], json_string_value(members));
        assert_jobs_agree(&gpu, &cpu, FLOAT32_TOLERANCE);
        const json_t *last = json_array_get(gpu.trace.warnings, json_array_size(gpu.trace.warnings) - 1);
        assert_non_null(last);
        assert_string_equal(json_text_at(last, "code"), "raised_jitter");
        assert_true(json_equal(gpu.trace.warnings, cpu.trace.warnings));
        job_free(&cpu);
        job_free(&gpu);
    }
}

static void test_steps_are_replayed_from_graphs_on_rows_that_stay_on_the_gpu(void **state) {
    (void)state;
    static const char *const JOBS[] = {NOISY_JOB, PICTURE_JOB, GP_JOB};
    for (size_t i = 0; i < COUNT_OF(JOBS); i++) {
        GpuTally tally = job_tally(JOBS[i]);
        assert_int_equal(tally.refused, 0);
        assert_int_equal(tally.streamed, 0);
        /* The first of each kind: a full batch, a short one, and the validation rows. */
        assert_int_equal(tally.launched, 3);
        /* Of the nine steps of each epoch one is watched, and so counts as neither. */
        assert_int_equal(tally.replayed, 2 * 8 + 2 - 3);
    }
}

/* Its statistics, validation, best epoch and test for convergence all need them. */
static void test_the_variables_come_to_the_host_only_for_a_checkpoint(void **state) {
    (void)state;
#define STOPPING_JOB(more)                                                   \
    "'target': 'size', 'optimizer': 'sgd', " NETWORK(NOISY, 3) ", " BATCHES( \
        2, ", 'early_stopping': {'patience': 9}, 'converge': {'type': 'weight_diff', 'tol': 1e-9}" more)
    assert_int_equal(job_tally(STOPPING_JOB("")).downloads, 0);
    assert_int_not_equal(job_tally(STOPPING_JOB(", 'checkpoint_seconds': 0")).downloads, 0);
}

static void test_convergence_is_found_as_on_the_cpu(void **state) {
    (void)state;
    static const char MEMBERS[] = "'target': 'label', 'optimizer': 'lbfgs', 'regularization': {'l2': 0.01}, " LINEAR
                                  ", 'training': {'epochs': 50, 'converge': {'type': 'weight_diff', 'tol': 0.05}}";
    TestJob cpu = job_run_on("cpu", "float64", MEMBERS), gpu = job_run_on("cuda", "float64", MEMBERS);
    assert_jobs_agree(&gpu, &cpu, FLOAT64_TOLERANCE);
    assert_string_equal(json_text_at(gpu.trace.result, "stop_reason"), "converged");
    job_free(&cpu);
    job_free(&gpu);
}

static void test_labels_and_quantiles_train_as_on_the_cpu(void **state) {
    (void)state;
    check_parity("'target': ['label', 'flag'], 'task': 'multilabel', " NETWORK(HIDDEN, 2) ", " BATCHES(1, ""));
    check_parity("'target': 'amount', 'loss': 'quantile', 'quantile': 0.9, " NETWORK(HIDDEN, 1) ", " BATCHES(1, ""));
}

/* Row r is all r, so its squared error against 0 is r²/2. */
static void test_a_pass_may_fill_the_staging_buffer_many_times(void **state) {
    (void)state;
    enum { ROWS = 400, WIDTH = 500 };
    static double rows[ROWS][WIDTH], zeros[ROWS][WIDTH];
    double expected = 0;
    for (int row = 0; row < ROWS; expected += row * row / 2.0, row++)
        for (int i = 0; i < WIDTH; i++)
            rows[row][i] = row;
    Arena arena = {0};
    Graph graph = {&arena, &(VariableTable){ELEMENT_FLOAT64}};
    Value *x = graph_input(&graph, 0, SHAPE(WIDTH), false);
    op_loss(&graph, LOSS_SQUARED, x, graph_input(&graph, 1, SHAPE(WIDTH), false), NULL);
    Gpu *gpu = gpu_create((GpuPrecision){0}, &arena);
    Error error = {0};
    assert_true(gpu_start(gpu, 0, &error));
    Team *team = team_create_in(&arena, 1, &error);
    FlatBuffer *none = flat_create(gpu_device(gpu), graph.variables, &arena, &error);
    Executor *executor = executor_create(plan_create(&graph, gpu_device(gpu), NULL, 2), team, none, &arena, &error);
    assert_no_error(&error);
    Source feed[] = {{ELEMENT_FLOAT64, rows, 1}, {ELEMENT_FLOAT64, zeros, 1}};
    assert_near(executor_run(executor, &(Pass){feed, {.count = ROWS}, 1}), expected, 1e-3);
    assert_int_equal(gpu_tally(gpu).streamed, ROWS / 2);
    arena_free(&arena);
}

static double training_loss(const TestJob *job) {
    assert_no_error(&job->trace.error);
    return json_number_at(json_object_get(job->trace.result, "train"), "loss");
}

static void check_rounding(const char *exact_members, const char *members, double tolerance) {
    TestJob exact = job_run_on("cuda", "float32", exact_members), fast = job_run_on("cuda", "float32", members);
    assert_near(training_loss(&fast), training_loss(&exact), tolerance);
    job_free(&exact);
    job_free(&fast);
}

static void test_tf32_is_close_to_float32(void **state) {
    (void)state;
    check_rounding(PICTURE_JOB, "'tf32': true, " PICTURE_JOB, 0.02);
}

static void test_bf16_is_close_to_float32(void **state) {
    (void)state;
    check_rounding(PERCEPTRON_JOB, "'bf16': true, " PERCEPTRON_JOB, 0.02);
    check_rounding(WIDE_PICTURE_JOB, "'bf16': true, " WIDE_PICTURE_JOB, 0.02);
}

static void test_a_job_in_bf16_resumes_to_the_same_bits(void **state) {
    (void)state;
    check_suspending("'bf16': true, " PERCEPTRON_JOB, "cuda", "cuda", 0);
    check_suspending("'bf16': true, " WIDE_PICTURE_JOB, "cuda", "cuda", 0);
}

/* A product would be right without its epilogue, but slower. */
static void test_cublaslt_has_the_epilogues_of_a_perceptron(void **state) {
    (void)state;
    static const char *const JOBS[] = {"'tf32': true, " PERCEPTRON_JOB, "'bf16': true, " PERCEPTRON_JOB};
    for (size_t i = 0; i < COUNT_OF(JOBS); i++) {
        GpuTally tally = job_tally(JOBS[i]);
        assert_int_equal(tally.refused_epilogues, 0);
        assert_int_equal(tally.refused, 0);
    }
}

int main(int argument_count, char **arguments) {
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    if (argument_count > 2) cmocka_set_skip_filter(arguments[2]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_rule_trains_as_on_the_cpu),
        cmocka_unit_test(test_every_stage_of_a_step_is_as_on_the_cpu),
        cmocka_unit_test(test_quasi_newton_rules_train_as_on_the_cpu),
        cmocka_unit_test(test_each_kind_of_model_trains_as_on_the_cpu),
        cmocka_unit_test(test_a_job_resumes_to_the_same_bits),
        cmocka_unit_test(test_a_checkpoint_goes_on_on_the_other_device),
        cmocka_unit_test(test_divergence_among_queued_steps_is_told_as_on_the_cpu),
        cmocka_unit_test(test_jitter_is_raised_as_on_the_cpu),
        cmocka_unit_test(test_steps_are_replayed_from_graphs_on_rows_that_stay_on_the_gpu),
        cmocka_unit_test(test_the_variables_come_to_the_host_only_for_a_checkpoint),
        cmocka_unit_test(test_convergence_is_found_as_on_the_cpu),
        cmocka_unit_test(test_labels_and_quantiles_train_as_on_the_cpu),
        cmocka_unit_test(test_a_pass_may_fill_the_staging_buffer_many_times),
        cmocka_unit_test(test_tf32_is_close_to_float32),
        cmocka_unit_test(test_bf16_is_close_to_float32),
        cmocka_unit_test(test_a_job_in_bf16_resumes_to_the_same_bits),
        cmocka_unit_test(test_cublaslt_has_the_epilogues_of_a_perceptron),
    };
    return cmocka_run_group_tests(tests, job_setup, data_teardown);
}
