/* JSON files. Rows come as an array, one to a line, or as an array inside an object: {"data": [...]}. A row is an
 * object, or an array of cells. An object of columns, as pandas writes by default, is read too. */
#include "engine/base/memory.h"
#include "engine/data/cells/parsed_cell.h"
#include "engine/data/formats/encoding.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/json_runs.h"

enum { SNIFFED_BYTES = 1 << 20, RELEASE_BYTES = 4 << 20 };

typedef struct {
    Span name, value;
} Member;

typedef struct {
    Import *import;
    Blob *blob;
    JsonRows json_rows;
    Span rows; /* an array with its brackets, or else values one after another */
    bool is_array;
    NameIndex header; /* the names for rows that are arrays; may be empty */
    bool has_header;  /* the first row is those names */
    Member *members;  /* of the file's one object */
    int member_count;
} Reader;

bool json_file_matches(Span text) {
    if (span_starts_with(text, SPAN("//"))) {
        const char *line_end = memchr(text.bytes, '\n', (size_t)text.length);
        if (line_end) text = span_between(line_end, span_end(text));
    }
    if (json_take(&text, '{')) return json_peek(&text) == '"' || json_peek(&text) == '}';
    if (json_peek(&text) != '[') return false;
    Span inside = span_after(text, 1);
    if (json_peek(&inside) == '{' || json_peek(&inside) == '[') return true;
    /* "[id],[name]" is a header. */
    return json_scan(&text, SNIFFED_BYTES, NULL, NULL, &(JsonFault){0}) && json_peek(&text) != ',';
}

static bool refuse(const Reader *reader, const char *place, const char *cause) {
    return import_refuse(reader->import, "invalid_json", "not valid JSON in line %" PRId64 ": %s",
                         blob_line_number(reader->blob, place), cause);
}

/* For a scan that stopped at `rest`. With no fault, its visitor has set the error. */
static bool refuse_fault(const Reader *reader, Span rest, JsonFault fault) {
    if (error_is_set(reader->import->error)) return false;
    if (rest.length == 0) return refuse(reader, rest.bytes, fault.cause);
    if (!fault.is_too_long)
        return refuse(
            reader, rest.bytes,
            arena_format(&reader->import->arena, "%s It goes on with: %s", fault.cause, span_excerpt(rest).text));
    return import_refuse_size(reader->import, "cell_too_long",
                              "the JSON value that starts in line %" PRId64 " is not closed within %" PRId64 " bytes",
                              blob_line_number(reader->blob, rest.bytes - DATA_MAX_ROW_BYTES), DATA_MAX_ROW_BYTES);
}

/* Moves past the next value, and gives its text. */
static bool take_value(const Reader *reader, Span *text, Span *value) {
    JsonFault fault;
    json_peek(text);
    *value = *text;
    if (!json_scan(text, DATA_MAX_ROW_BYTES, NULL, NULL, &fault)) return refuse_fault(reader, *text, fault);
    value->length -= text->length;
    return true;
}

static bool take_key(const Reader *reader, Span *text, Span *key) {
    return take_value(reader, text, key) &&
           (json_take(text, ':') || refuse(reader, text->bytes, "a colon is expected"));
}

/* After an item of an array or an object: moves past its comma. */
static bool take_comma(const Reader *reader, Span *text, char closer) {
    if (json_take(text, ',') || json_peek(text) == closer) return true;
    return refuse(reader, text->bytes,
                  text->length ? "a comma or a closing bracket is expected" : "it ends too soon, and may be cut short");
}

static bool take_row(Reader *reader, Span *text, int64_t number) {
    if (number == 1 && reader->has_header) return take_value(reader, text, &(Span){0});
    JsonFault fault;
    json_rows_begin_row(&reader->json_rows, number);
    if (!json_rows_take_row(&reader->json_rows, text, &fault)) return refuse_fault(reader, *text, fault);
    return frame_end_row(reader->json_rows.frame);
}

static void take_rows(Reader *reader, JsonRuns *runs) {
    Span text = reader->rows;
    if (reader->is_array) json_take(&text, '[');
    for (int64_t number = 1;; number++) {
        if (number > 1 && !reader->has_header && !json_runs_take(runs, &text, &number)) return;
        if (reader->is_array ? json_take(&text, ']') : span_trim(text).length == 0) break;
        if (!take_row(reader, &text, number) || (reader->is_array && !take_comma(reader, &text, ']'))) return;
        if (!reader->is_array) json_take(&text, ',');
        import_advance(reader->import, reader->blob, text.bytes);
    }
    if (span_trim(text).length > 0) refuse(reader, span_trim(text).bytes, "more follows the end of the array");
}

static void scan_rows(FrameBuilder *frame, void *context) {
    (void)frame;
    Reader *reader = context;
    JsonRuns runs = {reader->blob, {&reader->json_rows, reader->is_array}};
    take_rows(reader, &runs);
    json_batch_free(&runs.batch);
}

static char closer_of(Span container) {
    return container.bytes[0] == '{' ? '}' : ']';
}

/* A column is an array, or an object whose keys are the rows' numbers. `rests` holds what is left of each.
 * False at the end of the columns, and after an error. */
static bool take_row_of_columns(Reader *reader, Span *rests) {
    const Member *members = reader->members;
    Span first_key = SPAN("");
    bool has_row = json_peek(&rests[0]) != closer_of(members[0].value);
    for (int i = 0; i < reader->member_count; i++) {
        char closer = closer_of(members[i].value);
        bool has_cell = json_peek(&rests[i]) != closer;
        Span key = SPAN("");
        if (has_cell && closer == '}' && !take_key(reader, &rests[i], &key)) return false;
        if (i == 0) first_key = key;
        if (has_cell != has_row || !span_equals(key, first_key))
            return import_refuse(reader->import, "unequal_rows",
                                 "the columns \"%s\" and \"%s\" do not have the same rows", members[0].name.bytes,
                                 members[i].name.bytes);
        JsonFault fault;
        if (has_cell && !json_rows_take_cell(&reader->json_rows, members[i].name, &rests[i], &fault))
            return refuse_fault(reader, rests[i], fault);
        json_take(&rests[i], ',');
    }
    return has_row;
}

static int64_t count_passed(const Reader *reader, const Span *columns) {
    int64_t bytes = 0;
    for (int i = 0; i < reader->member_count; i++)
        bytes += columns[i].bytes - reader->members[i].value.bytes;
    return bytes;
}

static void scan_columns(FrameBuilder *frame, void *context) {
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
        json_rows_begin_row(&reader->json_rows, ++place);
    } while (take_row_of_columns(reader, columns) && frame_end_row(frame));
    free(columns);
}

/* A member's value may be most of the file, so it is checked item by item. */
static bool skip_long_value(const Reader *reader, Span *text) {
    Span item;
    if (json_peek(text) != '[' && json_peek(text) != '{') return take_value(reader, text, &item);
    char closer = closer_of(*text);
    for (*text = span_after(*text, 1); !json_take(text, closer); blob_release(reader->blob, text->bytes))
        if ((closer == '}' && !take_key(reader, text, &item)) || !take_value(reader, text, &item) ||
            !take_comma(reader, text, closer))
            return false;
    return true;
}

typedef struct {
    Arena *arena;
    Span text;
} StringCopy;

static bool copy_string(void *context, const JsonToken *token) {
    StringCopy *copy = context;
    if (token->kind == TOKEN_STRING) copy->text = span_copy(token->text, copy->arena);
    return token->kind == TOKEN_STRING;
}

/* False unless a string comes next. It is at most as long as a column's name, were every byte of that an escape. */
static bool take_name(const Reader *reader, Span *text, Span *name) {
    StringCopy copy = {&reader->import->arena};
    bool is_string =
        json_scan(text, SPAN("\\u0000").length * (DATA_MAX_NAME_BYTES + 1), copy_string, &copy, &(JsonFault){0});
    *name = copy.text;
    return is_string;
}

/* True if the text is one object and nothing more. */
static bool list_members(Reader *reader) {
    Span text = reader->rows, name;
    if (!json_take(&text, '{')) return false;
    while (!json_take(&text, '}')) {
        if (!take_name(reader, &text, &name) || !json_take(&text, ':') || reader->member_count > DATA_MAX_COLUMNS)
            return false;
        json_peek(&text);
        const char *start = text.bytes;
        if (!skip_long_value(reader, &text)) return false;
        *ARENA_PUSH(&reader->import->arena, reader->members, reader->member_count) =
            (Member){name, span_between(start, text.bytes)};
        if (!take_comma(reader, &text, '}')) return false;
    }
    return reader->member_count > 0 && span_trim(text).length == 0;
}

/* Fills the header from the array that `text` starts with. Returns whether its items are all strings, and differ.
 * An item of another type is named by its position. */
static bool read_header(Reader *reader, Span text) {
    Arena *arena = &reader->import->arena;
    bool are_names = json_take(&text, '[');
    while (!json_take(&text, ']') && reader->header.count <= DATA_MAX_COLUMNS) {
        Span item, name;
        if (!take_value(reader, &text, &item) || !take_comma(reader, &text, ']')) return false;
        bool is_string = take_name(reader, &item, &name);
        if (!is_string) name = span_of(arena_format(arena, "column_%d", reader->header.count + 1));
        are_names &= is_string && name_index_find(&reader->header, name) < 0;
        name_index_add(&reader->header, arena, name);
    }
    return are_names && reader->header.count <= DATA_MAX_COLUMNS;
}

static char first_item(Span value) {
    return json_take(&value, '[') ? json_peek(&value) : '\0';
}

static const Member *find_member(const Reader *reader, const char *name) {
    for (int i = 0; i < reader->member_count; i++)
        if (span_equals(reader->members[i].name, span_of(name))) return &reader->members[i];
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
        read_header(reader, names->value);
        return data;
    }
    if (data && (is_chosen || first_item(data->value) == '{' || first_item(data->value) == ']')) return data;
    for (const Member *member = reader->members; member < reader->members + reader->member_count; member++) {
        if (first_item(member->value) != '{') continue;
        if (found)
            import_refuse(reader->import, "several_tables",
                          "both \"%s\" and \"%s\" hold rows; choose one with member=", found->name.bytes,
                          member->name.bytes);
        found = member;
    }
    return found ? found : find_sheet_values(reader);
}

/* One row that holds only tensors looks the same, so a model's tensor column rules it out. */
static bool is_object_of_columns(const Reader *reader) {
    for (const Member *member = reader->members; member < reader->members + reader->member_count; member++) {
        Span value = member->value;
        bool is_numbered = json_take(&value, '{') && json_take(&value, '"') && byte_is_digit(json_peek(&value));
        if (!is_numbered && member->value.bytes[0] != '[') return false;
        ColumnSchema trained;
        if (!column_schema_from_json(import_find_trained(reader->import, member->name, 0), &trained)) continue;
        int depth = 0;
        for (value = member->value; json_take(&value, '[');)
            depth++;
        if (trained.type == COLUMN_TENSOR && depth <= trained.shape.rank) return false;
    }
    return true;
}

/* A number or a date is data, unless the model has a column of that name. */
static bool header_holds_data(const Reader *reader) {
    for (int i = 0; i < reader->header.count; i++) {
        Span text = name_index_at(&reader->header, i);
        ParsedCell value;
        cell_from_text(&value, text, NULL);
        if ((value.kind == CELL_NUMBER || (value.kind == CELL_DATE && !value.date.short_month)) &&
            !import_find_trained(reader->import, text, (size_t)i))
            return true;
    }
    return false;
}

/* Rows that are arrays may have a header, as a spreadsheet's API gives them: a first row of different texts. */
static void find_header(Reader *reader) {
    Span text = reader->rows;
    if (reader->is_array) json_take(&text, '[');
    if (reader->header.count > 0 || json_peek(&text) != '[' || reader->import->options.header == HEADER_ABSENT) return;
    reader->has_header = read_header(reader, text);
    if (reader->has_header && reader->import->options.header == HEADER_UNKNOWN && header_holds_data(reader)) {
        reader->has_header = false;
        if (!reader->import->training_schema)
            import_warn(reader->import, "no_header",
                        "the first row looks like data, so the columns are named column_1, column_2, ...; if it is a "
                        "header, pass header=true");
    }
    if (!reader->has_header) reader->header = (NameIndex){0};
}

/* An array that is followed by another is the first of the lines. */
static bool is_one_array(Span text) {
    if (json_peek(&text) != '[') return false;
    if (first_item(text) == '{') return true;
    if (!json_scan(&text, SNIFFED_BYTES, NULL, NULL, &(JsonFault){0})) return true;
    return json_peek(&text) != '[' || text.bytes[-1] > ' ';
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
    if (is_one_object && !wrapped && !has_columns && !import->training_schema)
        import_warn(import, "one_row",
                    "the file is one JSON object, which is read as one row; if it holds several, send them as an array "
                    "of objects, as pandas does with orient=\"records\"");
    find_header(&reader);
    import->format = reader.is_array || is_one_object ? "json" : "jsonl";
    json_rows_init(&reader.json_rows, import);
    reader.json_rows.takes_arrays = true;
    reader.json_rows.header = reader.header.count > 0 ? &reader.header : NULL;
    bool is_read = json_rows_fill(&reader.json_rows, has_columns ? scan_columns : scan_rows, &reader);
    return is_read;
}

bool json_request_rows_read(Import *import, Span rows) {
    if (json_peek(&rows) != '[') return import_refuse(import, "not_a_row", "the rows must be a JSON array of objects");
    Reader reader = {.import = import, .blob = &(Blob){rows}, .rows = rows, .is_array = true};
    import->format = "json";
    json_rows_init(&reader.json_rows, import);
    return json_rows_fill(&reader.json_rows, scan_rows, &reader);
}
