/* From a spec's JSON to its prepared data, and the file that saves the worker from doing it all again. */
#include "engine/base/memory.h"
#include "engine/job/backbones.h"
#include "engine/job/gpu.h"
#include "engine/job/provenance.h"

static const char FORMAT_KEY[] = "traind_prepared", FORMAT[] = "1", ENCODERS_KEY[] = "encoders", PARTS[] = "parts";

/* Fewer take less time to prepare than a file takes to sync. */
enum { LEAST_SAVED_CELLS = 200000 };

static void release_dataset(void *dataset) {
    dataset_close(dataset);
}

static const Dataset *open_dataset(void *context, const char *id, const json_t *schema, const char *pointer) {
    Job *job = context;
    const JobEnvironment *environment = job->environment;
    Path folder;
    if (!environment->find_dataset(environment->context, id, &folder)) {
        mistake_add(job->findings.mistakes, pointer, "there is no dataset \"%s\"", id);
        return NULL;
    }
    Error error = {0};
    Dataset *dataset = dataset_open_as(folder.text, schema, environment->scratch_folder, &error);
    arena_defer(&job->arena, release_dataset, dataset);
    const json_t *resized = dataset && !schema ? backbones_choose_for_pictures(job, job->given, dataset) : NULL;
    if (resized) return open_dataset(job, id, resized, pointer);
    DatasetViewer viewer = environment->viewer;
    const Dataset *seen =
        dataset && viewer.view ? viewer.view(viewer.context, id, dataset, &job->arena, &error) : dataset;
    if (!seen) findings_blame(job->findings, pointer, &error);
    return seen;
}

static void release_model(void *model) {
    model_free(model);
}

/* These settings are about one network, and make no sense for all the members of a blend. */
static bool steers_one_model(const Spec *spec) {
    const InitSpec *init = spec->init;
    return spec->model->type != &AUTO_MODEL || init->preprocessing != PREPROCESSING_KEEP || spec->optimizer ||
           spec->frozen.count > 0 || init->rename.keys.count + init->skip.count + init->variables.keys.count > 0 ||
           spec_ranks(spec) > 1 || spec->federated;
}

static const Member *find_member(const Model *model, const ModelSpec *wanted) {
    for (const Member *member = model->members; member < model->members + model->member_count; member++)
        if (member->design->model->type == wanted->type) return member;
    return model_layered_member(model);
}

static void take_origin(Job *job, const Spec *spec, const Model *model) {
    job->origin_model = model;
    if (!model->is_ours) return;
    /* Only a network has layers that are of use for another target. */
    bool has_other_target = !names_equal(spec_targets(spec), model->target.columns);
    bool takes_one = steers_one_model(spec) || has_other_target || model->member_count > MOST_CANDIDATES;
    const Member *member = job->origin_members = takes_one ? find_member(model, spec->model) : model->members;
    job->origin_member_count = takes_one ? 1 : model->member_count;
    if (job->origin_member_count < model->member_count)
        warning_add(job->findings.warnings, "members_left_out",
                    "init.from blends %d models, and a job that names its model, steers its training or has another "
                    "target goes on from "
                    "one: member %d, of the type \"%s\"",
                    model->member_count, (int)(member - model->members) + 1, member->design->family->variant.name);
    if (spec->init->preprocessing != PREPROCESSING_KEEP || target_is_embedding(&model->target)) return;
    Inherited inherited = {&model->target, &member->design->features, model->schema, 1};
    for (int i = 0; i < job->origin_member_count; i++)
        inherited.fold_count = (int)size_max(inherited.fold_count, member[i].fold_count);
    job->inherited = ARENA_COPY(&job->arena, &inherited);
}

/* The spec gets the model's id in place of a name, whose meaning may change. */
static bool open_origin(Job *job, Spec *spec) {
    const JobEnvironment *environment = job->environment;
    json_t *mistakes = job->findings.mistakes;
    if (!spec->init) return true;
    if (!spec->init->from && spec->init->rename.keys.count + spec->init->skip.count > 0)
        mistake_add(mistakes, "/init/from", "is needed, as \"rename\" and \"skip\" would do nothing without it");
    if (!spec->init->from) return true;
    char *id = arena_alloc(&job->arena, JOB_ID_SIZE, 1);
    Path file;
    if (!environment->find_model(environment->context, spec->init->from, id, &file))
        return mistake_add(mistakes, "/init/from", "there is no model \"%s\"", spec->init->from);
    InitSpec *init = ARENA_COPY(&job->arena, spec->init);
    init->from = id;
    spec->init = init;
    Error error = {0};
    Model *model = model_load(file.text, &error);
    arena_defer(&job->arena, release_model, model);
    Provenance provenance;
    if (!model || !provenance_load(&provenance, file.text, &job->arena, &error))
        return findings_blame(job->findings, "/init/from", &error);
    job->seen_by_origin = provenance.seen;
    take_origin(job, spec, model);
    return true;
}

/* The auto model takes that of init.from, whose last layer may tell the task. */
static ModelNeeds find_needs(Job *job, const ModelSpec *model) {
    bool is_auto = model->type == &AUTO_MODEL;
    if (is_auto) model = job->inherited ? job->origin_members->design->model : NULL;
    ModelNeeds needs = {0};
    if (model && family_of(model)->find_needs) family_of(model)->find_needs(model, &needs, &job->arena);
    return is_auto ? (ModelNeeds){.is_auto = true, .output_width = needs.output_width} : needs;
}

static void read_saved(Job *job, const char *path, PrepareRequest *request) {
    const TensorFile *file = safetensors_open_in(&job->arena, path, &(Error){0});
    if (!file || !file->is_verified || !text_equals(json_text_at(file->metadata, FORMAT_KEY), FORMAT)) return;
    json_object_update_new(job->fitted, json_loads(json_text_at(file->metadata, ENCODERS_KEY), 0, NULL));
    const Tensor *parts = safetensors_find(file, PARTS);
    request->saved_parts = parts ? (const uint8_t *)parts->bytes : NULL;
    request->saved_rows = parts ? tensor_bytes(parts) : 0;
}

void job_save_prepared(const Job *job, const char *path) {
    const Examples *examples = job->prepared.first.examples;
    if (examples->dataset->rows * job->prepared.spec.features.count < LEAST_SAVED_CELLS) return;
    char *encoders = json_to_text(job->fitted);
    json_auto_t *metadata = json_pack("{s:s, s:s}", FORMAT_KEY, FORMAT, ENCODERS_KEY, encoders);
    free(encoders);
    Tensor parts = {PARTS, TENSOR_UINT8, SHAPE(examples->dataset->rows), (const char *)examples->parts};
    safetensors_save(path, metadata, &parts, job->prepared.is_sharded ? 0 : 1, &(Error){0});
}

/* A forecaster has no weights for a network, so a job that goes on from one gets forecasters again. */
static Reading choose_auto_reading(const Job *job, const Spec *spec) {
    bool follows_forecaster = job->origin_model && job->origin_model->target.reading == READS_HISTORY;
    return follows_forecaster ? READS_HISTORY : auto_forecast_reading(spec);
}

static Names shard_ids(const Spec *spec, Arena *arena) {
    Names ids = {0};
    for (int64_t i = 0; spec->federated && i < spec->federated->parties.count; i++)
        names_add(&ids, arena, spec->federated->parties.items[i].dataset);
    return ids;
}

/* The service drives a job with links itself, so only a sweep brings one here. */
static bool check_simulated(const FederatedSpec *federated, json_t *mistakes) {
    if (!federated) return true;
    for (int64_t i = 0; i < federated->parties.count; i++)
        if (federated->parties.items[i].link)
            return mistake_add(mistakes, SHARDS_POINTER, "a sweep's parties are datasets; submit jobs one by one");
    if (federated->mode.value == MODE_VERTICAL)
        mistake_add(mistakes, "/federated/mode", "a vertical job's parties are other services, each as {url, token}");
    else if (federated->key)
        mistake_add(mistakes, "/federated/key", "would do nothing: it is for the vertical mode");
    if (federated->aggregation.is_set && federated->aggregation.value != AGGREGATION_PLAIN)
        mistake_add(mistakes, "/federated/aggregation",
                    "would hide nothing, as this service has all the rows; it is for parties that are {url, token}");
    return true;
}

static bool prepare_data(Job *job, Spec *spec, bool is_submitted, const char *saved) {
    bool has_origin = open_origin(job, spec);
    if (!backbones_open_named(job, spec)) return false;
    job->given = spec;
    PrepareRequest request = {
        spec,           find_needs(job, spec->model),     job->inherited, shard_ids(spec, &job->arena),
        SHARDS_POINTER, job->environment->scratch_folder, open_dataset,   job};
    if (job->origin_model && !job->inherited)
        request.loaded_classes = model_loaded_classes(job->origin_model, &job->arena);
    if (request.model.is_auto) request.model.reading = choose_auto_reading(job, spec);
    if (job->scored) request.model.reading = job->scored->target.reading;
    request.seen_by_origin = job->seen_by_origin;
    request.backbones = job->backbones;
    request.remote = job->environment->remote;
    request.is_submitted = is_submitted;
    request.may_refit = is_submitted && !job->environment->ranking_metric;
    if (saved) read_saved(job, saved, &request);
    return prepare(&job->prepared, &request, &job->arena, job->findings) && has_origin && backbones_settle(job);
}

void job_list_candidates(Job *job) {
    static Candidate only = NO_CANDIDATE;
    bool is_auto = job->prepared.spec.model->type == &AUTO_MODEL;
    job->candidates =
        is_auto ? auto_candidates(&job->prepared, &job->arena, job->findings.mistakes) : (Candidates){&only, 1};
    while (job->candidates.count < job->origin_member_count)
        *ARENA_PUSH(&job->arena, job->candidates.items, job->candidates.count) = NO_CANDIDATE;
}

/* These are no defaults of their fields, since the worker of a job that release 1.0.0 queued must not take them. */
static void fill_in_preprocessing(Spec *spec, Arena *arena) {
    PreprocessingSpec *section = ARENA_COPY(arena, spec->preprocessing);
    if (!section->spellings.is_set) section->spellings = some_choice(SPELLINGS_MERGE);
    if (!section->wild_targets.is_set) section->wild_targets = some_choice(WILD_TARGETS_DROP);
    spec->preprocessing = section;
}

static void begin(Job *job, const JobEnvironment *environment, json_t *mistakes, Error *error) {
    *job = (Job){.environment = environment};
    job->findings = (Findings){mistakes, arena_keep_json(&job->arena, json_array()), error};
    job->fitted = arena_keep_json(&job->arena, json_object());
}

/* The spec is NULL if it could not be decoded. */
static bool prepare_spec(Job *job, Spec *spec, bool is_submitted, const char *saved) {
    json_t *mistakes = job->findings.mistakes;
    if (!spec) return job_is_right(job);
    if (is_submitted) fill_in_preprocessing(spec, &job->arena);
    backbones_expand_model(job, spec);
    bool has_data = sharing_check_spec(spec, job->environment, mistakes) && check_simulated(spec->federated, mistakes);
    job_check_gpus(job, spec);
    if (has_data && prepare_data(job, spec, is_submitted, saved)) {
        job_list_candidates(job);
        return true;
    }
    job_check_rest(job, &(Choice){.spec = *spec}, &job->arena, mistakes);
    job_is_right(job);
    return false;
}

bool job_prepare_submitted(Job *job, const json_t *spec, const JobEnvironment *environment, json_t *mistakes,
                           Error *error) {
    begin(job, environment, mistakes, error);
    return prepare_spec(job, spec_decode(spec, &job->arena, mistakes), true, NULL);
}

bool job_prepare(Job *job, const json_t *spec, const JobEnvironment *environment, const char *saved, json_t *mistakes,
                 Error *error) {
    begin(job, environment, mistakes, error);
    return prepare_spec(job, spec_decode(spec, &job->arena, mistakes), false, saved);
}

bool job_prepare_again(Job *job, Spec *spec, const Job *original, json_t *mistakes, Error *error) {
    begin(job, original->environment, mistakes, error);
    job->scored = &original->prepared;
    return prepare_spec(job, spec, false, NULL);
}
