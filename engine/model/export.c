/* A model's variables as safetensors, in any layout. */
#include "engine/model/model.h"

static const char CLASSES_KEY[] = "classes", POSITIVE_KEY[] = "positive_index";

/* Adds a fold's tensors as the other framework has them. PyTorch parts a name with dots. */
static bool convert_fold(const Model *model, int member, int fold, LayoutKind layout, TensorFile *all, Arena *arena,
                         Error *error) {
    const Design *design = model->members[member].design;
    TensorFile theirs;
    if (!design->family->export_layout)
        return error_set(error, ERROR_INVALID, "no_layout", "a %s model has only the layout \"keras\"",
                         design->family->variant.name);
    if (!design->family->export_layout(design, layout, &model->members[member].tensors[fold], &theirs, arena, error))
        return false;
    char *prefix =
        arena_format(arena, "%s", model_tensor_prefix(model->members, model->member_count, member, fold, arena));
    for (char *slash = prefix; layout == LAYOUT_TORCH && (slash = strchr(slash, '/'));)
        *slash = '.';
    for (Tensor *tensor = theirs.tensors; tensor < theirs.tensors + theirs.count; tensor++) {
        tensor->name = arena_format(arena, "%s%s", prefix, tensor->name);
        *ARENA_PUSH(arena, all->tensors, all->count) = *tensor;
    }
    return true;
}

/* Readers that map the file want each tensor aligned, so the wider elements go first. */
static int compare_widths(const void *left, const void *right) {
    const Tensor *a = left, *b = right;
    return a->type->bytes != b->type->bytes ? (int)(b->type->bytes - a->type->bytes) : strcmp(a->name, b->name);
}

static void describe_classes(const Target *target, json_t *metadata) {
    if (!target->classes) return;
    char *text = json_to_text(target->classes);
    json_object_set_new(metadata, CLASSES_KEY, json_string(text));
    free(text);
    if (target->task == TASK_BINARY)
        json_object_set_new(metadata, POSITIVE_KEY, json_string(target->positive ? "1" : "0"));
}

const LoadedClasses *model_loaded_classes(const Model *model, Arena *arena) {
    const json_t *metadata = model->file->metadata;
    LoadedClasses loaded = {model->target.classes, model->target.positive};
    if (model->is_ours) return ARENA_COPY(arena, &loaded);
    const char *text = json_text_at(metadata, CLASSES_KEY);
    loaded.listed = text ? arena_keep_json(arena, json_parse(text, strlen(text), &(Error){0})) : NULL;
    if (!json_is_array(loaded.listed)) loaded.listed = NULL;
    loaded.positive = !text_equals(json_text_at(metadata, POSITIVE_KEY), "0");
    loaded.is_from_elsewhere = !json_text_at(metadata, LAYOUT_METADATA_KEY);
    return ARENA_COPY(arena, &loaded);
}

/* It leaves out the model's record: with its tensors rearranged, the file is no longer one of our models. */
static bool write_converted(const Model *model, LayoutKind layout, Arena *arena, FILE *stream, Error *error) {
    TensorFile all = {0};
    for (int member = 0; member < model->member_count; member++)
        for (int fold = 0; fold < model->members[member].fold_count; fold++)
            if (!convert_fold(model, member, fold, layout, &all, arena, error)) return false;
    if (all.tensors) qsort(all.tensors, (size_t)all.count, sizeof *all.tensors, compare_widths);
    json_auto_t *metadata = json_pack("{s:s, s:s*}", LAYOUT_METADATA_KEY, LAYOUT_NAMES[layout], "format",
                                      layout == LAYOUT_TORCH ? "pt" : NULL);
    describe_classes(&model->target, metadata);
    return safetensors_write(stream, metadata, all.tensors, all.count, error);
}

bool model_write_safetensors(const Model *model, const char *layout, FILE *stream, Error *error) {
    int kind = choice_index(LAYOUT_NAMES, layout);
    if (kind < 0)
        return error_set(error, ERROR_INVALID, "invalid_parameter", "the layout must be keras, torch or theano");
    if (kind == LAYOUT_KERAS)
        return safetensors_write(stream, model->file->metadata, model->file->tensors, model->file->count, error);
    SCOPED_ARENA arena = {0};
    return model_require_ours(model, error) && write_converted(model, (LayoutKind)kind, &arena, stream, error);
}
