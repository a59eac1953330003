/* What the service tells of a model. */
#include "engine/model/model.h"

enum { MOST_DESCRIBED_LEVELS = 1000 };

typedef struct {
    Arena arena;
    const json_t *schema;
    NameMap schema_index, listed;
    json_t *columns;
} ColumnList;

/* A column is listed once, whatever the members and roles that it has. `encoder` may be NULL. */
static void list_column(ColumnList *list, const char *name, const Encoder *encoder) {
    if (!name || !name_map_add(&list->listed, &list->arena, name, 0)) return;
    const json_t *found = json_array_get(list->schema, (size_t)name_map_find(&list->schema_index, name));
    const json_t *levels = encoder ? json_object_get(encoder->record, "levels") : NULL;
    json_array_append_new(list->columns,
                          json_pack("{s:s, s:s?, s:o?, s:o*}", "name", name, "type", json_text_at(found, "type"),
                                    "shape", json_deep_copy(json_object_get(found, "shape")), "levels",
                                    json_array_size(levels) <= MOST_DESCRIBED_LEVELS ? json_deep_copy(levels) : NULL));
}

static json_t *describe_columns(const Model *model) {
    ColumnList list = {.schema = model->schema, .columns = json_array()};
    for (size_t i = 0; i < json_array_size(model->schema); i++) {
        const char *name = json_text_at(json_array_get(model->schema, i), "name");
        if (name) name_map_add(&list.schema_index, &list.arena, name, (int64_t)i);
    }
    list_column(&list, json_text_at(model->lookup, "key"), NULL);
    for (const Member *member = model->members; member < model->members + model->member_count; member++) {
        const Features *features = &member->design->features;
        for (int i = 0; i < features->encoder_count; i++)
            if (!json_lists_text(json_object_get(model->lookup, "columns"), features->encoders[i].column))
                list_column(&list, features->encoders[i].column, &features->encoders[i]);
    }
    list_column(&list, model->target.exposure_column, NULL);
    list_column(&list, model->target.sequence.time, NULL);
    list_column(&list, model->target.sequence.group, NULL);
    arena_free(&list.arena);
    return list.columns;
}

json_t *model_describe(const Model *model) {
    json_int_t total = 0;
    for (int i = 0; i < model->file->count; i++)
        total += shape_count(model->file->tensors[i].shape);
    if (!model->is_ours)
        return json_pack("{s:b, s:n, s:n, s:n, s:n, s:n, s:I, s:[]}", "can_predict", false, "type", "task", "target",
                         "classes", "dtype", "total_params", total, "columns");
    const Target *target = &model->target;
    if (target_is_embedding(target))
        return json_pack("{s:b, s:s, s:n, s:n, s:n, s:s, s:I, s:o, s:I}", "can_predict", true, "type", "pretrained",
                         "task", "target", "classes", "dtype", DTYPE_NAMES[model->members->design->dtype],
                         "total_params", total, "columns", describe_columns(model), "embedding_width",
                         (json_int_t)model->link.width);
    const Design *first = model->members->design;
    const json_t *decided = target->threshold.is_set ? json_array_get(target->classes, (size_t)target->positive) : NULL;
    return json_pack(
        "{s:b, s:s, s:s, s:o, s:o?, s:s, s:I, s:o, s:o*, s:o*, s:o*, s:o*, s:s*}", "can_predict", true, "type",
        model->member_count > 1 ? "ensemble" : first->family->variant.name, "task", TASK_NAMES[target->task], "target",
        target->columns.count == 1 ? json_string(*target->columns.items) : names_to_json(target->columns), "classes",
        json_deep_copy(target_outcomes(target)), "dtype", DTYPE_NAMES[first->dtype], "total_params", total, "columns",
        describe_columns(model), "sequence", target_sequence_json(target), "threshold",
        target->threshold.is_set ? json_real(target->threshold.value) : NULL, "positive_class", json_deep_copy(decided),
        "max_coverage", model->intervals ? json_real(intervals_max_coverage(model->intervals)) : NULL, "key",
        json_text_at(model->lookup, "key"));
}
