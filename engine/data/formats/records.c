#include "engine/data/formats/records.h"

#include "engine/data/formats/formats.h"

#include <stdio.h>

Records records_begin(Import *import, const char *unit) {
    return (Records){import, table_new(import, unit, false), json_object()};
}

static int find_column(Records *records, const char *name) {
    const json_t *known = json_object_get(records->columns, name);
    if (known) return (int)json_integer_value(known);
    int column = table_add_column(records->table, span_of(name));
    if (column >= 0) json_object_set_new_nocheck(records->columns, name, json_integer(column));
    return column;
}

/* An object is one cell only where training had a column of that very name. */
static bool is_nested(const Records *records, const char *name, const json_t *value) {
    return json_is_object(value) && !import_find_trained(records->import, span_of(name), 0);
}

static void put_members(Records *records, const json_t *object, const char *prefix);

void records_put_cell(Records *records, const char *name, const json_t *value) {
    if (is_nested(records, name, value)) {
        put_members(records, value, name);
        return;
    }
    int column = find_column(records, name);
    if (column >= 0) table_put_json(records->table, column, value);
}

static void put_members(Records *records, const json_t *object, const char *prefix) {
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        char name[DATA_MAX_NAME_BYTES + 2];
        if (prefix && snprintf(name, sizeof name, "%s.%s", prefix, key) > DATA_MAX_NAME_BYTES)
            import_refuse(records->import, "name_too_long", "a nested name is longer than %d bytes",
                          DATA_MAX_NAME_BYTES);
        if (error_is_set(records->import->error)) return;
        records_put_cell(records, prefix ? name : key, value);
    }
}

bool records_put(Records *records, const json_t *row, int64_t place) {
    if (!json_is_object(row))
        return import_refuse(records->import, "not_a_row",
                             "item %" PRId64 " is not a row: each must be a JSON object of column names and values",
                             place);
    table_begin_row(records->table, place);
    put_members(records, row, NULL);
    return table_end_row(records->table);
}

bool records_fill(Records *records, TableScan *scan, void *reader) {
    bool is_read = table_fill(records->table, scan, reader);
    table_free(records->table);
    json_decref(records->columns);
    return is_read;
}

typedef struct {
    Records records;
    const json_t *rows;
} Listed;

static void scan_listed(Table *table, void *reader) {
    (void)table;
    Listed *listed = reader;
    for (size_t i = 0; i < json_array_size(listed->rows); i++)
        if (!records_put(&listed->records, json_array_get(listed->rows, i), (int64_t)i + 1)) return;
}

bool json_rows_read(Import *import, const json_t *rows) {
    if (!json_is_array(rows)) return import_refuse(import, "not_a_row", "the rows must be a JSON array of objects");
    Listed listed = {records_begin(import, "row"), rows};
    import->format = "json";
    return records_fill(&listed.records, scan_listed, &listed);
}
