#include "tests/gpu/jobs.h"

#include "engine/job/trainer.h"
#include "tests/unit/unit.h"

Job job_on(const char *device, const char *dtype, const char *members) {
    json_auto_t *all = json_sprintf("'device': '%s', 'dtype': '%s', %s", device, dtype, members);
    Job job = {job_resolve_members(json_string_value(all)), job_folder()};
    assert_string_equal(json_text_at(job.spec, "device"), device);
    return job;
}

Job job_run_on(const char *device, const char *dtype, const char *members) {
    Job job = job_on(device, dtype, members);
    job.sitting = sitting_run(job.spec, job.folder.text, -1, JOB_GO_ON);
    return job;
}

void job_free(Job *job) {
    sitting_free(&job->sitting);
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

static Mapping map_model(const Job *job) {
    Mapping file;
    assert_true(mapping_open(&file, path_format("%s/" JOB_MODEL_FILE, job->folder.text).text, &(Error){0}));
    return file;
}

void assert_jobs_agree(const Job *job, const Job *expected, double tolerance) {
    assert_no_error(&expected->sitting.error);
    assert_no_error(&job->sitting.error);
    assert_int_equal(job->sitting.outcome, JOB_SUCCEEDED);
    assert_in_range(json_array_size(job->sitting.steps), 3, 1000);
    assert_json_near(job->sitting.steps, expected->sitting.steps, tolerance);
    assert_json_near(job->sitting.epochs, expected->sitting.epochs, tolerance);
    assert_json_near(job->sitting.result, expected->sitting.result, tolerance);
    if (tolerance > 0) return;
    Mapping model = map_model(job), other = map_model(expected);
    assert_int_equal(model.length, other.length);
    assert_memory_equal(model.bytes, other.bytes, (size_t)model.length);
    mapping_close(&model);
    mapping_close(&other);
}

typedef struct {
    const Setup *setup;
    GpuTally tally;
} Teller;

static void note_tally(void *context, const json_t *event) {
    Teller *teller = context;
    if (json_object_get(event, "epoch")) teller->tally = gpu_tally(teller->setup->gpu);
}

static JobCommand go_on(void *context) {
    (void)context;
    return JOB_GO_ON;
}

GpuTally job_tally(const char *members) {
    Job job = job_on("cuda", "float32", members);
    json_auto_t *mistakes = json_array();
    Error error = {0};
    Setup setup;
    Trainer trainer;
    Teller teller = {&setup};
    JobObserver observer = {&teller, note_tally, go_on};
    assert_true(setup_open(&setup, job.spec, &TEST_ENVIRONMENT, mistakes, &error));
    if (trainer_open(&trainer, &setup, job.folder.text, &observer, &error)) trainer_run(&trainer);
    assert_no_error(&error);
    trainer_close(&trainer);
    setup_close(&setup);
    job_free(&job);
    return teller.tally;
}
