#include "engine/prepare/label_sets.h"

#include "engine/base/memory.h"
#include "engine/prepare/encoders/words.h"
#include "engine/prepare/label_list.h"

static json_t *items_of_tensor(const Column *column, int64_t row) {
    int64_t width = shape_count(column->shape);
    json_auto_t *items = json_array();
    for (int64_t i = 0; i < width; i++) {
        double value = element_get(column->element, column->elements, row * width + i);
        if (value != trunc(value) || fabs(value) > INT32_MAX) return NULL;
        json_array_append_new(items, json_integer((json_int_t)value));
    }
    return json_incref(items);
}

json_t *label_set_of_cell(const LabelForm *form, const Column *column, int64_t row) {
    if (column->elements) return items_of_tensor(column, row);
    if (!column->codes || label_set_is_missing(form, column, row)) return NULL;
    const char *text = column_text_at(column, row);
    json_t *items = !form->separator || *text == '[' ? label_list_in_brackets(text) : NULL;
    return !items && form->separator ? label_list_between(text, form->separator) : items;
}

static bool is_missing(const LabelForm *form, const Column *column, int64_t row) {
    if (!column->elements) return label_set_is_missing(form, column, row);
    return isnan(element_get(column->element, column->elements, row * shape_count(column->shape)));
}

/* Each of these two is false if the list has what the model does not know. */
static bool set_listed(const json_t *items, const LabelIndex *names, double *label) {
    NumberText room;
    for (size_t i = 0; i < json_array_size(items); i++) {
        int64_t index = label_index_find(names, class_text(json_array_get(items, i), &room));
        if (index < 0) return false;
        label[index] = 1;
    }
    return true;
}

static bool set_flagged(const json_t *items, int64_t width, double *label) {
    for (size_t i = 0; i < json_array_size(items) && (int64_t)i < width; i++) {
        const json_t *item = json_array_get(items, i);
        if (!label_is_flag(item)) return false;
        label[i] = json_is_true(item) || json_number_value(item) == 1;
    }
    return (int64_t)json_array_size(items) == width;
}

static bool read_lists(Labels *labels, const Target *target, const Dataset *dataset, const Column *column,
                       Error *error) {
    const LabelForm *form = &target->label_form;
    SCOPED_ARENA arena = {0};
    LabelIndex names = label_index_of(classes_index(target->label_names, &arena), target->match, &arena);
    for (int64_t row = 0; row < dataset->rows; row++) {
        double *label = labels->values + row * target->width;
        json_auto_t *items = label_set_of_cell(form, column, row);
        if (!items && !is_missing(form, column, row))
            return error_set(error, ERROR_INVALID, "not_a_list",
                             "in row %lld, the target \"%.100s\" is no list of labels, such as [\"a\", \"b\"]",
                             (long long)row + 1, column->name);
        if (items && (form->has_flags ? set_flagged(items, target->width, label) : set_listed(items, &names, label)))
            continue;
        label[0] = NAN;
        labels->missing += !items;
        labels->unknown += items != NULL;
    }
    return true;
}

/* A row that lacks one of the columns lacks them all. */
static void read_pair(Labels *labels, const Target *target, const Dataset *dataset, const Column *column,
                      int64_t index) {
    const json_t *pair = json_array_get(target->label_form.pairs, (size_t)index);
    bool is_ticked = json_is_null(json_array_get(pair, 0));
    SCOPED_ARENA arena = {0};
    NameMap places = {0};
    NumberText room;
    for (size_t place = is_ticked; place < 2; place++)
        name_map_add(&places, &arena, class_text(json_array_get(pair, place), &room), (int64_t)place);
    LabelIndex values = label_index_of(places, target->match, &arena);
    for (int64_t row = 0; row < dataset->rows; row++) {
        double *label = labels->values + row * target->width;
        json_auto_t *value = dataset_label_json(dataset, column, row);
        if (isnan(label[0]) || (is_ticked && json_is_null(value))) continue;
        label[index] = json_is_null(value) ? -1 : (double)label_index_find(&values, class_text(value, &room));
        if (label[index] >= 0) continue;
        label[0] = NAN;
        labels->missing += json_is_null(value);
        labels->unknown += !json_is_null(value);
    }
}

bool label_sets_read(Labels *labels, const Target *target, const Dataset *dataset, Error *error) {
    for (int64_t index = 0; index < target->columns.count; index++) {
        const Column *column = labels_find_column(target, dataset, index, error);
        if (!column) return false;
        if (!target->label_form.pairs) return read_lists(labels, target, dataset, column, error);
        read_pair(labels, target, dataset, column, index);
    }
    return true;
}
