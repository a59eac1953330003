/* Submission: checking a spec, and writing every choice into it. */
#include "engine/auto/pretrained.h"
#include "engine/base/memory.h"
#include "engine/devices/cuda/gpu.h"
#include "engine/job/gpu.h"
#include "engine/job/resolver.h"

/* A GPU has so many queues for one process's streams. */
enum { MOST_GPU_FITS = 8 };

/* What the job needs of a machine. */
typedef struct {
    int64_t threads, memory_bytes; /* of its largest fit, less what CUDA takes once for all */
    bool has_cpu_fit;
    GpuDemands gpu;
    int64_t fits_at_once;
} Demands;

static void add_demands(Demands *demands, const Choice *choice) {
    demands->threads = size_max(demands->threads, choice->spec.threads.value);
    demands->memory_bytes = size_max(demands->memory_bytes, choice->memory_bytes - (choice->gpu ? GPU_HOST_BYTES : 0));
    demands->has_cpu_fit |= !choice->gpu;
    gpu_demands_add(&demands->gpu, choice);
}

static bool uses_gpu(const Demands *demands) {
    return gpu_is_demanded(&demands->gpu);
}

static int64_t shared_memory_bytes(const Demands *demands) {
    return uses_gpu(demands) ? GPU_HOST_BYTES : 0;
}

/* Each candidate must be able to run. */
static bool gather_demands(const Job *job, const Choice *first, Demands *demands) {
    *demands = (Demands){.threads = 1};
    add_demands(demands, first);
    bool are_right = true;
    for (int64_t i = 1; i < job->candidates.count && are_right; i++) {
        SCOPED_ARENA arena = {0};
        Choice other;
        are_right = job_choose(job, i, &other, &arena, NULL);
        if (are_right) add_demands(demands, &other);
    }
    return are_right;
}

/* For "auto", whose candidates have been planned for the CPU. Returns the first as it is on a GPU, and replaces the
 * demands and the warnings. NULL if the job does not fit there. */
static const Choice *move_to_gpu(Resolver *resolver, const json_t *survey, Demands *demands, Arena *arena) {
    Job *job = &resolver->job;
    Findings findings = job->findings;
    json_t *warnings = arena_keep_json(arena, json_copy(resolver->data_warnings));
    job->findings = (Findings){arena_keep_json(arena, json_array()), warnings, ARENA_NEW(arena, Error)};
    job->prepared.spec.device = DEVICE_CUDA;
    Choice *first = ARENA_NEW(arena, Choice);
    Demands moved;
    bool fits = job_choose(job, 0, first, arena, warnings) && gather_demands(job, first, &moved) &&
                gpu_has_room(&moved.gpu, survey);
    job->prepared.spec.device = DEVICE_AUTO;
    job->findings = findings;
    if (!fits) return NULL;
    job->findings.warnings = warnings;
    *demands = moved;
    return first;
}

static int64_t most_fits_at_once(const Job *job, const Demands *demands, const json_t *survey) {
    int64_t fits = size_max(1, job->prepared.fold_count) * job->candidates.count,
            limit = job->environment->memory_limit;
    if (limit) fits = size_min(fits, (limit - shared_memory_bytes(demands)) / demands->memory_bytes);
    if (uses_gpu(demands)) fits = size_min(fits, gpu_most_fits(&demands->gpu, survey));
    return demands->has_cpu_fit ? fits : size_min(fits, MOST_GPU_FITS);
}

/* Fits that share nothing use the cores better than one that splits each step among them. They go side by side as far
 * as the threads and the memory allow. On a GPU each has a stream, and a thread that feeds it. */
static bool share_threads(const Job *job, Demands *demands, const json_t *survey, Spec *spec) {
    const Spec *given = &job->prepared.spec;
    int64_t threads = given->threads.is_set ? given->threads.value : job->environment->default_threads;
    int64_t least = given->threads_per_fit.is_set ? given->threads_per_fit.value : 1;
    if (given->threads.is_set && least > threads)
        mistake_add(job->findings.mistakes, "/threads_per_fit", "is more than the job's %lld thread(s)",
                    (long long)threads);
    demands->fits_at_once = size_max(1, size_min(most_fits_at_once(job, demands, survey), threads / least));
    spec->threads = some_integer(demands->threads);
    bool is_gpu_blend = demands->gpu.fit_bytes > 0 && demands->has_cpu_fit;
    if (demands->fits_at_once == 1 && !given->threads_per_fit.is_set && !is_gpu_blend) return true;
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
    spec->device = uses_gpu(demands) ? DEVICE_CUDA : DEVICE_CPU;
    spec->tf32 = given->tf32;
    spec->bf16 = given->bf16;
    if (uses_gpu(demands) && !spec->tf32.is_set) spec->tf32 = some_flag(demands->gpu.allows_tf32);
    if (uses_gpu(demands) && !spec->bf16.is_set) spec->bf16 = some_flag(demands->gpu.uses_bf16);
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

static const json_t *find_pitfalls(Resolver *resolver) {
    Job *job = &resolver->job;
    if (resolver->pitfalls) return resolver->pitfalls;
    resolver->pitfalls = arena_keep_json(&job->arena, json_array());
    prepared_warn_of_pitfalls(&job->prepared, job->origin_members ? &job->origin_model->target : NULL,
                              resolver->pitfalls);
    prepared_warn_of_copies(&job->prepared, resolver->pitfalls);
    return resolver->pitfalls;
}

static json_t *resolve(Resolver *resolver, const Choice *first, Arena *arena) {
    Job *job = &resolver->job;
    Demands demands;
    if (!gather_demands(job, first, &demands)) return NULL;
    bool would_gain = job->prepared.spec.device == DEVICE_AUTO && gpu_would_gain(&demands.gpu);
    json_auto_t *survey = would_gain || uses_gpu(&demands) ? job_survey_gpus(job, &job->prepared.spec) : NULL;
    bool has_gpu = json_array_size(json_object_get(survey, "gpus")) > 0;
    const Choice *moved = would_gain && has_gpu ? move_to_gpu(resolver, survey, &demands, arena) : NULL;
    if (moved) first = moved;
    if (uses_gpu(&demands)) gpu_check_size(&demands.gpu, survey, job->findings.mistakes);
    Spec spec = first->spec;
    if (!job_is_right(job) || !share_threads(job, &demands, survey, &spec)) return NULL;
    if (job->candidates.count > 1) leave_candidates_open(job, &demands, &spec, arena);
    json_array_extend(job->findings.warnings, (json_t *)find_pitfalls(resolver));
    if (job->environment->prepared_file) job_save_prepared(job, job->environment->prepared_file);
    int64_t bytes = size_add(size_multiply(demands.fits_at_once, demands.memory_bytes), shared_memory_bytes(&demands));
    int64_t gpu_bytes = gpu_reserved_bytes(&demands.gpu, demands.fits_at_once, survey);
    return json_pack("{s:o, s:O, s:I, s:I, s:O}", "spec", field_encode(&JOB_FIELD, &spec), "summary", first->summary,
                     "memory_bytes", (json_int_t)bytes, "gpu_memory_bytes", (json_int_t)gpu_bytes, "warnings",
                     job->findings.warnings);
}

static json_t *describe_needs(const ModelSpec *model, Arena *arena) {
    ModelNeeds needs = {0};
    if (family_of(model)->find_needs) family_of(model)->find_needs(model, &needs, arena);
    json_t *columns = json_array(), *id_counts = json_object();
    for (int64_t i = 0; i < needs.columns.count; i++)
        json_array_append_new(columns, json_string(needs.columns.items[i]));
    for (int64_t i = 0; i < needs.id_counts.count; i++)
        json_object_set_new(id_counts, key_at(needs.id_counts, i),
                            json_integer(name_map_find(&needs.id_counts, key_at(needs.id_counts, i))));
    return json_pack("[s, I, o, o, I, I, i, b]", family_of(model)->variant.name, (json_int_t)needs.output_width,
                     columns, id_counts, (json_int_t)needs.id_count, (json_int_t)needs.most_inputs, needs.reading,
                     needs.splits);
}

static bool names_family(const Spec *spec) {
    return spec->model->type != &AUTO_MODEL && spec->model->type != &PRETRAINED_MODEL;
}

/* The spec, but of the sections that share_data replaces, only what preparing the data reads. */
static json_t *find_data_key(const json_t *given, const Spec *spec, Arena *arena) {
    static const char *const REPLACED[] = {"optimizer", "schedule", "regularization", "training"};
    if (spec->federated || spec->distributed) return NULL;
    json_t *key = json_copy((json_t *)given);
    for (size_t i = 0; i < COUNT_OF(REPLACED); i++)
        json_object_del(key, REPLACED[i]);
    if (names_family(spec)) json_object_set_new(key, "model", describe_needs(spec->model, arena));
    int reading = spec->model->type == &AUTO_MODEL ? (int)auto_forecast_reading(spec) : -1;
    return json_pack("[o, b, b, i]", key, spec->optimizer != NULL, spec_allows_many_fits(spec), reading);
}

static void share_data(Spec *prepared, const Spec *spec) {
    if (names_family(spec)) prepared->model = spec->model;
    prepared->optimizer = spec->optimizer;
    prepared->schedule = spec->schedule;
    prepared->regularization = spec->regularization;
    prepared->training = spec->training;
}

/* The job may then point into the arena, until the next call. */
static bool prepare_or_share(Resolver *resolver, const json_t *given, Arena *arena, json_t *mistakes, Error *error) {
    json_auto_t *faults = json_array();
    const Spec *spec = spec_decode(given, arena, faults);
    json_auto_t *key = spec && json_array_size(faults) == 0 ? find_data_key(given, spec, arena) : NULL;
    Job *job = &resolver->job;
    if (key && json_equal(key, resolver->data_key)) {
        share_data(&job->prepared.spec, spec);
        job->findings.mistakes = mistakes;
        job_list_candidates(job);
        return true;
    }
    resolver_close(resolver);
    if (!job_prepare_submitted(job, given, resolver->environment, mistakes, error)) return false;
    arena_keep_json(&job->arena, json_incref((json_t *)given));
    resolver->data_key = json_array_size(mistakes) == 0 ? arena_keep_json(&job->arena, json_incref(key)) : NULL;
    resolver->data_warnings = job->findings.warnings;
    return true;
}

json_t *resolver_resolve(Resolver *resolver, const json_t *spec, JobFacts *facts, json_t *mistakes, Error *error) {
    SCOPED_ARENA arena = {0};
    if (!prepare_or_share(resolver, spec, &arena, mistakes, error)) return NULL;
    Job *job = &resolver->job;
    job->findings = (Findings){mistakes, arena_keep_json(&arena, json_copy(resolver->data_warnings)), error};
    Choice first;
    json_t *resolved =
        job_choose(job, 0, &first, &arena, job->findings.warnings) ? resolve(resolver, &first, &arena) : NULL;
    if (resolved) *facts = facts_of(job, &first);
    return resolved;
}

void resolver_close(Resolver *resolver) {
    arena_free(&resolver->job.arena);
    *resolver = (Resolver){resolver->environment};
}

json_t *job_resolve(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error) {
    Resolver resolver = {environment};
    json_t *resolved = resolver_resolve(&resolver, spec, &(JobFacts){0}, mistakes, error);
    resolver_close(&resolver);
    return resolved;
}

int job_rank_count(const json_t *spec) {
    return (int)size_max(1, size_min(MOST_RANKS, json_integer_at(json_object_get(spec, "distributed"), "ranks")));
}
