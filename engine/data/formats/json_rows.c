#include "engine/data/formats/json_rows.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/unicode.h"

#include <stdio.h>

void json_rows_init(JsonRows *rows, Import *import) {
    *rows = (JsonRows){.import = import, .frame = frame_builder_new(import, "row", false)};
}

static Span cell_name(const JsonRows *rows) {
    return (Span){rows->name, rows->name_length};
}

static bool set_name(JsonRows *rows, int prefix_length, Span key) {
    if (prefix_length + key.length > DATA_MAX_NAME_BYTES)
        return import_refuse(rows->import, "name_too_long", "a %s is longer than %d bytes: \"%s\"",
                             prefix_length > 0 ? "nested name" : "column name", DATA_MAX_NAME_BYTES,
                             span_excerpt(key).text);
    memcpy(rows->name + prefix_length, key.bytes, (size_t)key.length);
    rows->name_length = prefix_length + (int)key.length;
    return true;
}

static bool name_next_item(JsonRows *rows) {
    int position = rows->item_count++;
    if (rows->header && position < rows->header->count) return set_name(rows, 0, name_index_at(rows->header, position));
    rows->name_length = snprintf(rows->name, sizeof rows->name, "column_%d", position + 1);
    return true;
}

static int add_column(JsonRows *rows, Span name, bool is_loose) {
    Arena *arena = &rows->import->arena;
    int column = frame_add_column(rows->frame, name), count = rows->keys.count;
    if (column < 0) return -1;
    ARENA_PUSH(arena, rows->columns, count)->is_loose = is_loose;
    name_index_add(&rows->keys, arena, span_copy(name, arena));
    return column;
}

int json_rows_find_column(const JsonRows *rows, Span name, int likeliest) {
    bool is_likeliest = likeliest < rows->keys.count && span_equals(name_index_at(&rows->keys, likeliest), name);
    return is_likeliest ? likeliest : name_index_find(&rows->keys, name);
}

/* -1 if the name is new. */
static int find_column(JsonRows *rows, Span name) {
    int column = json_rows_find_column(rows, name, rows->next_column);
    rows->next_column = (column < 0 ? rows->keys.count : column) + 1;
    return column;
}

/* The name of the model's column that the next cell's key matches, if it does so only loosely; else NULL. */
static const char *loose_match(const JsonRows *rows) {
    if (!rows->import->training_schema || !rows->is_whole_row || rows->is_array_row) return NULL;
    Buffer scratch = {.limit = SIZE_HUGE};
    Span key = unicode_normalise(cell_name(rows), &scratch);
    const char *name = json_text_at(import_find_trained(rows->import, key, (size_t)rows->keys.count), "name");
    buffer_free(&scratch);
    return name && !span_equals(span_of(name), cell_name(rows)) ? name : NULL;
}

/* The model's column, unless the row had its exact key too; the cell then stays under its own key. */
static int column_for_loose_key(JsonRows *rows, const char *trained, int own) {
    int column = name_index_find(&rows->keys, span_of(trained));
    if (column < 0) return add_column(rows, span_of(trained), false);
    if (rows->columns[column].last_seen != rows->row_serial - 1) return column;
    return own >= 0 ? own : add_column(rows, cell_name(rows), true);
}

/* The column of the cell that comes next, which may be a new one. -1 if it is for the other scan, or after an error. */
static int claim_column(JsonRows *rows) {
    int column = find_column(rows, cell_name(rows));
    const char *trained = column < 0 || rows->columns[column].is_loose ? loose_match(rows) : NULL;
    rows->has_loose_keys |= trained != NULL;
    if ((trained != NULL) != rows->takes_loose_keys) return -1;
    if (trained)
        column = column_for_loose_key(rows, trained, column);
    else if (column < 0)
        column = add_column(rows, cell_name(rows), false);
    if (column < 0) return -1;
    if (rows->columns[column].last_seen == rows->row_serial) {
        import_refuse(rows->import, "invalid_json", "row %" PRId64 " has the key \"%s\" twice%s", rows->row_number,
                      span_excerpt(name_index_at(&rows->keys, column)).text,
                      trained ? ", if case, spaces and underscores are ignored" : "");
        return -1;
    }
    rows->columns[column].last_seen = rows->row_serial;
    return column;
}

/* `token` is the cell or, for an array or an object, its last token. */
static bool put_cell(JsonRows *rows, const JsonToken *token) {
    int column = claim_column(rows);
    if (column < 0) return !error_is_set(rows->import->error);
    if (token->kind == TOKEN_END)
        frame_put_container(rows->frame, column, &rows->container);
    else
        frame_put_json(rows->frame, column, token);
    return !error_is_set(rows->import->error);
}

/* An object is one cell only where training had a column of that very name. */
static bool open_container(JsonRows *rows, const JsonToken *token) {
    if (token->kind == TOKEN_OBJECT && !import_find_trained(rows->import, cell_name(rows), 0)) {
        rows->name[rows->name_length] = '.';
        rows->prefix_lengths[token->depth + 1] = (short)(rows->name_length + 1);
    } else {
        tensor_cell_begin(&rows->container, token);
        rows->is_in_container = true;
    }
    return true;
}

static bool open_row(JsonRows *rows, const JsonToken *token) {
    rows->is_array_row = token->kind == TOKEN_ARRAY && rows->takes_arrays;
    rows->prefix_lengths[1] = 0;
    return token->kind == TOKEN_OBJECT || rows->is_array_row ||
           import_refuse(rows->import, "not_a_row",
                         "item %" PRId64 " is not a row: each must be a JSON object of column names and values",
                         rows->row_number);
}

static bool put_token(void *context, const JsonToken *token) {
    JsonRows *rows = context;
    if (rows->is_in_container) {
        rows->is_in_container = !tensor_cell_add(&rows->container, token);
        return rows->is_in_container || put_cell(rows, token);
    }
    if (token->kind == TOKEN_END) return true;
    if (token->kind == TOKEN_KEY) return set_name(rows, rows->prefix_lengths[token->depth], token->text);
    if (token->depth == 0 && rows->is_whole_row) return open_row(rows, token);
    if (token->depth == 1 && rows->is_array_row && !name_next_item(rows)) return false;
    if (token->kind == TOKEN_OBJECT || token->kind == TOKEN_ARRAY) return open_container(rows, token);
    return put_cell(rows, token);
}

void json_rows_begin_row(JsonRows *rows, int64_t number) {
    frame_begin_row(rows->frame, number);
    rows->row_number = number;
    rows->row_serial++;
    rows->next_column = rows->item_count = 0;
    rows->has_loose_keys = rows->takes_loose_keys = false;
}

bool json_rows_take_row(JsonRows *rows, Span *text, JsonFault *fault) {
    rows->is_whole_row = true;
    Span again = *text;
    if (!json_scan(text, DATA_MAX_ROW_BYTES, put_token, rows, fault)) return false;
    if (rows->has_loose_keys) {
        rows->takes_loose_keys = true;
        rows->row_serial++;
        return json_scan(&again, DATA_MAX_ROW_BYTES, put_token, rows, fault);
    }
    return !rows->is_array_row || !rows->header || rows->item_count == rows->header->count ||
           import_refuse(rows->import, "ragged_row", "row %" PRId64 " has %d cells where there are %d names",
                         rows->row_number, rows->item_count, rows->header->count);
}

bool json_rows_take_cell(JsonRows *rows, Span name, Span *text, JsonFault *fault) {
    *fault = (JsonFault){0};
    return set_name(rows, 0, name) && json_scan(text, DATA_MAX_ROW_BYTES, put_token, rows, fault);
}

bool json_rows_fill(JsonRows *rows, RowScan *scan, void *reader) {
    bool is_read = frame_fill(rows->frame, scan, reader);
    frame_builder_free(rows->frame);
    buffer_free(&rows->container.numbers);
    return is_read;
}
