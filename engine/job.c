#include "engine/job.h"

#include "engine/base/memory.h"
#include "engine/train/rounds.h"
#include "engine/train/trainer.h"

/* Each candidate must be able to run, and the job needs what the largest needs. */
static bool check_candidates(Setup *first, const json_t *spec) {
    bool are_right = true;
    for (size_t i = 1; i < json_array_size(first->candidates) && are_right; i++) {
        Setup other;
        are_right = setup_open_candidate(&other, spec, first, i);
        first->memory_bytes = size_max(first->memory_bytes, other.memory_bytes);
        first->gpu_bytes = size_max(first->gpu_bytes, other.gpu_bytes);
        if (json_integer_at(other.spec, "threads") > json_integer_at(first->spec, "threads"))
            json_object_set(first->spec, "threads", setup_section(&other, "threads"));
        setup_close(&other);
    }
    return are_right;
}

/* What is a candidate's own stays as it was given, until one of them has won. */
static json_t *resolved_spec(const Setup *setup, const json_t *spec) {
    static const char *const OWN[] = {"preprocessing", "optimizer", "schedule", "regularization", "training"};
    if (json_array_size(setup->candidates) < 2) return spec_in_order(setup->spec);
    json_auto_t *open = json_copy(setup->spec), *given = spec_decode(spec, setup->mistakes);
    for (size_t i = 0; i < COUNT_OF(OWN); i++) {
        json_object_del(open, OWN[i]);
        json_object_set(open, OWN[i], json_object_get(given, OWN[i]));
    }
    json_object_set_new(open, "model", json_pack("{s:s, s:O}", "type", "auto", "candidates", setup->candidates));
    return spec_in_order(open);
}

json_t *job_resolve(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error) {
    Setup setup;
    json_t *resolved = NULL;
    if (setup_open(&setup, spec, environment, mistakes, error) && check_candidates(&setup, spec)) {
        setup_warn_of_pitfalls(&setup);
        Summary summary = setup_summary(&setup);
        resolved = json_pack("{s:o, s:O, s:I, s:I, s:O}", "spec", resolved_spec(&setup, spec), "summary", summary.json,
                             "memory_bytes", (json_int_t)setup.memory_bytes, "gpu_memory_bytes",
                             (json_int_t)(setup.gpu ? setup.gpu_bytes : 0), "warnings", setup.warnings);
        summary_free(&summary);
    }
    setup_close(&setup);
    return resolved;
}

int job_rank_count(const json_t *spec) {
    return (int)size_max(1, size_min(MOST_RANKS, json_integer_at(json_object_get(spec, "distributed"), "ranks")));
}

static JobOutcome train_one_model(Setup *setup, const char *folder, const JobObserver *observer) {
    Trainer trainer;
    JobOutcome outcome = JOB_FAILED;
    bool leads = ranks_lead(setup->environment->ranks);
    trainer_open(&trainer, setup, leads ? folder : NULL, leads ? observer : NULL, setup->error);
    if (trainer_join_ranks(&trainer)) {
        outcome = trainer_run(&trainer);
        if (outcome != JOB_SUCCEEDED && leads) trainer_report_last_steps(&trainer);
    }
    trainer_close(&trainer);
    return outcome;
}

JobOutcome job_run(const json_t *spec, const JobEnvironment *environment, const char *folder,
                   const JobObserver *observer, Error *error) {
    json_auto_t *mistakes = json_array();
    Setup setup;
    JobOutcome outcome = JOB_FAILED;
    if (setup_open(&setup, spec, environment, mistakes, error) && setup.ranks != ranks_count(environment->ranks))
        error_set(error, ERROR_INVALID, "ranks_differ", "the job has %d rank(s), but was started as %d process(es)",
                  setup.ranks, ranks_count(environment->ranks));
    if (ranks_agree(environment->ranks, error))
        outcome = setup_has_rounds(&setup) ? rounds_run(spec, &setup, folder, observer)
                                           : train_one_model(&setup, folder, observer);
    setup_close(&setup);
    return outcome;
}
