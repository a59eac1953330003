/* From prepared data to a choice: a candidate's model, its encoders and its design, checked by its family. */
#include "engine/auto/pretrained.h"
#include "engine/base/memory.h"
#include "engine/job/backbones.h"
#include "engine/job/resolved.h"
#include "engine/prepare/fitting.h"

/* What a worker takes with no job, and what it keeps of each feature, level or word, and saved tensor, mostly as JSON.
 */
enum { WORKER_BASE_BYTES = 16 << 20, BYTES_PER_FEATURE = 9000, BYTES_PER_LEVEL = 600, BYTES_PER_TENSOR = 2500 };

static bool needs_both_classes(Metric metric) {
    return metric == METRIC_AUC || metric == METRIC_RECALL || metric == METRIC_AVERAGE_PRECISION;
}

static void check_metric(const Choice *choice, Metric metric, const char *pointer, json_t *mistakes) {
    const Prepared *prepared = choice->prepared;
    if (metric == METRIC_NLPD && !link_has_deviations(&choice->design.link))
        mistake_add(mistakes, pointer, "only a gp regression has the metric \"nlpd\"");
    else if (metric == METRIC_MASE && !target_is_forecast(&prepared->target))
        mistake_add(mistakes, pointer, "only a forecast has the metric \"mase\"");
    else if (metric == METRIC_QUANTILE_LOSS && prepared->target.quantile == 0)
        mistake_add(mistakes, pointer, "only a job with the quantile loss has the metric \"quantile_loss\"");
    else if (!metric_suits(metric, prepared->target.task))
        mistake_add(mistakes, pointer, "a %s task has no metric \"%s\"", TASK_NAMES[prepared->target.task],
                    METRIC_NAMES[metric]);
    if (prepared->first.validation.count == 0)
        mistake_add(mistakes, pointer, "needs validation rows, and this job has none");
    else if (needs_both_classes(metric) && prepared->target.task == TASK_BINARY &&
             prepared_validates_one_class(prepared))
        mistake_add(mistakes, pointer, "%s needs both classes among the validation rows, which have one",
                    METRIC_NAMES[metric]);
}

static void check_metrics(const Job *job, const Choice *choice, json_t *mistakes) {
    const TrainingSpec *training = choice->spec.training;
    const PublishSpec *publish = choice->spec.publish;
    const char *ranking = job->environment->ranking_metric;
    if (training && training->early_stopping)
        check_metric(choice, training->early_stopping->metric, "/training/early_stopping/metric", mistakes);
    if (publish && publish->if_better.is_set)
        check_metric(choice, publish->if_better.value, "/publish/if_better", mistakes);
    if (ranking) check_metric(choice, choice_index(METRIC_NAMES, ranking), "/metric", mistakes);
    const ConvergeSpec *converge = training ? training->converge : NULL;
    if (converge && converge->tol < 0 && converge->type != CONVERGE_ABS)
        mistake_add(mistakes, "/training/converge/tol", "would do nothing: no change is smaller than 0");
}

static void check_calibration(const Choice *choice, json_t *mistakes) {
    static const char POINTER[] = "/training/early_stopping/calibrate";
    const Design *design = &choice->design;
    if (!spec_calibrates(&choice->spec)) return;
    if (!target_outcomes(design->target))
        mistake_add(mistakes, POINTER, "would do nothing: a temperature is for a task with classes or labels");
    else if (choice->prepared->is_sharded)
        mistake_add(mistakes, POINTER, "cannot go with \"federated\", whose parties do not pool their predictions");
    else if (!design->family->scale_outputs || !design->family->scale_outputs(design, NULL, 1))
        mistake_add(mistakes, POINTER,
                    "needs a network that ends in a dense layer with no activation, which trains and is not reused");
}

/* A loss depends on the model's link and on its target's scale, which the published model need not share. */
static void choose_shared_metric(Choice *choice, Arena *arena) {
    const PublishSpec *given = choice->spec.publish;
    if (!given || !given->if_better.is_set || given->if_better.value != METRIC_LOSS) return;
    choice->spec.publish =
        ARENA_COPY(arena, (&(PublishSpec){given->name, some_choice(prepared_plain_metric(choice->prepared))}));
}

static int64_t bytes_for_features(const Features *features) {
    int64_t bytes = 0;
    for (int i = 0; i < features->encoder_count; i++)
        bytes += BYTES_PER_FEATURE + BYTES_PER_LEVEL * features->encoders[i].vocabulary.count;
    return bytes;
}

/* Beyond its fit, a job has the order of its rows and its records; and at the end, the models of all its folds. */
static void check_memory(const Job *job, Choice *choice, json_t *mistakes) {
    const Prepared *prepared = choice->prepared;
    const VariableTable *variables = &choice->design.variables;
    int64_t for_fit = choice->memory_bytes;
    for (int i = 0; i < prepared->shard_count; i++)
        for_fit = size_add(for_fit, prepared->shard_folds[i].training.count * (int64_t)sizeof(int32_t));
    int64_t for_model =
        size_add(size_multiply(variables_bytes(variables), 2), (int64_t)BYTES_PER_TENSOR * variables->count);
    choice->memory_bytes = size_add(size_max(for_fit, size_multiply(for_model, prepared->fold_count)),
                                    WORKER_BASE_BYTES + bytes_for_features(&choice->design.features));
    choice->memory_bytes = size_add(choice->memory_bytes, choice_backbone_bytes(choice));
    int64_t limit = job->environment->memory_limit ? job->environment->memory_limit : SIZE_HUGE - 1;
    int64_t needed = size_multiply(choice->memory_bytes, choice->resources.ranks_on_machine);
    if (needed > limit)
        mistake_add(mistakes, choice->is_batch_bound ? "/training/batch_size" : "/model",
                    "the job needs %.3g GB of memory, and there is %.3g GB; use a smaller %s", (double)needed / 1e9,
                    (double)limit / 1e9, choice->is_batch_bound ? "batch" : "model");
}

/* Each fold goes on from one of the origin's, as far as there are any. */
static void warn_of_unused_folds(const Choice *choice, json_t *warnings) {
    int ours = (int)size_max(1, choice->prepared->fold_count), theirs = choice->origin ? choice->origin->fold_count : 0;
    if (theirs > ours)
        warning_add(warnings, "members_left_out",
                    "init.from is the mean of %d models, and this job goes on from only %d of them; for all, set "
                    "validation.folds to %d",
                    theirs, ours, theirs);
}

void spec_take_recipe(Spec *spec, const Spec *from) {
    spec->model = from->model;
    spec->preprocessing = from->preprocessing;
    spec->optimizer = from->optimizer;
    spec->schedule = from->schedule;
    spec->regularization = from->regularization;
    spec->training = from->training;
    spec->dtype = from->dtype;
}

/* What a user tells the auto model of gradients, precision and devices is for its networks. */
static void leave_out_network_settings(Spec *spec, const Spec *given, Arena *arena) {
    if (spec->optimizer == given->optimizer) spec->optimizer = NULL;
    if (spec->schedule == given->schedule) spec->schedule = NULL;
    if (spec->regularization == given->regularization) spec->regularization = NULL;
    spec->dtype.is_set = false;
    spec->device = DEVICE_CPU;
    spec->tf32 = spec->bf16 = (OptionalFlag){0};
    if (!spec->training) return;
    TrainingSpec *training = ARENA_COPY(arena, spec->training);
    training->batch_size = (BatchSize){0};
    training->shuffle = true;
    spec->training = training;
}

static void choose_model(const Job *job, int64_t index, Choice *choice, Arena *arena) {
    const Spec *given = &job->prepared.spec;
    if (given->model->type != &AUTO_MODEL) return;
    if (choice->inherits_model)
        choice->spec.model = job->origin_members[index].design->model;
    else
        choice->spec = auto_choose(&job->prepared, job->candidates.items[index], arena);
    if (family_of(choice->spec.model)->has_no_optimizer) leave_out_network_settings(&choice->spec, given, arena);
}

/* Each member of init.from has encoders of its own. */
static const Prepared *prepared_for(const Job *job, int64_t index, Arena *arena) {
    if (job->origin_member_count <= 1) return &job->prepared;
    Inherited *inherited = ARENA_COPY(arena, job->prepared.inherited);
    inherited->features = &job->origin_members[index].design->features;
    Prepared *prepared = ARENA_COPY(arena, &job->prepared);
    prepared->inherited = inherited;
    return prepared;
}

static bool open_design(const Job *job, Choice *choice, Arena *arena, Findings findings) {
    Spec *spec = &choice->spec;
    const Family *family = family_of(spec->model);
    if (choice->inherits_model && !sharing_check_family(spec, family, findings.mistakes)) return false;
    ModelNeeds needs = {0};
    if (family->find_needs) family->find_needs(spec->model, &needs, arena);
    if (!spec->dtype.is_set) spec->dtype = some_choice(family->usual_dtype);
    Design *design = &choice->design;
    *design =
        (Design){spec->name, spec->model, spec->dtype.value, spec->loss.value, spec->frozen, &job->prepared.target};
    return features_fit(&design->features, choice->prepared, spec, &needs, job->fitted, arena, findings) &&
           !mistakes_under(findings.mistakes, "/model") && design_open(design, arena, findings);
}

static const Origin *origin_of(const Job *job, int64_t index, Arena *arena) {
    if (!job->origin_model) return NULL;
    Origin origin = {job->origin_model->file, 1};
    const Member *member = job->origin_member_count > 1 ? &job->origin_members[index] : job->origin_members;
    if (member) origin = (Origin){member->tensors, member->fold_count, true};
    return ARENA_COPY(arena, &origin);
}

static Choice begin_choice(const Job *job, int64_t index, Arena *arena) {
    const JobEnvironment *environment = job->environment;
    const Spec *spec = &job->prepared.spec;
    int ranks_on_machine = (int)size_max(1, size_min(spec_ranks(spec), environment->rank_offer.per_machine));
    const char *name = job->origin_member_count > 1 ? arena_format(arena, "member_%d", (int)index + 1)
                                                    : CANDIDATE_NAMES[job->candidates.items[index]];
    return (Choice){prepared_for(job, index, arena),
                    job->candidates.count > 1 ? name : NULL,
                    origin_of(job, index, arena),
                    job->inherited && spec->model->type == &AUTO_MODEL,
                    {environment->default_threads, ranks_on_machine},
                    .spec = *spec};
}

/* A job's GPU embeds the rows even for a family that then trains on the CPU. */
static void check_family(Choice *choice, Arena *arena, Findings findings) {
    const Family *family = choice->design.family;
    bool has_gpu = choice->prepared->spec.device == DEVICE_CUDA || choice->spec.device == DEVICE_CUDA;
    bool only_embeds = has_gpu && !family->runs_on_gpu && embedding_flops(&choice->design.features) > 0;
    if (only_embeds) choice->spec.device = DEVICE_CPU;
    family->check(choice, &choice->prepared->first, arena, findings);
    if (only_embeds) choice->spec.device = DEVICE_CUDA;
}

static bool check_choice(const Job *job, int64_t index, Choice *choice, Arena *arena, json_t *warnings) {
    const Prepared *prepared = &job->prepared;
    Candidate candidate = job->candidates.items[index];
    Findings findings = {job->findings.mistakes, warnings, job->findings.error};
    if (prepared->spec.threads_per_fit.is_set) choice->spec.threads = prepared->spec.threads_per_fit;
    if (!open_design(job, choice, arena, findings)) {
        job_check_rest(job, choice, arena, findings.mistakes);
        return job_is_right(job);
    }
    choice->defaults = auto_training_defaults(prepared, candidate, &choice->design.features, arena);
    if (choice->origin)
        pretrained_adapt_to_origin(&choice->spec, &choice->design.features, choice->origin->folds, &choice->defaults,
                                   arena);
    if (!choice->spec.threads.is_set && embedding_flops(&choice->design.features) > 0)
        choice->spec.threads = some_integer(choice->resources.threads);
    warn_of_unused_folds(choice, warnings);
    check_family(choice, arena, findings);
    choice->spec.model = choice->design.model;
    choose_shared_metric(choice, arena);
    check_metrics(job, choice, findings.mistakes);
    check_calibration(choice, findings.mistakes);
    if (prepared->is_sharded && json_array_size(findings.mistakes) == 0 && !error_is_set(findings.error))
        sharing_check_shards(choice, findings);
    if (choice->summary) check_memory(job, choice, findings.mistakes);
    return job_is_right(job);
}

bool job_choose(const Job *job, int64_t index, Choice *choice, Arena *arena, json_t *warnings) {
    *choice = begin_choice(job, index, arena);
    choose_model(job, index, choice, arena);
    return check_choice(job, index, choice, arena, warnings);
}

/* Only the members of init.from are candidates in both jobs. */
bool job_choose_again(const Job *job, int64_t index, const Spec *resolved, Choice *choice, Arena *arena) {
    if (job->origin_member_count <= 1) index = 0;
    *choice = begin_choice(job, index, arena);
    spec_take_recipe(&choice->spec, resolved);
    choice->spec.features = resolved->features;
    choice->spec.device = resolved->device;
    choice->spec.tf32 = resolved->tf32;
    choice->spec.bf16 = resolved->bf16;
    return check_choice(job, index, choice, arena, NULL);
}

void job_check_rest(const Job *job, Choice *choice, Arena *arena, json_t *mistakes) {
    const Spec *spec = &choice->spec;
    Findings findings = {mistakes, .error = job->findings.error};
    const Family *family = spec->model->type == &AUTO_MODEL ? NULL : family_of(spec->model);
    if (family && family->check_rest) family->check_rest(choice, arena, findings);
    if (choice->prepared) check_metrics(job, choice, mistakes);
    if (spec->schedule) schedule_resolve(spec->schedule, (int64_t)MOST_STEPS, arena, findings);
}

bool job_is_right(const Job *job) {
    Error *error = job->findings.error;
    size_t count = json_array_size(job->findings.mistakes);
    const json_t *first = json_array_get(job->findings.mistakes, 0);
    if (count == 1)
        error_set(error, ERROR_INVALID, "invalid_spec", "%s: %s", json_text_at(first, "pointer"),
                  json_text_at(first, "detail"));
    if (count > 1)
        error_set(error, ERROR_INVALID, "invalid_spec", "the spec has %zu mistakes; the first is at %s: %s", count,
                  json_text_at(first, "pointer"), json_text_at(first, "detail"));
    return !error_is_set(error);
}
