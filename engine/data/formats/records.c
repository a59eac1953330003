#include "engine/data/formats/records.h"

#include <stdio.h>

void records_init(Records *records, Import *import) {
    *records = (Records){.import = import, .table = table_new(import, "row", false)};
}

static Span cell_name(const Records *records) {
    return (Span){records->name, records->name_length};
}

static bool set_name(Records *records, int prefix_length, Span key) {
    if (prefix_length + key.length > DATA_MAX_NAME_BYTES)
        return import_refuse(records->import, "name_too_long", "a %s is longer than %d bytes: \"%s\"",
                             prefix_length > 0 ? "nested name" : "column name", DATA_MAX_NAME_BYTES,
                             span_excerpt(key).text);
    memcpy(records->name + prefix_length, key.bytes, (size_t)key.length);
    records->name_length = prefix_length + (int)key.length;
    return true;
}

static bool name_next_item(Records *records) {
    int position = records->item_count++;
    if (records->header && position < records->header->count)
        return set_name(records, 0, name_index_at(records->header, position));
    records->name_length = snprintf(records->name, sizeof records->name, "column_%d", position + 1);
    return true;
}

static int add_column(Records *records) {
    Arena *arena = &records->import->arena;
    int column = table_add_column(records->table, cell_name(records)), count = records->keys.count;
    if (column < 0) return -1;
    *ARENA_PUSH(arena, records->last_seen, count) = 0;
    name_index_add(&records->keys, arena, span_copy(cell_name(records), arena));
    return column;
}

/* The column of the cell that comes next, which may be a new one. -1 after an error. */
static int claim_column(Records *records) {
    int column = records->next_column++;
    if (column >= records->keys.count || !span_equals(name_index_at(&records->keys, column), cell_name(records))) {
        column = name_index_find(&records->keys, cell_name(records));
        if (column < 0 && (column = add_column(records)) < 0) return -1;
        records->next_column = column + 1;
    }
    if (records->last_seen[column] == records->row_serial) {
        import_refuse(records->import, "invalid_json", "row %" PRId64 " has the key \"%s\" twice", records->row_number,
                      span_excerpt(cell_name(records)).text);
        return -1;
    }
    records->last_seen[column] = records->row_serial;
    return column;
}

/* `token` is the cell or, for an array or an object, its last token. */
static bool put_cell(Records *records, const JsonToken *token) {
    int column = claim_column(records);
    if (column < 0) return false;
    if (token->kind == TOKEN_END)
        table_put_container(records->table, column, &records->container);
    else
        table_put_json(records->table, column, token);
    return !error_is_set(records->import->error);
}

/* An object is one cell only where training had a column of that very name. */
static bool open_container(Records *records, const JsonToken *token) {
    if (token->kind == TOKEN_OBJECT && !import_find_trained(records->import, cell_name(records), 0)) {
        records->name[records->name_length] = '.';
        records->prefix_lengths[token->depth + 1] = (short)(records->name_length + 1);
    } else {
        tensor_cell_begin(&records->container, token);
        records->is_in_container = true;
    }
    return true;
}

static bool open_row(Records *records, const JsonToken *token) {
    records->is_array_row = token->kind == TOKEN_ARRAY && records->takes_arrays;
    records->prefix_lengths[1] = 0;
    return token->kind == TOKEN_OBJECT || records->is_array_row ||
           import_refuse(records->import, "not_a_row",
                         "item %" PRId64 " is not a row: each must be a JSON object of column names and values",
                         records->row_number);
}

static bool put_token(void *context, const JsonToken *token) {
    Records *records = context;
    if (records->is_in_container) {
        records->is_in_container = !tensor_cell_add(&records->container, token);
        return records->is_in_container || put_cell(records, token);
    }
    if (token->kind == TOKEN_END) return true;
    if (token->kind == TOKEN_KEY) return set_name(records, records->prefix_lengths[token->depth], token->text);
    if (token->depth == 0 && records->is_whole_row) return open_row(records, token);
    if (token->depth == 1 && records->is_array_row && !name_next_item(records)) return false;
    if (token->kind == TOKEN_OBJECT || token->kind == TOKEN_ARRAY) return open_container(records, token);
    return put_cell(records, token);
}

void records_begin_row(Records *records, int64_t number) {
    table_begin_row(records->table, number);
    records->row_number = number;
    records->row_serial++;
    records->next_column = records->item_count = 0;
}

bool records_take_row(Records *records, Span *text, JsonFault *fault) {
    records->is_whole_row = true;
    if (!json_scan(text, DATA_MAX_ROW_BYTES, put_token, records, fault)) return false;
    return !records->is_array_row || !records->header || records->item_count == records->header->count ||
           import_refuse(records->import, "ragged_row", "row %" PRId64 " has %d cells where there are %d names",
                         records->row_number, records->item_count, records->header->count);
}

bool records_take_cell(Records *records, Span name, Span *text, JsonFault *fault) {
    *fault = (JsonFault){0};
    return set_name(records, 0, name) && json_scan(text, DATA_MAX_ROW_BYTES, put_token, records, fault);
}

bool records_fill(Records *records, TableScan *scan, void *reader) {
    bool is_read = table_fill(records->table, scan, reader);
    table_free(records->table);
    name_index_free(&records->keys);
    buffer_free(&records->container.numbers);
    return is_read;
}
