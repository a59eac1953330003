/* A model's variables as safetensors, in any layout. */
#include "engine/base/memory.h"
#include "engine/models/layout.h"
#include "engine/models/model_file.h"

/* The caller frees the tensors' bytes, in any case. */
static bool convert_tensors(const Model *model, const Layout *layout, Arena *arena, Tensor *tensors, Error *error) {
    const VariableTable *table = &model->design.variables;
    const Tensor **by_variable = arena_alloc(arena, (size_t)table->count, sizeof *by_variable);
    for (const Tensor *ours = model->file.tensors; ours < model->file.tensors + model->file.count; ours++)
        by_variable[variables_find(table, ours->name) - table->items] = ours;
    for (int i = 0; i < layout->count; i++) {
        const LayoutTensor *view = &layout->tensors[i];
        const Tensor *ours = by_variable[view->variable];
        const TensorType *type = view->role == LAYOUT_COUNTER ? TENSOR_INT64 : ours->type;
        char *bytes = memory_try_alloc(shape_count(view->shape), (size_t)type->bytes, error);
        if (!bytes) return false;
        layout_export(view, ours, bytes);
        tensors[i] = (Tensor){view->name, type, view->shape, bytes};
    }
    return true;
}

/* Readers that map the file want each tensor aligned, so the wider elements go first. */
static int compare_widths(const void *left, const void *right) {
    const Tensor *a = left, *b = right;
    return a->type->bytes != b->type->bytes ? (int)(b->type->bytes - a->type->bytes) : strcmp(a->name, b->name);
}

/* It leaves out the design's record: with its tensors rearranged, the file is no longer one of our models. */
static bool write_converted(const Model *model, const Layout *layout, Arena *arena, FILE *stream, Error *error) {
    json_auto_t *metadata = json_pack("{s:s, s:s*}", LAYOUT_METADATA_KEY, LAYOUT_NAMES[layout->kind], "format",
                                      layout->kind == LAYOUT_TORCH ? "pt" : NULL);
    Tensor *tensors = arena_alloc(arena, (size_t)layout->count, sizeof *tensors);
    if (convert_tensors(model, layout, arena, tensors, error)) {
        qsort(tensors, (size_t)layout->count, sizeof *tensors, compare_widths);
        safetensors_write(stream, metadata, tensors, layout->count, error);
    }
    for (int i = 0; i < layout->count; i++)
        free((char *)tensors[i].bytes);
    return !error_is_set(error);
}

bool model_write_safetensors(const Model *model, const char *layout, FILE *stream, Error *error) {
    int kind = choice_index(LAYOUT_NAMES, layout);
    if (kind < 0)
        return error_set(error, ERROR_INVALID, "invalid_parameter", "the layout must be keras, torch or theano");
    if (kind == LAYOUT_KERAS)
        return safetensors_write(stream, model->file.metadata, model->file.tensors, model->file.count, error);
    Arena arena = {0};
    Layout views;
    bool is_written = model_require_ours(model, error) &&
                      layout_open(&views, (LayoutKind)kind, &model->design, &arena, error) &&
                      write_converted(model, &views, &arena, stream, error);
    arena_free(&arena);
    return is_written;
}
