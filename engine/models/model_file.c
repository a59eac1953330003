#include "engine/models/model_file.h"

#include "engine/base/memory.h"

static const char RECORD_KEY[] = "traind";

enum { SHARED_PREDICTOR_ROWS = 64, MOST_DESCRIBED_LEVELS = 1000, JSON_TREE_BYTES_PER_TEXT_BYTE = 16 };
#define MOST_PREDICTOR_BYTES (INT64_C(16) << 30)

static const void *shown_elements(const VariableTable *table, const Variable *variable, const void *buffer,
                                  Arena *arena) {
    if (!variable->is_positive) return variable_in(table, variable, buffer);
    void *shown = arena_alloc(arena, (size_t)variable->count, (size_t)element_bytes(table->type));
    for (int64_t i = 0; i < variable->count; i++)
        element_set(table->type, shown, i, variable_get(table, variable, buffer, i));
    return shown;
}

bool model_save(const Design *design, const void *variables, const char *path, Error *error) {
    const VariableTable *table = &design->variables;
    Arena arena = {0};
    Tensor *tensors = arena_alloc(&arena, (size_t)table->count, sizeof *tensors);
    for (int i = 0; i < table->count; i++)
        tensors[i] = (Tensor){table->items[i].name, tensor_type_of(table->type), table->items[i].shape,
                              shown_elements(table, &table->items[i], variables, &arena)};
    char *record = json_to_text(design->record);
    json_auto_t *metadata = json_pack("{s:s}", RECORD_KEY, record);
    bool is_saved = safetensors_save(path, metadata, tensors, table->count, error);
    free(record);
    arena_free(&arena);
    return is_saved;
}

static bool refuse(Error *error, const char *where, const char *cause) {
    return error_set(error, ERROR_INVALID, "invalid_model", "the model file is damaged: %.300s: %s", where, cause);
}

/* The file may come from anyone, so its layers go through the same tables as a spec's. */
static bool open_design(Model *model, const char *text, Error *error) {
    json_auto_t *record = json_loads(text, 0, NULL), *mistakes = json_array();
    json_int_t format = json_integer_at(record, "format");
    if (format > DESIGN_FORMAT)
        return error_set(error, ERROR_INVALID, "newer_format",
                         "the model file has format %lld, and this traind reads up to %d; upgrade it",
                         (long long)format, DESIGN_FORMAT);
    const json_t *section = json_object_get(record, "model");
    if (format < 1 || !section) return refuse(error, "its metadata", "is not a model's record");
    json_object_set_new(record, "model", field_decode(MODEL_FIELD, section, "/model", mistakes));
    if (json_array_size(mistakes) == 0 && design_open(&model->design, record, mistakes, NULL)) return true;
    /* Its checksum holds, so it was written this way. */
    const json_t *mistake = json_array_get(mistakes, 0);
    return error_set(error, ERROR_INVALID, "invalid_model",
                     "the model file was edited, or needs a newer traind: %.300s: %s", json_text_at(mistake, "pointer"),
                     json_text_at(mistake, "detail"));
}

bool tensor_fits_bounds(const Tensor *tensor, const Variable *variable) {
    for (int64_t i = 0; variable->is_positive && i < variable->count; i++)
        if (!variable_can_hold(variable, tensor_get(tensor, i))) return false;
    return true;
}

static bool load_variables(Model *model, Error *error) {
    const VariableTable *table = &model->design.variables;
    if (table->count != model->file.count) return refuse(error, "its tensors", "are not those of its layers");
    for (int pass = 0; pass < 2; pass++) {
        /* Nothing is allocated until the file has shown that it holds what its layers claim. */
        if (pass == 1 && !(model->variables = memory_map(variables_bytes(table), error))) return false;
        for (const Tensor *tensor = model->file.tensors; tensor < model->file.tensors + model->file.count; tensor++) {
            const Variable *variable = variables_find(table, tensor->name);
            if (!variable || !shape_equals(variable->shape, tensor->shape) ||
                tensor->type != tensor_type_of(table->type))
                return refuse(error, tensor->name, "does not match the layers in name, shape or type");
            if (!tensor_fits_bounds(tensor, variable)) return refuse(error, tensor->name, "is not positive");
            if (pass == 0) continue;
            memcpy(variable_in(table, variable, model->variables), tensor->bytes, (size_t)tensor_bytes(tensor));
            variable_adopt(table, variable, model->variables);
        }
    }
    return true;
}

static json_t *index_schema(const json_t *schema) {
    json_t *by_column = json_object(), *entry;
    size_t index;
    json_array_foreach (schema, index, entry)
        json_object_set(by_column, json_text_at(entry, "name"), entry);
    return by_column;
}

static bool open_ours(Model *model, const char *record, Error *error) {
    if (!model->file.is_verified) return refuse(error, "its checksum", "is missing");
    if (!open_design(model, record, error) || !load_variables(model, error)) return false;
    model->schema_by_column = index_schema(model_schema(model));
    model->profiles = drift_read_profiles(&model->design);
    Predictor *trial = predictor_plan(&model->design, NO_LAYER, SHARED_PREDICTOR_ROWS, 1);
    model->predictor_bytes = predictor_memory_bytes(trial, 1);
    predictor_free(trial);
    model->is_ours = true;
    return model->predictor_bytes <= MOST_PREDICTOR_BYTES ||
           refuse(error, "its layers", "would need more than 16 GiB for a prediction");
}

Model *model_load(const char *path, Error *error) {
    Model *model = memory_alloc(1, sizeof *model);
    model->idle = memory_alloc(1, sizeof *model->idle);
    pthread_mutex_init(&model->idle->mutex, NULL);
    if (safetensors_open(&model->file, path, error)) {
        const char *record = json_text_at(model->file.metadata, RECORD_KEY);
        if (!record || open_ours(model, record, error)) return model;
    }
    model_free(model);
    return NULL;
}

void model_free(Model *model) {
    if (!model) return;
    while (model->idle->first) {
        Predictor *predictor = model->idle->first;
        model->idle->first = predictor->next_idle;
        predictor_free(predictor);
    }
    pthread_mutex_destroy(&model->idle->mutex);
    free(model->idle);
    memory_unmap(model->variables, variables_bytes(&model->design.variables));
    json_decref(model->schema_by_column);
    design_close(&model->design);
    safetensors_close(&model->file);
    free(model);
}

int64_t model_memory_bytes(const Model *model) {
    int64_t header_bytes =
        model->file.count ? model->file.tensors[0].bytes - model->file.mapping.bytes : model->file.mapping.length;
    return variables_bytes(&model->design.variables) + model->predictor_bytes +
           JSON_TREE_BYTES_PER_TEXT_BYTE * header_bytes;
}

bool model_require_ours(const Model *model, Error *error) {
    return model->is_ours ||
           error_set(error, ERROR_INVALID, "weights_only",
                     "this file has weights but no layers or preprocessing; name it in a job's init.from");
}

Predictor *model_borrow_predictor(const Model *model, int node, int64_t rows, int threads, Error *error) {
    bool is_shared = node == NO_LAYER && rows <= SHARED_PREDICTOR_ROWS;
    pthread_mutex_lock(&model->idle->mutex);
    Predictor *predictor = is_shared ? model->idle->first : NULL;
    if (predictor) model->idle->first = predictor->next_idle;
    pthread_mutex_unlock(&model->idle->mutex);
    if (predictor) return predictor;
    int lanes = is_shared || threads < 1 ? 1 : threads;
    predictor = predictor_plan(&model->design, node, is_shared ? SHARED_PREDICTOR_ROWS : rows, lanes);
    predictor->is_shared = is_shared;
    if (predictor_start(predictor, model->variables, lanes, error)) return predictor;
    predictor_free(predictor);
    return NULL;
}

void model_return_predictor(const Model *model, Predictor *predictor) {
    if (!predictor || !predictor->is_shared) {
        predictor_free(predictor);
        return;
    }
    pthread_mutex_lock(&model->idle->mutex);
    predictor->next_idle = model->idle->first;
    model->idle->first = predictor;
    pthread_mutex_unlock(&model->idle->mutex);
}

const json_t *model_schema(const Model *model) {
    return json_object_get(model->design.record, "schema");
}

const json_t *model_column_schema(const Model *model, const char *name) {
    return json_object_get(model->schema_by_column, name);
}

static json_t *describe_column(const Model *model, const char *name) {
    const json_t *found = model_column_schema(model, name);
    return json_pack("{s:s, s:s?, s:o?}", "name", name, "type", json_text_at(found, "type"), "shape",
                     json_deep_copy(json_object_get(found, "shape")));
}

static json_t *describe_columns(const Model *model) {
    const Design *design = &model->design;
    json_t *columns = json_array();
    for (int i = 0; i < design->features.encoder_count; i++) {
        const Encoder *encoder = &design->features.encoders[i];
        const json_t *levels = json_object_get(encoder->record, "levels");
        json_t *column = describe_column(model, encoder->column);
        if (levels && json_array_size(levels) <= MOST_DESCRIBED_LEVELS)
            json_object_set_new(column, "levels", json_deep_copy(levels));
        json_array_append_new(columns, column);
    }
    if (design->target.exposure_column)
        json_array_append_new(columns, describe_column(model, design->target.exposure_column));
    const char *const orderers[] = {design->target.sequence.time, design->target.sequence.group};
    for (size_t i = 0; i < COUNT_OF(orderers); i++)
        if (orderers[i] && !features_find(&design->features, orderers[i]))
            json_array_append_new(columns, describe_column(model, orderers[i]));
    return columns;
}

json_t *model_describe(const Model *model) {
    const Design *design = &model->design;
    json_int_t total = 0;
    for (int i = 0; i < model->file.count; i++)
        total += shape_count(model->file.tensors[i].shape);
    if (!model->is_ours)
        return json_pack("{s:b, s:n, s:n, s:n, s:n, s:n, s:I, s:[]}", "can_predict", false, "type", "task", "target",
                         "classes", "dtype", "total_params", total, "columns");
    const json_t *columns = design->target.columns;
    return json_pack("{s:b, s:s, s:s, s:o, s:o?, s:s, s:I, s:o, s:o*}", "can_predict", true, "type",
                     design->family->variant.name, "task", TASK_NAMES[design->target.task], "target",
                     json_deep_copy(json_array_size(columns) == 1 ? json_array_get(columns, 0) : columns), "classes",
                     json_deep_copy(design->target.classes), "dtype", element_name(design->variables.type),
                     "total_params", total, "columns", describe_columns(model), "sequence",
                     json_deep_copy(json_object_get(design->target.record, "sequence")));
}
