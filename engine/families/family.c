/* What is the same for every family. */
#include "engine/families/family.h"

#include "engine/base/memory.h"
#include "engine/devices/cpu/cpu.h"

enum { MOST_BLOCK_ROWS = 4096, MOST_BLOCK_ELEMENTS = 1 << 20 };

const Variant *family_at(int index) {
    for (int i = 0; FAMILIES[i]; i++)
        if (i == index) return &FAMILIES[i]->variant;
    return NULL;
}

bool design_open(Design *design, Arena *arena, Findings findings) {
    const Target *target = design->target;
    design->family = family_of(design->model);
    design->variables = (VariableTable){.type = design->dtype};
    design->features.groups = NULL;
    design->features.group_count = 0;
    design->link = link_of_task(target, design->loss, target_output_width(target));
    if (!design->family->declare(design, arena, findings)) return false;
    if (design->features.group_count == 0)
        features_add_group(&design->features, arena, (Names){0}, target->sequence.window);
    /* A series that is laid out only for its history may have less than a window of rows. */
    if (design->features.groups->window > 0 && !target_reads_windows(target))
        return mistake_add(findings.mistakes, "/model", "a %s model reads windows, and this forecast has none",
                           design->family->variant.name);
    return true;
}

FeedNeeds design_needs(const Design *design, Arena *arena) {
    int *slots = arena_alloc(arena, 2 * (size_t)design->features.group_count, sizeof *slots), count = 0;
    for (int i = 0; i < design->features.group_count; i++) {
        if (design->features.groups[i].dense_width) slots[count++] = dense_slot(i);
        if (design->features.groups[i].sparse_width) slots[count++] = sparse_slot(i);
    }
    return (FeedNeeds){design->dtype, slots, count};
}

int64_t predictor_block_rows(const Design *design, int64_t width, int64_t rows, int lanes) {
    for (int i = 0; i < design->features.group_count; i++)
        width = size_max(width, design->features.groups[i].dense_width);
    return size_max(1, size_min(rows, size_min(MOST_BLOCK_ROWS, size_max(lanes, MOST_BLOCK_ELEMENTS / width))));
}

Predictor *predictor_open(const Design *design, FlatBuffer *weights, PredictorRequest request, Arena *arena,
                          Error *error) {
    const Family *family = design->family;
    if (request.layer && !family->open_predictor) {
        error_set(error, ERROR_INVALID, "unknown_layer", "a %s model has no layers", family->variant.name);
        return NULL;
    }
    Predictor *predictor = ARENA_NEW(arena, Predictor);
    *predictor = (Predictor){design,
                             weights,
                             request.team,
                             SHAPE(design->link.width),
                             predictor_block_rows(design, design->link.width, request.rows, team_size(request.team)),
                             design_needs(design, arena)};
    if (family->open_predictor && !family->open_predictor(predictor, request, arena, error)) return NULL;
    int64_t count = predictor->block_rows * shape_count(predictor->shape);
    predictor->memory_bytes += count * (int64_t)sizeof(double);
    predictor->outputs = arena_try_alloc(arena, count, sizeof(double), error);
    return predictor->outputs ? predictor : NULL;
}

Predictor *predictor_open_loaded(const Design *design, void *weights, PredictorRequest request, Arena *arena,
                                 Error *error) {
    if (!request.device) request.device = cpu_device();
    FlatBuffer *wrapped = flat_wrap(request.device, &design->variables, weights, arena, error);
    if (wrapped) flat_freeze(wrapped);
    return wrapped ? predictor_open(design, wrapped, request, arena, error) : NULL;
}

/* A positive variable is stored before its softplus, and saved after it. */
static const void *shown_elements(const VariableTable *table, const Variable *variable, const void *weights,
                                  Arena *arena) {
    if (!variable->is_positive) return variable_in(table, variable, weights);
    void *shown = arena_alloc(arena, (size_t)variable->count, (size_t)element_bytes(table->type));
    for (int64_t i = 0; i < variable->count; i++)
        element_set(table->type, shown, i, variable_get(table, variable, weights, i));
    return shown;
}

TensorFile weights_to_tensors(const Design *design, const void *weights, Arena *arena) {
    const VariableTable *table = &design->variables;
    Tensor *tensors = arena_alloc(arena, (size_t)table->count, sizeof *tensors);
    for (int i = 0; i < table->count; i++)
        tensors[i] = (Tensor){table->items[i].name, tensor_type_of(table->type), table->items[i].shape,
                              shown_elements(table, &table->items[i], weights, arena)};
    return (TensorFile){.tensors = tensors, .count = table->count};
}

bool tensor_fits_bounds(const Tensor *tensor, const Variable *variable) {
    for (int64_t i = 0; variable->is_positive && i < variable->count; i++)
        if (!variable_can_hold(variable, tensor_get(tensor, i))) return false;
    return true;
}

static bool refuse(Error *error, const char *where, const char *cause) {
    return error_set(error, ERROR_INVALID, "invalid_model", "the model file is damaged: %.300s: %s", where, cause);
}

static bool check_tensors(const VariableTable *table, const TensorFile *file, Error *error) {
    if (table->count != file->count) return refuse(error, "its tensors", "are not those of its layers");
    for (const Tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        const Variable *variable = variables_find(table, tensor->name);
        if (!variable || !shape_equals(variable->shape, tensor->shape) || tensor->type != tensor_type_of(table->type))
            return refuse(error, tensor->name, "does not match the layers in name, shape or type");
        if (!tensor_fits_bounds(tensor, variable)) return refuse(error, tensor->name, "is not positive");
    }
    return true;
}

/* Nothing is allocated until the file has shown that it holds what its design claims. */
void *weights_from_tensors(const Design *design, const TensorFile *file, Arena *arena, Error *error) {
    const VariableTable *table = &design->variables;
    void *weights = check_tensors(table, file, error) ? arena_map(arena, variables_bytes(table), error) : NULL;
    if (!weights) return NULL;
    for (const Tensor *tensor = file->tensors; tensor < file->tensors + file->count; tensor++) {
        const Variable *variable = variables_find(table, tensor->name);
        memcpy(variable_in(table, variable, weights), tensor->bytes, (size_t)tensor_bytes(tensor));
        variable_adopt(table, variable, weights);
    }
    return weights;
}

void fit_count_step(Fit *fit, int64_t rows, double loss, double learning_rate, bool must_keep) {
    fit->position.step++;
    fit->position.loss_sum += loss * (double)rows;
    fit->position.rows += (double)rows;
    fit->learning_rate = learning_rate;
    if (fit->on_step) fit->on_step(fit, loss, must_keep);
}
