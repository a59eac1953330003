#include "tests/gpu/jobs.h"

#include "engine/job/trainer.h"
#include "tests/unit/unit.h"

TestJob job_on(const char *device, const char *dtype, const char *members) {
    const char *precision = strstr(members, "tf32") ? "" : "'tf32': false, ";
    json_auto_t *all = json_sprintf("'device': '%s', 'dtype': '%s', %s%s", device, dtype, precision, members);
    TestJob job = {job_resolve_members(json_string_value(all)), job_folder()};
    assert_string_equal(json_text_at(job.spec, "device"), device);
    return job;
}

TestJob job_run_on(const char *device, const char *dtype, const char *members) {
    TestJob job = job_on(device, dtype, members);
    job.trace = job_run_steps(job.spec, job.folder.text, -1, JOB_GO_ON);
    return job;
}

void job_free(TestJob *job) {
    job_trace_free(&job->trace);
    json_decref(job->spec);
}

static bool is_near(json_t *got, json_t *expected, double tolerance) {
    if (json_is_number(got) && json_is_number(expected))
        return fabs(json_number_value(got) - json_number_value(expected)) <=
               tolerance * (1 + fabs(json_number_value(expected)));
    if (!got || !expected || json_array_size(got) != json_array_size(expected) ||
        json_object_size(got) != json_object_size(expected))
        return false;
    for (size_t i = 0; i < json_array_size(expected); i++)
        if (!is_near(json_array_get(got, i), json_array_get(expected, i), tolerance)) return false;
    const char *key;
    json_t *member;
    json_object_foreach (expected, key, member)
        if (!is_near(json_object_get(got, key), member, tolerance)) return false;
    return json_is_array(expected) || json_is_object(expected) || json_equal(got, expected);
}

static void assert_json_near(json_t *got, json_t *expected, double tolerance) {
    if (!is_near(got, expected, tolerance)) fail_msg("%s\nis not near\n%s", json_to_text(got), json_to_text(expected));
}

static Mapping map_model(const TestJob *job) {
    Mapping file;
    assert_true(mapping_open(&file, path_format("%s/" JOB_MODEL_FILE, job->folder.text).text, &(Error){0}));
    return file;
}

void assert_jobs_agree(const TestJob *job, const TestJob *expected, double tolerance) {
    assert_no_error(&expected->trace.error);
    assert_no_error(&job->trace.error);
    assert_int_equal(job->trace.outcome, JOB_SUCCEEDED);
    assert_in_range(json_array_size(job->trace.steps), 3, 1000);
    assert_json_near(job->trace.steps, expected->trace.steps, tolerance);
    assert_json_near(job->trace.epochs, expected->trace.epochs, tolerance);
    assert_json_near(job->trace.result, expected->trace.result, tolerance);
    if (tolerance > 0) return;
    Mapping model = map_model(job), other = map_model(expected);
    assert_int_equal(model.length, other.length);
    assert_memory_equal(model.bytes, other.bytes, (size_t)model.length);
    mapping_close(&model);
    mapping_close(&other);
}

static void note_tally(void *tally, const json_t *event) {
    if (json_object_get(event, "epoch")) *(GpuTally *)tally = gpu_tally(NULL);
}

static JobCommand go_on(void *context, int64_t finished_epochs) {
    (void)context, (void)finished_epochs;
    return JOB_GO_ON;
}

GpuTally job_tally(const char *members) {
    TestJob job = job_on("cuda", "float32", members);
    Arena arena = {0};
    const EncodedChoice *encoded = job_encode(job.spec, &arena);
    GpuTally tally = {0};
    Reporter reporter = {&(JobObserver){&tally, note_tally, go_on}, .time_limit = NAN};
    Error error = {0};
    train_fold(encoded, 0, &TEST_ENVIRONMENT, job.folder.text, &reporter, &(FitResult){0}, &arena, &error);
    assert_no_error(&error);
    arena_free(&arena);
    job_free(&job);
    return tally;
}
