/* Submission: checking a spec, and writing every choice into it. */
#include "engine/base/memory.h"
#include "engine/job/resolved.h"

/* Each candidate must be able to run. The job needs what the largest needs, and keeps the best one's records. */
static bool check_other_candidates(const Job *job, Choice *first) {
    bool are_right = true;
    for (int64_t i = 1; i < job->candidates.count && are_right; i++) {
        Arena arena = {0};
        Choice other;
        are_right = job_choose(job, i, &other, &arena, NULL);
        first->memory_bytes = size_max(first->memory_bytes, other.memory_bytes);
        first->gpu_bytes = size_max(first->gpu_bytes, other.gpu_bytes);
        first->spec.threads.value = size_max(first->spec.threads.value, other.spec.threads.value);
        arena_free(&arena);
    }
    return are_right;
}

/* What is a candidate's own stays as it was given, until one of them has won. */
static json_t *resolved_spec(const Job *job, const Choice *first) {
    const Spec *given = &job->prepared.spec;
    Spec spec = first->spec;
    AutoSpec open_model = {{&AUTO_MODEL}, auto_effort(&job->prepared), job->candidates};
    if (job->candidates.count > 1) {
        spec.model = &open_model.base;
        spec.preprocessing = given->preprocessing;
        spec.optimizer = given->optimizer;
        spec.schedule = given->schedule;
        spec.regularization = given->regularization;
        spec.training = given->training;
    }
    return field_encode(&JOB_FIELD, &spec);
}

static JobFacts facts_of(const Job *job, const Choice *first) {
    const Spec *spec = &first->spec;
    const Link *link = &first->design.link;
    return (JobFacts){job->prepared.fold_count > 0,
                      job->candidates.count > 1,
                      spec->validation->shuffle.value,
                      spec->validation->dataset != NULL,
                      {link->methods, spec->loss.value, link->target->task == TASK_REGRESSION && spec_scales(spec),
                       link->loss == LOSS_ONE_VS_REST}};
}

json_t *job_resolve_with_facts(const json_t *spec, const JobEnvironment *environment, JobFacts *facts, json_t *mistakes,
                               Error *error) {
    Job job;
    Choice first;
    json_t *resolved = NULL;
    if (job_prepare_submitted(&job, spec, environment, mistakes, error) &&
        job_choose(&job, 0, &first, &job.arena, job.findings.warnings) && check_other_candidates(&job, &first)) {
        bool starts_from_ours = job.origin && job.origin->is_ours;
        prepared_warn_of_pitfalls(&job.prepared, starts_from_ours ? &job.origin_model->target : NULL,
                                  job.findings.warnings);
        prepared_warn_of_copies(&job.prepared, job.findings.warnings);
        if (environment->prepared_file) job_save_prepared(&job, environment->prepared_file);
        *facts = facts_of(&job, &first);
        resolved = json_pack("{s:o, s:O, s:I, s:I, s:O}", "spec", resolved_spec(&job, &first), "summary", first.summary,
                             "memory_bytes", (json_int_t)first.memory_bytes, "gpu_memory_bytes",
                             (json_int_t)(first.gpu ? first.gpu_bytes : 0), "warnings", job.findings.warnings);
    }
    arena_free(&job.arena);
    return resolved;
}

json_t *job_resolve(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error) {
    return job_resolve_with_facts(spec, environment, &(JobFacts){0}, mistakes, error);
}

int job_rank_count(const json_t *spec) {
    return (int)size_max(1, size_min(MOST_RANKS, json_integer_at(json_object_get(spec, "distributed"), "ranks")));
}
