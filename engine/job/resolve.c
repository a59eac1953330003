/* Submission: checking a spec, and writing every choice into it. */
#include "engine/base/memory.h"
#include "engine/job/resolved.h"

/* What the job needs of a machine. */
typedef struct {
    int64_t threads, memory_bytes, gpu_bytes; /* of its largest fit */
    int64_t fits_at_once;
} Demands;

static void add_demands(Demands *demands, const Choice *choice) {
    demands->threads = size_max(demands->threads, choice->spec.threads.value);
    demands->memory_bytes = size_max(demands->memory_bytes, choice->memory_bytes);
    if (choice->gpu) demands->gpu_bytes = size_max(demands->gpu_bytes, choice->gpu_bytes);
}

/* Each candidate must be able to run. */
static bool check_other_candidates(const Job *job, Demands *demands) {
    bool are_right = true;
    for (int64_t i = 1; i < job->candidates.count && are_right; i++) {
        SCOPED_ARENA arena = {0};
        Choice other;
        are_right = job_choose(job, i, &other, &arena, NULL);
        if (are_right) add_demands(demands, &other);
    }
    return are_right;
}

/* Fits that share nothing use the cores better than one that splits each step among them. They go side by side as far
 * as the threads and the memory allow, unless they need the GPU. */
static bool share_threads(const Job *job, Demands *demands, Spec *spec) {
    const Spec *given = &job->prepared.spec;
    int64_t fits = size_max(1, job->prepared.fold_count) * job->candidates.count;
    int64_t threads = given->threads.is_set ? given->threads.value : job->environment->default_threads;
    int64_t least = given->threads_per_fit.is_set ? given->threads_per_fit.value : 1;
    if (given->threads.is_set && least > threads)
        mistake_add(job->findings.mistakes, "/threads_per_fit", "is more than the job's %lld thread(s)",
                    (long long)threads);
    int64_t room = job->environment->memory_limit ? job->environment->memory_limit / demands->memory_bytes : fits;
    demands->fits_at_once = demands->gpu_bytes ? 1 : size_max(1, size_min(size_min(fits, room), threads / least));
    spec->threads = some_integer(demands->threads);
    if (demands->fits_at_once == 1 && !given->threads_per_fit.is_set) return true;
    spec->threads_per_fit = some_integer(size_max(least, size_min(demands->threads, threads / demands->fits_at_once)));
    spec->threads = some_integer(demands->fits_at_once * spec->threads_per_fit.value);
    return job_is_right(job);
}

/* What is a candidate's own stays as it was given, until one of them has won. */
static void leave_candidates_open(const Job *job, const Demands *demands, Spec *spec, Arena *arena) {
    const Spec *given = &job->prepared.spec;
    AutoSpec *model = ARENA_COPY(arena, (const AutoSpec *)given->model);
    model->candidates = job->candidates;
    if (job->inherited) *model = (AutoSpec){model->base, model->effort};
    spec_take_recipe(spec, given);
    spec->model = &model->base;
    spec->device = demands->gpu_bytes ? DEVICE_CUDA : DEVICE_CPU;
    spec->tf32 = given->tf32;
    spec->bf16 = given->bf16;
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

static json_t *resolve(Job *job, const Choice *first) {
    Spec spec = first->spec;
    Demands demands = {.threads = 1};
    add_demands(&demands, first);
    if (!check_other_candidates(job, &demands) || !share_threads(job, &demands, &spec)) return NULL;
    if (job->candidates.count > 1) leave_candidates_open(job, &demands, &spec, &job->arena);
    prepared_warn_of_pitfalls(&job->prepared, job->origin_members ? &job->origin_model->target : NULL,
                              job->findings.warnings);
    prepared_warn_of_copies(&job->prepared, job->findings.warnings);
    if (job->environment->prepared_file) job_save_prepared(job, job->environment->prepared_file);
    return json_pack("{s:o, s:O, s:I, s:I, s:O}", "spec", field_encode(&JOB_FIELD, &spec), "summary", first->summary,
                     "memory_bytes", (json_int_t)size_multiply(demands.fits_at_once, demands.memory_bytes),
                     "gpu_memory_bytes", (json_int_t)demands.gpu_bytes, "warnings", job->findings.warnings);
}

json_t *job_resolve_with_facts(const json_t *spec, const JobEnvironment *environment, JobFacts *facts, json_t *mistakes,
                               Error *error) {
    Job job;
    Choice first;
    json_t *resolved = NULL;
    if (job_prepare_submitted(&job, spec, environment, mistakes, error) &&
        job_choose(&job, 0, &first, &job.arena, job.findings.warnings) && (resolved = resolve(&job, &first)))
        *facts = facts_of(&job, &first);
    arena_free(&job.arena);
    return resolved;
}

json_t *job_resolve(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error) {
    return job_resolve_with_facts(spec, environment, &(JobFacts){0}, mistakes, error);
}

int job_rank_count(const json_t *spec) {
    return (int)size_max(1, size_min(MOST_RANKS, json_integer_at(json_object_get(spec, "distributed"), "ranks")));
}
