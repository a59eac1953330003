#include "engine/data/cells/tensor_cell.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/numeral.h"

void tensor_cell_begin(TensorCell *cell, const JsonToken *bracket) {
    buffer_clear(&cell->numbers);
    cell->numbers.limit = SIZE_HUGE;
    *cell = (TensorCell){.json = bracket->text,
                         .is_object = bracket->kind == TOKEN_OBJECT,
                         .is_tensor = true,
                         .numbers = cell->numbers,
                         .depth = bracket->depth};
}

static void add_number(TensorCell *cell, double number) {
    cell->is_tensor = cell->is_tensor && !isinf(number) && buffer_append(&cell->numbers, &number, sizeof number);
}

static void add_to_object(TensorCell *cell, const JsonToken *token) {
    if (token->kind == TOKEN_KEY)
        add_number(cell, numeral_parse_plain(token->text));
    else if (token->kind == TOKEN_NUMBER)
        add_number(cell, json_token_number(token));
    else if (token->kind != TOKEN_END)
        cell->is_tensor = false;
}

/* The first element's depth is the rank, and the first array to end on each axis gives that axis its size. */
static void add_to_array(TensorCell *cell, const JsonToken *token, int depth) {
    Shape *shape = &cell->shape;
    if (depth > SHAPE_MAX_RANK || (depth == SHAPE_MAX_RANK && token->kind == TOKEN_END)) {
        cell->is_tensor = false;
    } else if (token->kind == TOKEN_END) {
        if (shape->sizes[depth] == 0) shape->sizes[depth] = cell->counts[depth];
        cell->is_tensor &= cell->counts[depth] > 0 && cell->counts[depth] == shape->sizes[depth];
    } else if (token->kind == TOKEN_ARRAY) {
        cell->counts[depth - 1]++;
        if (depth < SHAPE_MAX_RANK) cell->counts[depth] = 0;
    } else {
        cell->counts[depth - 1]++;
        if (shape->rank == 0) shape->rank = depth;
        cell->is_tensor &= depth == shape->rank && (token->kind == TOKEN_NUMBER || token->kind == TOKEN_NULL);
        add_number(cell, token->kind == TOKEN_NUMBER ? json_token_number(token) : NAN);
    }
}

bool tensor_cell_add(TensorCell *cell, const JsonToken *token) {
    int depth = token->depth - cell->depth;
    if (cell->is_object)
        add_to_object(cell, token);
    else
        add_to_array(cell, token, depth);
    if (depth == 0) cell->json = span_between(cell->json.bytes, span_end(token->text));
    return depth == 0;
}

static bool parse_token(void *cell, const JsonToken *token) {
    if (token->depth > 0 || token->kind == TOKEN_END)
        tensor_cell_add(cell, token);
    else
        tensor_cell_begin(cell, token);
    return true;
}

bool tensor_cell_parse(TensorCell *cell, Span json) {
    if (json_peek(&json) != '[' && json_peek(&json) != '{') return false;
    return json_scan(&json, json.length, parse_token, cell, &(JsonFault){0}) && span_trim(json).length == 0;
}

static bool print_token(void *context, const JsonToken *token) {
    Buffer *text = context;
    if (token->depth > 0 && token->kind != TOKEN_END && !strchr("[{:", text->bytes[text->length - 1]))
        buffer_append(text, ",", 1);
    if (token->kind == TOKEN_STRING || token->kind == TOKEN_KEY)
        json_append_string(text, token->text.bytes, (size_t)token->text.length);
    else if (token->kind == TOKEN_NUMBER && !json_token_is_integer(token))
        buffer_append_text(text, text_from_double(json_token_number(token)).text);
    else
        buffer_append(text, token->text.bytes, (size_t)token->text.length);
    return buffer_append(text, ":", token->kind == TOKEN_KEY);
}

void tensor_cell_print(const TensorCell *cell, Buffer *text) {
    json_scan(&(Span){cell->json.bytes, cell->json.length}, cell->json.length, print_token, text, &(JsonFault){0});
}

enum { MOST_IDS_IN_LIST = 64 };

void shape_tally_add(ShapeTally *tally, Shape shape, bool are_whole) {
    if (tally->count++ == 0) tally->first = shape;
    tally->ragged += shape.rank < 0 || !shape_fits(shape, tally->first);
    tally->has_other_than_ids |= !are_whole || shape.rank != 1 || shape.sizes[0] > MOST_IDS_IN_LIST;
}

bool shape_tally_shows_labels(const ShapeTally *tally) {
    return !tally->has_other_than_ids && tally->ragged > 1 && 100 * tally->ragged >= tally->count;
}

bool tensor_cell_is_whole(const TensorCell *cell) {
    const double *elements = (const void *)cell->numbers.bytes;
    for (size_t i = 0; i < cell->numbers.length / sizeof *elements; i++)
        if (elements[i] != trunc(elements[i])) return false;
    return true;
}

static void begin_sparse_rows(ColumnBuilder *builder) {
    if (spool_length(&builder->parts[PART_STARTS]) > 0) return;
    spool_append(&builder->parts[PART_STARTS], &(int64_t){0}, sizeof(int64_t));
    range_add(&builder->range, 0);
}

void sparse_add_entry(ColumnBuilder *builder, int32_t index, double value) {
    if (value == 0) return;
    if (!isnan(value)) range_add(&builder->range, value);
    spool_append(&builder->parts[PART_INDICES], &index, sizeof index);
    spool_append(&builder->parts[PART_VALUES], &value, sizeof value);
}

void sparse_end_row(ColumnBuilder *builder) {
    begin_sparse_rows(builder);
    int64_t entries = spool_length(&builder->parts[PART_INDICES]) / (int64_t)sizeof(int32_t);
    spool_append(&builder->parts[PART_STARTS], &entries, sizeof entries);
}

static void write_element(ColumnBuilder *builder, int32_t index, double value) {
    if (builder->schema.is_sparse) {
        sparse_add_entry(builder, index, value);
        return;
    }
    if (!isnan(value)) range_add(&builder->range, value);
    spool_append(&builder->parts[PART_VALUES], &value, sizeof value);
}

static void write_elements(ColumnBuilder *builder, const TensorCell *cell) {
    const double *elements = (const void *)cell->numbers.bytes;
    bool has_gap = false;
    for (size_t i = 0; i < cell->numbers.length / sizeof *elements; i++) {
        write_element(builder, (int32_t)i, elements[i]);
        has_gap |= isnan(elements[i]);
    }
    builder->missing += has_gap;
}

typedef struct {
    double index, value;
} Entry;

static int compare_entries(const void *a, const void *b) {
    double first = ((const Entry *)a)->index, second = ((const Entry *)b)->index;
    return (first > second) - (first < second);
}

/* Sorts the cell's pairs in place. */
static bool write_entries(ColumnBuilder *builder, const TensorCell *cell) {
    Entry *entries = (void *)cell->numbers.bytes;
    size_t count = cell->numbers.length / sizeof *entries;
    double width = (double)shape_count(builder->schema.shape);
    for (size_t i = 0; i < count; i++)
        if (entries[i].index < 0 || entries[i].index >= width || entries[i].index != trunc(entries[i].index))
            return false;
    if (count > 1) qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t i = 0; i < count; i++) {
        if (i > 0 && entries[i].index == entries[i - 1].index) return false;
        sparse_add_entry(builder, (int32_t)entries[i].index, entries[i].value);
    }
    return true;
}

static void write_missing(ColumnBuilder *builder) {
    int64_t count = builder->schema.is_sparse ? 0 : shape_count(builder->schema.shape);
    if (!spool_store_has_room(builder->parts[PART_VALUES].store, count * (int64_t)sizeof(double))) return;
    for (int64_t i = 0; i < count; i++)
        write_element(builder, 0, NAN);
    builder->missing++;
}

bool tensor_cell_write(ColumnBuilder *builder, const TensorCell *cell) {
    if (!cell) {
        write_missing(builder);
    } else if (cell->is_object) {
        if (!cell->is_tensor || !builder->schema.is_sparse || !write_entries(builder, cell)) return false;
    } else {
        if (!cell->is_tensor || !shape_fits(cell->shape, builder->schema.shape)) return false;
        write_elements(builder, cell);
    }
    if (builder->schema.is_sparse) sparse_end_row(builder);
    return true;
}
