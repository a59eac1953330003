/* What only the stand-in can bring about: little memory, libraries that refuse, and faults. */
#include "tests/gpu/jobs.h"
#include "tests/unit/unit.h"

static TestJob run_with(const char *setting, const char *value, const char *members) {
    setenv(setting, value, true);
    TestJob job = job_run_on("cuda", "float32", members);
    unsetenv(setting);
    return job;
}

static GpuTally tally_with(const char *setting, const char *value, const char *members) {
    setenv(setting, value, true);
    GpuTally tally = job_tally(members);
    unsetenv(setting);
    return tally;
}

static void check_same_end(const char *setting, const char *value, const char *members, double tolerance) {
    TestJob usual = job_run_on("cuda", "float32", members), hindered = run_with(setting, value, members);
    assert_jobs_agree(&hindered, &usual, tolerance);
    job_free(&usual);
    job_free(&hindered);
}

static void test_rows_that_do_not_fit_are_streamed_to_the_same_bits(void **state) {
    (void)state;
    check_same_end("STANDIN_MEMORY", "1e9", NOISY_JOB, 0);
    assert_in_range(tally_with("STANDIN_MEMORY", "1e9", NOISY_JOB).streamed, 2 * 9, 100);
}

static void test_a_step_that_cannot_be_captured_is_launched_to_the_same_bits(void **state) {
    (void)state;
    check_same_end("STANDIN_REFUSES", "capture", GP_JOB, 0);
    assert_int_equal(tally_with("STANDIN_REFUSES", "capture", GP_JOB).replayed, 0);
}

static void test_a_convolution_that_cudnn_refuses_is_done_without_it(void **state) {
    (void)state;
    check_same_end("STANDIN_REFUSES", "convolution", WIDE_PICTURE_JOB, 1e-3);
}

static void test_a_cudnn_that_is_broken_fails_the_job_with_its_words(void **state) {
    (void)state;
    TestJob job = run_with("STANDIN_REFUSES", "loading", WIDE_PICTURE_JOB);
    assert_string_equal(job.trace.error.code, "gpu_fault");
    assert_non_null(strstr(job.trace.error.detail, "SUBLIBRARY_LOADING_FAILED"));
    job_free(&job);
}

static void test_a_cudnn_that_lacks_a_library_fails_the_job_and_not_the_process(void **state) {
    (void)state;
    TestJob job = run_with("STANDIN_REFUSES", "graph", WIDE_PICTURE_JOB);
    assert_string_equal(job.trace.error.code, "gpu_fault");
    assert_non_null(strstr(job.trace.error.detail, "libcudnn_graph.so.9"));
    job_free(&job);
}

/* Without the forward pass's mask, the gradient's epilogue is of no use either. */
static void test_an_epilogue_with_no_algorithm_is_done_by_a_kernel(void **state) {
    (void)state;
    check_same_end("STANDIN_REFUSES", "epilogues", PERCEPTRON_JOB, 1e-4);
    check_same_end("STANDIN_REFUSES", "relu", PERCEPTRON_JOB, 1e-4);
    check_same_end("STANDIN_REFUSES", "epilogues", "'bf16': true, " PERCEPTRON_JOB, 0.1);
    assert_in_range(tally_with("STANDIN_REFUSES", "relu", PERCEPTRON_JOB).refused_epilogues, 4, 1000);
}

static void test_bf16_changes_the_bits_and_is_refused_by_a_gpu_without_it(void **state) {
    (void)state;
    TestJob exact = job_run_on("cuda", "float32", PERCEPTRON_JOB);
    TestJob narrow = job_run_on("cuda", "float32", "'bf16': true, " PERCEPTRON_JOB);
    TestJob refused = run_with("STANDIN_CAPABILITY", "7", "'bf16': true, " PERCEPTRON_JOB);
    assert_no_error(&narrow.trace.error);
    assert_false(json_equal(exact.trace.steps, narrow.trace.steps));
    assert_non_null(strstr(refused.trace.error.detail, "compute capability 8.0"));
    job_free(&exact);
    job_free(&narrow);
    job_free(&refused);
}

static void test_tf32_reaches_the_libraries_only_when_it_is_asked_for(void **state) {
    (void)state;
    TestJob exact = job_run_on("cuda", "float32", "'tf32': false, " NOISY_JOB),
            fast = job_run_on("cuda", "float32", "'tf32': true, " NOISY_JOB);
    assert_no_error(&fast.trace.error);
    assert_false(json_equal(exact.trace.steps, fast.trace.steps));
    job_free(&exact);
    job_free(&fast);
}

static void test_tf32_never_reaches_a_gaussian_process(void **state) {
    (void)state;
    TestJob exact = job_run_on("cuda", "float32", GP_JOB),
            asked = job_run_on("cuda", "float32", "'tf32': true, 'bf16': true, " GP_JOB);
    assert_no_error(&asked.trace.error);
    assert_true(json_equal(exact.trace.steps, asked.trace.steps));
    job_free(&exact);
    job_free(&asked);
}

static void test_a_job_that_release_1_0_0_stored_goes_on_without_tf32(void **state) {
    (void)state;
    TestJob exact = job_run_on("cuda", "float32", NOISY_JOB), stored = job_on("cuda", "float32", NOISY_JOB);
    json_object_del(stored.spec, "tf32");
    json_object_del(stored.spec, "bf16");
    stored.trace = job_run_steps(stored.spec, stored.folder.text, -1, JOB_GO_ON);
    assert_jobs_agree(&stored, &exact, 0);
    job_free(&exact);
    job_free(&stored);
}

/* The stand-in's GPU has just what the job reserves for its fit. */
static void test_a_fit_keeps_to_the_memory_that_it_reserves(void **state) {
    (void)state;
    static const char MEMBERS[] = "'target': 'size', 'optimizer': 'adam', " NETWORK(
        "{'type': 'dense', 'units': 200}, " NOISY, 3) ", " BATCHES(1, ", 'early_stopping': {}");
    TestJob job = job_on("cuda", "float32", MEMBERS);
    SCOPED_ARENA arena = {0};
    json_auto_t *bytes = json_sprintf("%lld", (long long)job_encode(job.spec, &arena)->choice->gpu_bytes + 16384);
    job_free(&job);
    job = run_with("STANDIN_MEMORY", json_string_value(bytes), MEMBERS);
    assert_no_error(&job.trace.error);
    job_free(&job);
}

static void test_a_plan_beyond_the_free_memory_fails_before_it_starts(void **state) {
    (void)state;
    TestJob job = run_with("STANDIN_MEMORY", "1.002e7", NOISY_JOB);
    assert_string_equal(job.trace.error.code, "gpu_out_of_memory");
    assert_non_null(strstr(job.trace.error.detail, "and 0.01 GB is free"));
    job_free(&job);
}

/* Until the job gets through. What it has reported before a failure is true, and it leaks nothing. */
static void fail_in_turn(const char *setting, int stride, const char *words, int least_failures) {
    TestJob whole = job_run_on("cuda", "float32", WIDE_PICTURE_JOB);
    for (int failures = 0;; failures++) {
        json_auto_t *last = json_sprintf("%d", failures * stride);
        TestJob job = run_with(setting, json_string_value(last), WIDE_PICTURE_JOB);
        bool has_succeeded = job.trace.outcome == JOB_SUCCEEDED;
        for (size_t i = 0; i < json_array_size(job.trace.steps); i++)
            assert_true(json_equal(json_array_get(job.trace.steps, i), json_array_get(whole.trace.steps, i)));
        if (has_succeeded) assert_jobs_agree(&job, &whole, 0);
        if (!has_succeeded && (!strstr(job.trace.error.detail, words) || json_object_size(job.trace.result) > 0))
            fail_msg("with %s=%d: %s", setting, failures * stride, job.trace.error.detail);
        job_free(&job);
        if (!has_succeeded) continue;
        assert_in_range(failures, least_failures, 1000);
        break;
    }
    job_free(&whole);
}

static void test_any_allocation_may_fail(void **state) {
    (void)state;
    fail_in_turn("STANDIN_LAST_ALLOCATION", 1, "out of memory", 20);
}

static void test_a_kernel_may_fault_at_any_time(void **state) {
    (void)state;
    fail_in_turn("STANDIN_LAST_LAUNCH", 19, "illegal memory access", 15);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_rows_that_do_not_fit_are_streamed_to_the_same_bits),
        cmocka_unit_test(test_a_step_that_cannot_be_captured_is_launched_to_the_same_bits),
        cmocka_unit_test(test_a_convolution_that_cudnn_refuses_is_done_without_it),
        cmocka_unit_test(test_a_cudnn_that_is_broken_fails_the_job_with_its_words),
        cmocka_unit_test(test_a_cudnn_that_lacks_a_library_fails_the_job_and_not_the_process),
        cmocka_unit_test(test_an_epilogue_with_no_algorithm_is_done_by_a_kernel),
        cmocka_unit_test(test_bf16_changes_the_bits_and_is_refused_by_a_gpu_without_it),
        cmocka_unit_test(test_tf32_reaches_the_libraries_only_when_it_is_asked_for),
        cmocka_unit_test(test_tf32_never_reaches_a_gaussian_process),
        cmocka_unit_test(test_a_job_that_release_1_0_0_stored_goes_on_without_tf32),
        cmocka_unit_test(test_a_fit_keeps_to_the_memory_that_it_reserves),
        cmocka_unit_test(test_a_plan_beyond_the_free_memory_fails_before_it_starts),
        cmocka_unit_test(test_any_allocation_may_fail),
        cmocka_unit_test(test_a_kernel_may_fault_at_any_time),
    };
    return cmocka_run_group_tests(tests, job_setup, data_teardown);
}
