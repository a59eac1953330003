/* A category as one sparse input for each level. A missing, rare or unseen level sets none. */
#include "engine/features/encoder.h"

#include "engine/base/memory.h"

#include <math.h>

static const Field FIELDS[] = {
    {"min_count", FIELD_INTEGER, "1", "A level gets an input if so many training rows have it.", BETWEEN(1, 1e9)},
    {0},
};

static bool suits(const Column *column) {
    return column->type == COLUMN_CATEGORY || column->type == COLUMN_TEXT || column->type == COLUMN_NUMBER;
}

static void add_count(json_t *counts, const char *level, json_int_t count) {
    json_object_set_new(counts, level, json_integer(json_integer_at(counts, level) + count));
}

static json_t *count_levels(const Column *column, RowSet rows) {
    json_t *counts = json_object();
    json_int_t *by_code = memory_alloc((size_t)column->texts.count, sizeof *by_code);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        if (column->type != COLUMN_NUMBER && column->codes[row] >= 0) by_code[column->codes[row]]++;
        if (column->type == COLUMN_NUMBER && !isnan(column->numbers[row]))
            add_count(counts, text_from_double(column->numbers[row]).text, 1);
    }
    for (int64_t code = 0; code < column->texts.count; code++)
        if (by_code[code]) add_count(counts, text_list_at(&column->texts, code), by_code[code]);
    free(by_code);
    return counts;
}

static int compare_texts(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* Sorted, so that the inputs do not depend on the order of the rows. */
static void fit(const Fitting *fitting, json_t *record) {
    json_auto_t *counts = count_levels(fitting->column, fitting->rows);
    const char **kept = memory_alloc(json_object_size(counts), sizeof *kept), *level;
    size_t kept_count = 0;
    json_t *count, *levels = json_array();
    json_object_foreach (counts, level, count)
        if (json_integer_value(count) >= json_integer_at(record, "min_count")) kept[kept_count++] = level;
    qsort(kept, kept_count, sizeof *kept, compare_texts);
    for (size_t i = 0; i < kept_count; i++)
        json_array_append_new(levels, json_string(kept[i]));
    json_object_set_new(record, "levels", levels);
    free(kept);
}

static bool open_record(Encoder *encoder, Arena *arena) {
    (void)arena;
    const json_t *levels = json_object_get(encoder->record, "levels");
    encoder->sparse_width = (int64_t)json_array_size(levels);
    encoder->index_by_text = json_object();
    for (int64_t i = 0; i < encoder->sparse_width; i++)
        json_object_set_new(encoder->index_by_text, json_string_value(json_array_get(levels, (size_t)i)),
                            json_integer(i));
    return json_is_array(levels) && json_object_size(encoder->index_by_text) == json_array_size(levels);
}

static int32_t index_of(const Encoder *encoder, const char *level) {
    const json_t *index = json_object_get(encoder->index_by_text, level);
    return index ? (int32_t)json_integer_value(index) : -1;
}

static bool bind(Binding *binding, Arena *arena, json_t *warnings, Error *error) {
    (void)error;
    const TextList *texts = &binding->column->texts;
    int32_t *index_by_code = arena_alloc(arena, (size_t)texts->count, sizeof *index_by_code);
    const char *example = NULL;
    int64_t unseen = 0;
    for (int64_t code = 0; code < texts->count; code++) {
        index_by_code[code] = index_of(binding->encoder, text_list_at(texts, code));
        if (index_by_code[code] < 0 && unseen++ == 0) example = text_list_at(texts, code);
    }
    binding->index_by_code = index_by_code;
    if (unseen)
        warning_add(
            warnings, "unseen_category",
            "\"%.100s\" has %lld value(s) that the model has not learnt, such as \"%.100s\"; they count as missing",
            binding->encoder->column, (long long)unseen, example);
    return true;
}

static void write_sparse(const Binding *binding, int64_t row, SparseWriter *writer) {
    const Column *column = binding->column;
    if (!column) return;
    int32_t index = column->type == COLUMN_NUMBER
                        ? index_of(binding->encoder, text_from_double(column->numbers[row]).text)
                    : column->codes[row] >= 0 ? binding->index_by_code[column->codes[row]]
                                              : -1;
    if (index >= 0) sparse_write(writer, index, 1);
}

static json_t *name_input(const Encoder *encoder, int64_t index) {
    return json_incref(json_array_get(json_object_get(encoder->record, "levels"), (size_t)index));
}

const Encoding ONE_HOT_ENCODING = {
    {"one_hot", FIELDS, "A sparse input for each level. A missing, rare or unseen level sets none."},
    .suits = suits,
    .fit = fit,
    .open = open_record,
    .bind = bind,
    .write_sparse = write_sparse,
    .name_input = name_input,
};
