/* A model's file: safetensors, with one JSON record as the metadata "traind". docs/releases.md has the format.
 *
 * The record of a lone member is merged with the model's own, which is format 1. Format 2 lists several. Format 3
 * is either of those with a threshold or a calendar, which an older reader would pass over, and format 4 has a lookup.
 */
#include "engine/base/memory.h"
#include "engine/model/backbones.h"
#include "engine/model/mixture.h"
#include "engine/model/model.h"

enum {
    LONE_MEMBER_FORMAT = 1,
    ENSEMBLE_FORMAT = 2,
    THRESHOLD_FORMAT = 3,
    CALENDAR_FORMAT = 3,
    LOOKUP_FORMAT = 4,
    LATEST_FORMAT = 4,
    MOST_MEMBERS = 100,
    JSON_TREE_BYTES_PER_TEXT_BYTE = 16
};

typedef struct {
    OptionalNumber weight;
    const char *name;
    ElementType dtype;
    const ModelSpec *model;
    Names frozen;
    NamedLoss loss;
    OptionalInteger members; /* its folds, if it has several */
    json_t *encoders;
} MemberRecord;

/* The file may come from anyone, so its layers go through the same tables as a spec's. */
static const Field MEMBER_RECORD = {
    SECTION_ITEM(MemberRecord),
    .fields = TABLE({FIELD(MemberRecord, weight), POSITIVE}, {FIELD(MemberRecord, name), NOT_NEGATIVE},
                    {FIELD(MemberRecord, dtype), "\"float32\"", .choices = DTYPE_NAMES},
                    {VARIANT(MemberRecord, model), REQUIRED, .variants = family_at, .tag = "type"},
                    {LIST(MemberRecord, frozen), NOT_NEGATIVE, .fields = NAME_ITEM},
                    {FIELD(MemberRecord, loss), "\"squared_error\"", .choices = LOSS_NAMES},
                    {FIELD(MemberRecord, members), BETWEEN(1, MOST_FOLDS)}, {FIELD(MemberRecord, encoders), REQUIRED}),
    .ignores_unknown_keys = true,
};

const char *model_tensor_prefix(const Member *members, int count, int member, int fold, Arena *arena) {
    const char *of_member = count > 1 ? arena_format(arena, "member_%d/", member + 1) : "";
    return members[member].fold_count > 1 ? arena_format(arena, "%sfold_%d/", of_member, fold + 1) : of_member;
}

static json_t *member_record(const Member *member, bool is_alone) {
    const Design *design = member->design;
    MemberRecord record = {{member->weight, !is_alone},
                           design->name,
                           design->dtype,
                           design->model,
                           design->frozen,
                           design->loss,
                           {member->fold_count, member->fold_count > 1},
                           design->features.records};
    return field_encode(&MEMBER_RECORD, &record);
}

static int format_for(const Target *target, int member_count) {
    if (target->threshold.is_set) return THRESHOLD_FORMAT;
    if (target->sequence.step) return CALENDAR_FORMAT;
    return member_count > 1 ? ENSEMBLE_FORMAT : LONE_MEMBER_FORMAT;
}

static char *record_text(Mixture mixture, const json_t *schema, const json_t *profiles) {
    const Member *members = mixture.members;
    int count = mixture.count;
    json_auto_t *listed = json_array();
    const Target *target = members->design->target;
    json_auto_t *record = json_pack("{s:i, s:o?, s:O, s:O*}", "format", format_for(target, count), "target",
                                    target_is_embedding(target) ? NULL : target_to_record(target), "schema", schema,
                                    "profiles", profiles);
    for (int i = 0; i < count; i++)
        json_array_append_new(listed, member_record(&members[i], count == 1));
    if (count > 1)
        json_object_update_new(record, json_pack("{s:O, s:f}", "ensemble", listed, "temperature", mixture.temperature));
    else
        json_object_update(record, json_array_get(listed, 0));
    return json_to_text(record);
}

bool model_save(Mixture mixture, const json_t *schema, const json_t *profiles, const char *path, Error *error) {
    const Member *members = mixture.members;
    int count = mixture.count;
    SCOPED_ARENA arena = {0};
    TensorFile all = {0};
    for (int member = 0; member < count; member++) {
        for (int fold = 0; fold < members[member].fold_count; fold++) {
            const char *prefix = model_tensor_prefix(members, count, member, fold, &arena);
            const TensorFile *own = &members[member].tensors[fold];
            for (const Tensor *tensor = own->tensors; tensor < own->tensors + own->count; tensor++)
                *ARENA_PUSH(&arena, all.tensors, all.count) = (Tensor){
                    arena_format(&arena, "%s%s", prefix, tensor->name), tensor->type, tensor->shape, tensor->bytes};
        }
    }
    SCOPED char *record = record_text(mixture, schema, profiles);
    json_auto_t *metadata = json_pack("{s:s}", MODEL_RECORD_KEY, record);
    if (!mixture.is_partial) backbones_add_to_file(mixture, &all, metadata, &arena);
    return safetensors_save(path, metadata, all.tensors, all.count, error);
}

static bool refuse(Error *error, const char *where, const char *cause) {
    return error_set(error, ERROR_INVALID, "invalid_model", "the model file is damaged: %.300s: %s", where, cause);
}

static void shift_centers(json_t *centers, const json_t *shifts) {
    for (size_t i = 0; i < json_array_size(shifts); i++) {
        json_t *center = json_array_get(centers, i);
        json_array_set_new(centers, i,
                           json_real(json_number_value(center) + json_number_value(json_array_get(shifts, i))));
    }
}

/* The rows bring the key, and not the columns that are looked up. */
static void add_lookup(json_t *record, Amendment amendment) {
    json_t *schema = json_array(), *entry;
    size_t index;
    json_array_foreach (json_object_get(record, "schema"), index, entry) {
        const char *name = json_text_at(entry, "name");
        if (!json_lists_text(json_object_get(amendment.lookup, "columns"), name) &&
            !text_equals(name, json_text_at(amendment.lookup, "key")))
            json_array_append(schema, entry);
    }
    json_array_append(schema, amendment.key_schema);
    json_object_update_new(
        record, json_pack("{s:i, s:o, s:O}", "format", LOOKUP_FORMAT, "schema", schema, "lookup", amendment.lookup));
}

bool model_amend(const char *path, Amendment amendment, Error *error) {
    SCOPED_ARENA arena = {0};
    const TensorFile *file = safetensors_open_in(&arena, path, error);
    if (!file) return false;
    json_auto_t *record =
        file->is_verified ? json_loads(json_text_at(file->metadata, MODEL_RECORD_KEY), 0, NULL) : NULL;
    if (!record) return refuse(error, "its metadata", "is not a model's record");
    json_t *target = json_object_get(record, "target");
    shift_centers(json_object_get(target, "centers"), amendment.shifts);
    if (amendment.intervals) json_object_set(record, "intervals", amendment.intervals);
    if (amendment.threshold.is_set) {
        json_object_set_new(target, "threshold", json_real(amendment.threshold.value));
        json_object_set_new(record, "format",
                            json_integer(size_max(THRESHOLD_FORMAT, json_integer_at(record, "format"))));
    }
    if (amendment.lookup) add_lookup(record, amendment);
    SCOPED char *text = json_to_text(record);
    json_auto_t *metadata = json_copy((json_t *)file->metadata);
    json_object_set_new(metadata, MODEL_RECORD_KEY, json_string(text));
    return safetensors_save(path, metadata, file->tensors, file->count, error);
}

bool model_add_lookup(const char *path, json_t *lookup, json_t *key_schema, Error *error) {
    return model_amend(path, (Amendment){.lookup = lookup, key_schema}, error);
}

static bool open_member(Model *model, const json_t *stored, Member *member, json_t *mistakes) {
    const MemberRecord *record = field_decode(&MEMBER_RECORD, stored, "", &model->arena, mistakes);
    if (json_array_size(mistakes) > 0) return false;
    Design *design = ARENA_NEW(&model->arena, Design);
    *design = (Design){record->name, record->model, record->dtype, record->loss, record->frozen, &model->target};
    *member =
        (Member){design, record->weight.is_set ? record->weight.value : 1, (int)size_max(1, record->members.value)};
    if (!features_open(&design->features, &model->arena, record->encoders))
        return mistake_add(mistakes, "/preprocessing", "a column cannot be encoded: it is empty or too large");
    return design_open(design, &model->arena, (Findings){mistakes});
}

/* A backbone has null for its target, and is one network that reads one column. */
static bool open_backbone(Model *model, const json_t *record, json_t *mistakes) {
    Member *member = model->members = ARENA_NEW(&model->arena, Member);
    model->member_count = 1;
    model->temperature = 1;
    model->target = target_of_embedding();
    const json_t *encoders = json_object_get(record, "encoders");
    const char *encoding = json_text_at(json_array_get(encoders, 0), "encoding");
    bool reads_one =
        json_array_size(encoders) == 1 && (text_equals(encoding, "subwords") || text_equals(encoding, "picture"));
    if (!reads_one || !text_equals(json_text_at(json_object_get(record, "model"), "type"), "network"))
        return mistake_add(mistakes, "/target", "is missing, though the model is no pretrained one");
    if (!open_member(model, record, member, mistakes)) return false;
    model->link = member->design->link;
    return true;
}

static bool open_members(Model *model, const json_t *record, json_t *mistakes) {
    if (json_is_null(json_object_get(record, "target"))) return open_backbone(model, record, mistakes);
    const json_t *listed =
        json_integer_at(record, "format") > LONE_MEMBER_FORMAT ? json_object_get(record, "ensemble") : NULL;
    if (listed && (json_array_size(listed) < 1 || json_array_size(listed) > MOST_MEMBERS))
        return mistake_add(mistakes, "/ensemble", "must have from 1 to %d members", MOST_MEMBERS);
    const json_t *temperature = listed ? json_object_get(record, "temperature") : NULL;
    model->temperature = temperature ? json_number_value(temperature) : 1;
    if (!(model->temperature > 0)) return mistake_add(mistakes, "/temperature", "must be a number above 0");
    if (!target_from_record(&model->target, json_object_get(record, "target"), &model->arena))
        return mistake_add(mistakes, "/target", "its record makes no sense");
    model->member_count = listed ? (int)json_array_size(listed) : 1;
    model->members = arena_alloc(&model->arena, (size_t)model->member_count, sizeof *model->members);
    for (int i = 0; i < model->member_count; i++)
        if (!open_member(model, listed ? json_array_get(listed, (size_t)i) : record, &model->members[i], mistakes))
            return false;
    const Design *first = model->members->design;
    model->link = model->member_count > 1 ? mixture_link(first) : first->link;
    const json_t *intervals = json_object_get(record, "intervals");
    if (intervals) model->intervals = intervals_from_record(intervals, &model->target, &model->arena, mistakes);
    return !intervals || model->intervals;
}

static const json_t *read_record(Model *model, const char *text, Error *error) {
    const json_t *record = arena_keep_json(&model->arena, json_loads(text, 0, NULL));
    json_auto_t *mistakes = json_array();
    json_int_t format = json_integer_at(record, "format");
    if (format > LATEST_FORMAT)
        error_set(error, ERROR_INVALID, "newer_format",
                  "the model file has format %lld, and this traind reads up to %d; upgrade it", (long long)format,
                  LATEST_FORMAT);
    else if (format < 1)
        refuse(error, "its metadata", "is not a model's record");
    else if (open_members(model, record, mistakes))
        return record;
    /* Its checksum holds, so it was written this way. */
    const json_t *mistake = json_array_get(mistakes, 0);
    if (mistake)
        error_set(error, ERROR_INVALID, "invalid_model",
                  "the model file was edited, or needs a newer traind: %.300s: %s", json_text_at(mistake, "pointer"),
                  json_text_at(mistake, "detail"));
    return NULL;
}

static TensorFile tensors_under(Model *model, const char *prefix, const Design *design) {
    const TensorFile *file = model->file;
    TensorFile own = {.metadata = file->metadata};
    for (int i = 0; i < file->count; i++) {
        Tensor tensor = file->tensors[i];
        if (!text_starts_with(tensor.name, prefix) || backbones_own_tensor(model, tensor.name)) continue;
        tensor.name += strlen(prefix);
        *ARENA_PUSH(&model->arena, own.tensors, own.count) = tensor;
        model->variables[i] = variables_find(&design->variables, tensor.name);
    }
    return own;
}

static bool load_weights(Model *model, Error *error) {
    Arena *arena = &model->arena;
    int taken = backbones_open(model, error);
    if (error_is_set(error)) return false;
    for (Member *member = model->members; member < model->members + model->member_count; member++) {
        TensorFile *tensors = arena_alloc(arena, (size_t)member->fold_count, sizeof *tensors);
        member->tensors = tensors;
        member->weights = arena_alloc(arena, (size_t)member->fold_count, sizeof *member->weights);
        for (int fold = 0; fold < member->fold_count; fold++) {
            const char *prefix =
                model_tensor_prefix(model->members, model->member_count, (int)(member - model->members), fold, arena);
            tensors[fold] = tensors_under(model, prefix, member->design);
            member->weights[fold] = member->design->family->load(member->design, &tensors[fold], arena, error);
            if (!member->weights[fold]) return false;
            taken += tensors[fold].count;
        }
    }
    return taken == model->file->count || refuse(error, "its tensors", "are not those of its layers");
}

static bool open_ours(Model *model, const char *text, Error *error) {
    if (!model->file->is_verified) return refuse(error, "its checksum", "is missing");
    const json_t *record = read_record(model, text, error);
    if (!record || !load_weights(model, error)) return false;
    model->schema = json_object_get(record, "schema");
    model->lookup = json_object_get(record, "lookup");
    if (model->lookup && !json_text_at(model->lookup, "key")) return refuse(error, "its lookup", "has no key");
    model->profiles = drift_read_profiles(json_object_get(record, "profiles"), &model->members->design->features,
                                          &model->target, &model->arena);
    model->is_ours = true;
    model->workspace_bytes = inference_pool_create(model, error);
    model->memory_bytes += model->file->mapping.length + model->workspace_bytes;
    return !error_is_set(error);
}

/* Frees the model after an error, which the file is NULL for too. */
static Model *open_file(Model *model, const TensorFile *file, Error *error) {
    if (file) {
        const char *record = json_text_at(file->metadata, MODEL_RECORD_KEY);
        model->file = file;
        model->variables = arena_alloc(&model->arena, (size_t)file->count, sizeof *model->variables);
        if (!record || open_ours(model, record, error)) {
            model->decoded_schema = dataset_decode_schema(model->schema, &model->arena);
            return model;
        }
    }
    model_free(model);
    return NULL;
}

Model *model_open(const TensorFile *file, Error *error) {
    return open_file(memory_alloc(1, sizeof(Model)), file, error);
}

Model *model_load(const char *path, Error *error) {
    Model *model = memory_alloc(1, sizeof *model);
    const TensorFile *file = safetensors_open_in(&model->arena, path, error);
    if (file) {
        int64_t header_bytes = file->count ? file->tensors[0].bytes - file->mapping.bytes : file->mapping.length;
        model->memory_bytes = JSON_TREE_BYTES_PER_TEXT_BYTE * header_bytes;
    }
    return open_file(model, file, error);
}

void model_free(Model *model) {
    if (model) arena_free(&model->arena);
    free(model);
}

int64_t model_memory_bytes(const Model *model) {
    return model->memory_bytes;
}

bool model_require_ours(const Model *model, Error *error) {
    return model->is_ours ||
           error_set(error, ERROR_INVALID, "weights_only",
                     "this file has weights but no layers or preprocessing; name it in a job's init.from");
}

const Member *model_layered_member(const Model *model) {
    for (const Member *member = model->members; member < model->members + model->member_count; member++)
        if (!member->design->family->has_no_optimizer && !member->design->family->averages_folds) return member;
    return model->members;
}

const json_t *model_schema(const Model *model) {
    return model->schema;
}

const json_t *model_lookup(const Model *model) {
    return model->lookup;
}

const DecodedSchema *model_decoded_schema(const Model *model) {
    return model->decoded_schema;
}
