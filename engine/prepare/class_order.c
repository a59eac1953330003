/* A loaded last layer has an output for each class, so the job's classes must stand in the order that it learnt. */
#include "engine/prepare/preparer.h"

static int compare_labels(const void *left, const void *right) {
    NumberText rooms[2];
    return strcmp(class_text(*(json_t *const *)left, &rooms[0]), class_text(*(json_t *const *)right, &rooms[1]));
}

/* As torchvision's ImageFolder and Keras sort the names of folders: 1, 10, 11, 2. */
static json_t *sorted_as_texts(const json_t *classes, Arena *arena) {
    size_t count = json_array_size(classes);
    json_t **labels = arena_alloc(arena, count, sizeof(json_t *)), *sorted = arena_keep_json(arena, json_array());
    for (size_t i = 0; i < count; i++)
        labels[i] = json_array_get(classes, i);
    qsort(labels, count, sizeof(json_t *), compare_labels);
    for (size_t i = 0; i < count; i++)
        json_array_append(sorted, labels[i]);
    return sorted;
}

/* The classes in the listed order, or as they are if the list has others. */
static json_t *sorted_as_listed(json_t *classes, const json_t *listed, Arena *arena) {
    NameMap places = classes_index(classes, arena);
    json_t *sorted = arena_keep_json(arena, json_array());
    NumberText room;
    for (size_t i = 0; i < json_array_size(listed); i++) {
        int64_t place = name_map_find(&places, class_text(json_array_get(listed, i), &room));
        if (place < 0) return classes;
        json_array_append(sorted, json_array_get(classes, (size_t)place));
    }
    bool has_each_once =
        json_array_size(sorted) == (size_t)places.count && classes_index(sorted, arena).count == places.count;
    return has_each_once ? sorted : classes;
}

/* Labels that are numbers, as in an array beside the pictures, are the outputs' own places. */
static bool names_folders(const Dataset *dataset, const Column *target) {
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        if (column->elements && column->element == ELEMENT_UINT8) return target->type == COLUMN_CATEGORY;
    return false;
}

json_t *prepare_order_classes(const Preparer *preparer, const Column *column, json_t *classes) {
    const LoadedClasses *loaded = preparer->request->loaded_classes;
    if (!loaded) return classes;
    if (loaded->listed) return sorted_as_listed(classes, loaded->listed, preparer->arena);
    bool is_from_folders = loaded->is_from_elsewhere && names_folders(preparer->examples->dataset, column);
    return is_from_folders ? sorted_as_texts(classes, preparer->arena) : classes;
}

int64_t prepare_loaded_positive_class(const Preparer *preparer) {
    const LoadedClasses *loaded = preparer->request->loaded_classes;
    if (!loaded || preparer->request->model.output_width != 1) return -1;
    if (loaded->listed) return json_equal(loaded->listed, preparer->prepared->target.classes) ? loaded->positive : -1;
    return preparer->spec->init->skip.count == 0 ? 1 : -1;
}
