/* JSON files. Rows come as an array, one to a line, or as an array inside an object: {"data": [...]}. A row is an
 * object, or an array of cells. An object of columns, as pandas writes by default, is read too. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/value.h"
#include "engine/data/formats/encoding.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/json_text.h"
#include "engine/data/formats/records.h"

#include <stdio.h>

enum { SNIFFED_BYTES = 1 << 20, RELEASE_BYTES = 4 << 20 };

typedef struct {
    const char *name;
    Span value;
} Member;

typedef struct {
    Import *import;
    Blob *blob;
    Records records;
    Span rows; /* an array with its brackets, or else values one after another */
    bool is_array;
    json_t *names;   /* for rows that are arrays; may be NULL */
    bool has_header; /* the first row is those names */
    Member *members; /* of the file's one object */
    int member_count;
} Reader;

bool json_file_matches(Span text) {
    if (span_starts_with(text, SPAN("//"))) {
        const char *line_end = memchr(text.bytes, '\n', (size_t)text.length);
        if (line_end) text = span_between(line_end, span_end(text));
    }
    if (json_text_take(&text, '{')) return json_text_peek(&text) == '"' || json_text_peek(&text) == '}';
    if (json_text_peek(&text) != '[') return false;
    Span inside = span_after(text, 1);
    if (json_text_peek(&inside) == '{' || json_text_peek(&inside) == '[') return true;
    /* "[id],[name]" is a header. */
    json_auto_t *first = json_text_load(json_text_take_value(&text, SNIFFED_BYTES), NULL);
    return first && json_text_peek(&text) != ',';
}

static bool refuse(const Reader *reader, const char *place, int lines_further, const char *cause) {
    return import_refuse(reader->import, "invalid_json", "not valid JSON in line %" PRId64 ": %s",
                         blob_line_number(reader->blob, place) + lines_further, cause);
}

static json_t *load(const Reader *reader, Span value) {
    if (value.length > DATA_MAX_ROW_BYTES) {
        import_refuse_size(reader->import, "cell_too_long",
                           "the JSON value that starts in line %" PRId64 " is not closed within %" PRId64 " bytes",
                           blob_line_number(reader->blob, value.bytes), DATA_MAX_ROW_BYTES);
        return NULL;
    }
    json_error_t fault;
    json_t *loaded = json_text_load(value, &fault);
    if (!loaded) refuse(reader, value.bytes, (int)size_max(fault.line - 1, 0), fault.text);
    return loaded;
}

static json_t *take_loaded(const Reader *reader, Span *text) {
    return load(reader, json_text_take_value(text, DATA_MAX_ROW_BYTES));
}

/* After an item of an array or an object: passes its comma. False after an error. */
static bool pass_comma(const Reader *reader, Span *text, char closer) {
    if (json_text_take(text, ',') || json_text_peek(text) == closer) return true;
    return refuse(reader, text->bytes, 0,
                  text->length ? "a comma or a closing bracket is expected" : "it ends too soon, and may be cut short");
}

static bool put_cells(Reader *reader, const json_t *cells, int64_t place) {
    if (reader->names && json_array_size(cells) != json_array_size(reader->names))
        return import_refuse(reader->import, "ragged_row", "row %" PRId64 " has %zu cells where there are %zu names",
                             place, json_array_size(cells), json_array_size(reader->names));
    table_begin_row(reader->records.table, place);
    for (size_t i = 0; i < json_array_size(cells) && !error_is_set(reader->import->error); i++) {
        char made_up[32];
        snprintf(made_up, sizeof made_up, "column_%zu", i + 1);
        const char *name = json_string_value(json_array_get(reader->names, i));
        records_put_cell(&reader->records, name ? name : made_up, json_array_get(cells, i));
    }
    return table_end_row(reader->records.table);
}

static void scan_rows(Table *table, void *context) {
    (void)table;
    Reader *reader = context;
    Span text = reader->rows;
    if (reader->is_array) json_text_take(&text, '[');
    for (int64_t place = 1; reader->is_array ? !json_text_take(&text, ']') : span_trim(text).length > 0; place++) {
        json_auto_t *row = take_loaded(reader, &text);
        if (!row || (reader->is_array && !pass_comma(reader, &text, ']'))) return;
        if (!reader->is_array) json_text_take(&text, ',');
        if (place == 1 && reader->has_header) continue;
        if (!(json_is_array(row) ? put_cells(reader, row, place) : records_put(&reader->records, row, place))) return;
        import_advance(reader->import, reader->blob, text.bytes);
    }
    if (span_trim(text).length > 0) refuse(reader, span_trim(text).bytes, 0, "more follows the end of the array");
}

/* A column is an array, or an object whose keys are the rows' numbers. */
static json_t *take_cell(const Reader *reader, Span *column, char closer, Span *key) {
    if (json_text_peek(column) == closer) return NULL;
    *key = closer == '}' ? json_text_take_value(column, DATA_MAX_ROW_BYTES) : SPAN("");
    if (closer == '}' && !json_text_take(column, ':')) refuse(reader, column->bytes, 0, "a colon is expected");
    json_t *cell = take_loaded(reader, column);
    if (cell) pass_comma(reader, column, closer);
    return cell;
}

/* False at the end of the columns, and after an error. */
static bool put_row_of_columns(Reader *reader, Span *columns) {
    Span first_key = SPAN(""), key = SPAN("");
    bool has_row = false;
    for (int i = 0; i < reader->member_count && !error_is_set(reader->import->error); i++) {
        const Member *member = &reader->members[i];
        json_auto_t *cell = take_cell(reader, &columns[i], member->value.bytes[0] == '{' ? '}' : ']', &key);
        if (i == 0) has_row = cell != NULL;
        if (i == 0) first_key = key;
        if ((cell != NULL) != has_row || (cell && !span_equals(key, first_key)))
            return import_refuse(reader->import, "unequal_rows",
                                 "the columns \"%s\" and \"%s\" do not have the same rows", reader->members[0].name,
                                 member->name);
        if (cell) records_put_cell(&reader->records, member->name, cell);
    }
    return has_row && !error_is_set(reader->import->error);
}

static int64_t count_passed(const Reader *reader, const Span *columns) {
    int64_t bytes = 0;
    for (int i = 0; i < reader->member_count; i++)
        bytes += columns[i].bytes - reader->members[i].value.bytes;
    return bytes;
}

static void scan_columns(Table *table, void *context) {
    Reader *reader = context;
    Span *columns = memory_alloc((size_t)reader->member_count, sizeof *columns);
    for (int i = 0; i < reader->member_count; i++)
        columns[i] = span_after(reader->members[i].value, 1);
    int64_t place = 0, released = 0;
    do {
        int64_t passed = count_passed(reader, columns);
        if (passed - released >= RELEASE_BYTES) {
            blob_release_all(reader->blob);
            released = passed;
        }
        table_begin_row(table, ++place);
    } while (put_row_of_columns(reader, columns) && table_end_row(table));
    free(columns);
}

/* True if the text is one object and nothing more. Its faults are left for the scan of rows to name. */
static bool list_members(Reader *reader) {
    Span text = reader->rows;
    if (!json_text_take(&text, '{')) return false;
    while (!json_text_take(&text, '}')) {
        json_auto_t *key = json_text_load(json_text_take_value(&text, DATA_MAX_NAME_BYTES), NULL);
        if (!json_is_string(key) || !json_text_take(&text, ':') || reader->member_count > DATA_MAX_COLUMNS)
            return false;
        Span value = json_text_take_long_value(&text, reader->blob);
        if (value.length == 0 || (!json_text_take(&text, ',') && json_text_peek(&text) != '}')) return false;
        *ARENA_PUSH(&reader->import->arena, reader->members, reader->member_count) =
            (Member){arena_format(&reader->import->arena, "%s", json_string_value(key)), value};
    }
    return reader->member_count > 0 && span_trim(text).length == 0;
}

static char first_item(Span value) {
    return json_text_take(&value, '[') ? json_text_peek(&value) : '\0';
}

static const Member *find_member(const Reader *reader, const char *name) {
    for (int i = 0; i < reader->member_count; i++)
        if (strcmp(reader->members[i].name, name) == 0) return &reader->members[i];
    return NULL;
}

/* As a spreadsheet's API gives them: {"range": "A1:B2", "values": [[...]]}. */
static const Member *find_sheet_values(const Reader *reader) {
    const Member *values = find_member(reader, "values");
    if (!values || first_item(values->value) != '[' || import_find_trained(reader->import, SPAN("values"), 0))
        return NULL;
    for (const Member *member = reader->members; member < reader->members + reader->member_count; member++)
        if (member->value.bytes[0] != '[' && member->value.bytes[0] != '{') return values;
    return NULL;
}

static const Member *find_wrapped_rows(Reader *reader) {
    const Member *names = find_member(reader, "columns"), *data = find_member(reader, "data"), *found = NULL;
    /* The option may instead name this file in an archive. */
    const char *key = reader->import->options.member;
    const Member *chosen = key ? find_member(reader, key) : NULL;
    bool is_chosen = chosen && (first_item(chosen->value) == '{' || first_item(chosen->value) == '[');
    if (is_chosen) data = chosen;
    if (!data) data = find_member(reader, "rows");
    if (names && data && first_item(names->value) == '"' && first_item(data->value) == '[') {
        reader->names = load(reader, names->value);
        return data;
    }
    if (data && (is_chosen || first_item(data->value) == '{' || first_item(data->value) == ']')) return data;
    for (const Member *member = reader->members; member < reader->members + reader->member_count; member++) {
        if (first_item(member->value) != '{') continue;
        if (found)
            import_refuse(reader->import, "several_tables",
                          "both \"%s\" and \"%s\" hold rows; choose one with member=", found->name, member->name);
        found = member;
    }
    return found ? found : find_sheet_values(reader);
}

/* One row that holds only tensors looks the same, so a model's tensor column rules it out. */
static bool is_object_of_columns(const Reader *reader) {
    for (const Member *member = reader->members; member < reader->members + reader->member_count; member++) {
        Span value = member->value;
        bool is_numbered =
            json_text_take(&value, '{') && json_text_take(&value, '"') && byte_is_digit(json_text_peek(&value));
        if (!is_numbered && member->value.bytes[0] != '[') return false;
        Reading trained;
        if (!reading_from_json(import_find_trained(reader->import, span_of(member->name), 0), &trained)) continue;
        int depth = 0;
        for (value = member->value; json_text_take(&value, '[');)
            depth++;
        if (trained.type == COLUMN_TENSOR && depth <= trained.shape.rank) return false;
    }
    return true;
}

/* A number or a date is data, unless the model has a column of that name. */
static bool holds_data(const Reader *reader, const json_t *texts) {
    for (size_t i = 0; i < json_array_size(texts); i++) {
        Span text = span_of(json_string_value(json_array_get(texts, i)));
        Value value;
        value_from_text(&value, text, NULL);
        if ((value.kind == VALUE_NUMBER || value.kind == VALUE_DATE) && !import_find_trained(reader->import, text, i))
            return true;
    }
    return false;
}

/* Rows that are arrays may have a header, as a spreadsheet's API gives them: a first row of different texts. */
static void find_header(Reader *reader) {
    Span text = reader->rows;
    if (reader->is_array) json_text_take(&text, '[');
    if (reader->names || json_text_peek(&text) != '[') return;
    json_auto_t *first = take_loaded(reader, &text), *seen = json_object();
    for (size_t i = 0; i < json_array_size(first); i++)
        if (json_is_string(json_array_get(first, i)))
            json_object_set(seen, json_string_value(json_array_get(first, i)), json_null());
    reader->has_header =
        reader->import->options.header != HEADER_ABSENT && json_object_size(seen) == json_array_size(first);
    if (reader->has_header && reader->import->options.header == HEADER_UNKNOWN && holds_data(reader, first)) {
        reader->has_header = false;
        if (!reader->import->schema)
            import_warn(reader->import, "no_header",
                        "the first row looks like data, so the columns are named column_1, column_2, ...; if it is a "
                        "header, pass header=true");
    }
    if (reader->has_header) reader->names = json_incref(first);
}

/* An array that is followed by another is the first of the lines. */
static bool is_one_array(Span text) {
    if (json_text_peek(&text) != '[') return false;
    if (first_item(text) == '{') return true;
    if (json_text_take_value(&text, SNIFFED_BYTES).length > SNIFFED_BYTES) return true;
    return json_text_peek(&text) != '[' || text.bytes[-1] > ' ';
}

bool json_file_read(Import *import, Blob *blob, Span text) {
    Reader reader = {.import = import, .blob = blob, .rows = text, .is_array = is_one_array(text)};
    bool is_one_object = list_members(&reader);
    const Member *wrapped = is_one_object ? find_wrapped_rows(&reader) : NULL;
    if (wrapped) {
        reader.rows = wrapped->value;
        reader.is_array = true;
    }
    bool has_columns = is_one_object && !wrapped && is_object_of_columns(&reader);
    if (is_one_object && !wrapped && !has_columns && !import->schema)
        import_warn(import, "one_row",
                    "the file is one JSON object, which is read as one row; if it holds several, send them as an array "
                    "of objects, as pandas does with orient=\"records\"");
    find_header(&reader);
    import->format = reader.is_array || is_one_object ? "json" : "jsonl";
    reader.records = records_begin(import, "row");
    bool is_read = records_fill(&reader.records, has_columns ? scan_columns : scan_rows, &reader);
    json_decref(reader.names);
    return is_read;
}
