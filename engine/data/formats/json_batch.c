/* A program writes all its rows alike, so what lies between one value and the next is the same bytes in each: a comma,
 * a key, a colon, and perhaps spaces and braces. One row is parsed in full to learn these, its layout. For the rows
 * after it they are only compared, and the first that differs gives the next layout. */
#include "engine/data/formats/json_batch.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/byte_search.h"
#include "engine/data/cells/short_numeral.h"

/* A longer row is left to json_rows.h, and so none here can pass a limit. */
enum { LONGEST_ROW = 512 << 10, DEEPEST = 16, PADDING = 2 * CELL_PADDING };

/* A numeral is a number that is still to be checked and converted. */
typedef enum {
    VALUE_MISSING,
    VALUE_NUMERAL,
    VALUE_NUMBER,
    VALUE_LONG_INTEGER,
    VALUE_BOOLEAN,
    VALUE_STRING,
    VALUE_LIST
} ValueKind;

/* The bytes before a value or, in the last step, those up to the end of the row. */
typedef struct LayoutStep {
    Span lead;
    uint64_t first_word, mask; /* of the lead */
    int column;
} LayoutStep;

static uint64_t load_word(const char *at) {
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static int64_t cell_index(const JsonBatch *batch, int column) {
    return (int64_t)column * batch->capacity + batch->rows;
}

static Span keep(JsonBatch *batch, Span text) {
    char *copy = arena_alloc(&batch->copies, (size_t)text.length + CELL_PADDING, 1);
    return (Span){memcpy(copy, text.bytes, (size_t)text.length), text.length};
}

typedef struct {
    JsonBatch *batch;
    ValueKind kind;
    Span text;
    double number;
    TensorCell list;
} ScannedValue;

static bool visit_value(void *context, const JsonToken *token) {
    ScannedValue *value = context;
    if (value->kind == VALUE_LIST) {
        tensor_cell_add(&value->list, token);
    } else if (token->kind == TOKEN_ARRAY) {
        value->kind = VALUE_LIST;
        tensor_cell_begin(&value->list, token);
    } else if (token->kind == TOKEN_NUMBER) {
        value->text = token->text;
        value->number = json_token_number(token);
        value->kind = json_token_is_long_integer(token, value->number) ? VALUE_LONG_INTEGER : VALUE_NUMBER;
    } else if (token->kind == TOKEN_STRING) {
        value->kind = VALUE_STRING;
        value->text = keep(value->batch, token->text);
    } else {
        return token->kind == TOKEN_NULL;
    }
    return token->depth < DEEPEST;
}

/* The cell of a list has a copy of its TensorCell for a text. */
static Span keep_list(JsonBatch *batch, const TensorCell *list) {
    TensorCell *copy = ARENA_COPY(&batch->copies, list);
    copy->numbers.bytes = (char *)keep(batch, (Span){buffer_text(&list->numbers), (int64_t)list->numbers.length}).bytes;
    return (Span){(const char *)copy};
}

/* Like all below that take a value, it returns where that ends, or NULL if the row is not regular. */
static const char *scan_value(JsonBatch *batch, int64_t cell, const char *at, const char *end) {
    ScannedValue value = {batch};
    Span rest = span_between(at, end);
    bool is_valid = json_scan(&rest, rest.length, visit_value, &value, &(JsonFault){0});
    batch->kinds[cell] = value.kind;
    batch->texts[cell] = value.kind == VALUE_LIST ? keep_list(batch, &value.list) : value.text;
    batch->numbers[cell] = value.number;
    buffer_free(&value.list.numbers);
    return is_valid ? rest.bytes : NULL;
}

static inline const char *put_cell(const JsonBatch *batch, int64_t cell, ValueKind kind, const char *start,
                                   const char *end) {
    batch->texts[cell] = span_between(start, end);
    batch->kinds[cell] = kind;
    return end;
}

static const char *take_other_value(JsonBatch *batch, int64_t cell, const char *at, const char *end) {
    if (memcmp(at, "null", 4) == 0) return put_cell(batch, cell, VALUE_MISSING, at, at + 4);
    if (memcmp(at, "true", 4) == 0) return put_cell(batch, cell, VALUE_BOOLEAN, at, at + 4);
    if (memcmp(at, "false", 5) == 0) return put_cell(batch, cell, VALUE_BOOLEAN, at, at + 5);
    return scan_value(batch, cell, at, end);
}

/* Where a string of plain ASCII has its closing quote. Any other stops at an escape, a control or a wider letter. */
static inline const char *skip_plain_text(const char *at, const char *end) {
    return find_byte_or_below(at, end, '"', '\\', ' ');
}

/* A string that is not plain ASCII needs no copy either, unless it has escapes. `stop` is its first other byte. */
static const char *take_other_string(JsonBatch *batch, int64_t cell, const char *at, const char *stop,
                                     const char *end) {
    while (stop < end && (unsigned char)*stop >= ' ' && *stop != '"' && *stop != '\\')
        stop++;
    size_t length = (size_t)(stop - at);
    if (stop == end || *stop != '"' || text_valid_utf8_length(at, length) < length)
        return scan_value(batch, cell, at, end);
    return put_cell(batch, cell, VALUE_STRING, at + 1, stop) + 1;
}

/* Of a number it finds only the end. convert_numbers() checks the rest, a column at a time. */
static inline const char *take_value(JsonBatch *batch, int64_t cell, const char *at, const char *end) {
    if (*at == '"') {
        const char *close = skip_plain_text(at + 1, end);
        if (*close == '"') return put_cell(batch, cell, VALUE_STRING, at + 1, close) + 1;
        return take_other_string(batch, cell, at, close, end);
    }
    const char *digits = at + (*at == '-'), *after = find_byte_or_below(at, end, '}', '}', '-');
    bool is_padded = (*digits == '0') & byte_is_digit(digits[1]),
         is_minus_zero = (after == at + 2) & (memcmp(at, "-0", 2) == 0);
    if (byte_is_digit(*digits) & !is_padded & !is_minus_zero & (*after != '+'))
        return put_cell(batch, cell, VALUE_NUMERAL, at, after);
    return take_other_value(batch, cell, at, end);
}

static inline bool starts_with_lead(const char *at, const char *end, const LayoutStep *step) {
    int64_t length = step->lead.length;
    return end - at >= length && (load_word(at) & step->mask) == step->first_word &&
           (length <= 8 || memcmp(at + 8, step->lead.bytes + 8, (size_t)length - 8) == 0);
}

static const char *follow_layout(JsonBatch *batch, const char *at, const char *end) {
    const LayoutStep *step = batch->layout, *last = step + batch->layout_length - 1;
    for (; at && starts_with_lead(at, end, step); step++) {
        at += step->lead.length;
        if (step == last) return at;
        at = take_value(batch, cell_index(batch, step->column), at, end);
    }
    return NULL;
}

/* A row that is parsed in full. */
typedef struct {
    JsonBatch *batch;
    Span rest;
    const char *lead; /* where the next step's starts */
    int next_column;  /* the likeliest */
    char name[DATA_MAX_NAME_BYTES + 1];
} RowParser;

static void add_step(RowParser *parser, int column) {
    JsonBatch *batch = parser->batch;
    LayoutStep step = {span_between(parser->lead, parser->rest.bytes), .column = column};
    memset(&step.mask, 0xFF, (size_t)size_min(step.lead.length, sizeof step.mask));
    step.first_word = load_word(step.lead.bytes) & step.mask;
    batch->layout[batch->layout_length++] = step;
}

/* Puts it in `name` after the prefix, and returns the length of both; -1 if the row is not regular. */
static int parse_key(RowParser *parser, int prefix_length) {
    Span *rest = &parser->rest;
    if (json_peek(rest) != '"') return -1;
    const char *close = skip_plain_text(rest->bytes + 1, span_end(*rest));
    ScannedValue key = {parser->batch, .text = span_between(rest->bytes + 1, close)};
    if (close < span_end(*rest) && *close == '"')
        *rest = span_between(close + 1, span_end(*rest));
    else if (!json_scan(rest, rest->length, visit_value, &key, &(JsonFault){0}))
        return -1;
    if (prefix_length + key.text.length > DATA_MAX_NAME_BYTES || !json_take(rest, ':')) return -1;
    memcpy(parser->name + prefix_length, key.text.bytes, (size_t)key.text.length);
    return prefix_length + (int)key.text.length;
}

static bool parse_cell(RowParser *parser, Span name) {
    JsonBatch *batch = parser->batch;
    int column = json_rows_find_column(batch->json_rows, name, parser->next_column);
    if (column < 0 || batch->json_rows->columns[column].is_loose || batch->last_rows[column] > batch->rows)
        return false;
    batch->last_rows[column] = batch->rows + 1;
    parser->next_column = column + 1;
    add_step(parser, column);
    const char *end = span_end(parser->rest);
    parser->lead = take_value(batch, cell_index(batch, column), parser->rest.bytes, end);
    if (!parser->lead || parser->lead >= end) return false;
    parser->rest = span_between(parser->lead, end);
    return true;
}

static bool parse_object(RowParser *parser, int prefix_length, int depth) {
    if (depth == DEEPEST || !json_take(&parser->rest, '{')) return false;
    if (json_take(&parser->rest, '}')) return true;
    do {
        int length = parse_key(parser, prefix_length);
        if (length < 0) return false;
        Span name = {parser->name, length};
        parser->name[length] = '.';
        bool is_nested = json_peek(&parser->rest) == '{';
        if (is_nested && import_find_trained(parser->batch->json_rows->import, name, 0)) return false;
        if (is_nested ? !parse_object(parser, length + 1, depth + 1) : !parse_cell(parser, name)) return false;
    } while (json_take(&parser->rest, ','));
    return json_take(&parser->rest, '}');
}

/* The last layout may have put cells that this row lacks: an object where that had a null is seen only after it. */
static const char *learn_layout(JsonBatch *batch, const char *at, const char *end) {
    for (int i = 0; i < batch->layout_length - 1; i++)
        batch->kinds[cell_index(batch, batch->layout[i].column)] = VALUE_MISSING;
    RowParser parser;
    parser.batch = batch;
    parser.rest = span_between(at, end);
    parser.lead = at;
    parser.next_column = batch->layout_length = 0;
    if (!parse_object(&parser, 0, 0)) return NULL;
    add_step(&parser, -1);
    return parser.rest.bytes;
}

/* Moves `end` past a row and the comma after it. */
static bool take_row(JsonBatch *batch, const char *text_end) {
    const char *start = batch->end, *end = start + size_min(text_end - start, LONGEST_ROW);
    const char *after = batch->layout_length > 0 ? follow_layout(batch, start, end) : NULL;
    if (!after) after = learn_layout(batch, start, end);
    if (!after) return false;
    Span rest = span_between(after, text_end);
    if (!json_take(&rest, ',') && batch->is_in_array) return false;
    if (!json_peek(&rest)) return false;
    batch->row_starts[batch->rows++] = start;
    batch->end = rest.bytes;
    batch->last_boundary = span_between(after - 1, rest.bytes + 1);
    return true;
}

static int count_run(const uint8_t *kinds, int count) {
    uint64_t eight = *kinds * UINT64_C(0x0101010101010101);
    int run = 0;
    while (count - run >= 8 && load_word((const char *)kinds + run) == eight)
        run += 8;
    while (run < count && kinds[run] == *kinds)
        run++;
    return run;
}

/* Returns how many of these cells proved to be numbers. */
static int convert_run(JsonBatch *batch, int64_t first, int count) {
    memset(batch->kinds + first, VALUE_NUMBER, (size_t)count);
    for (int done = 0;; done++) {
        const Span *texts = batch->texts + first;
        done += short_numerals_parse(texts + done, count - done, MARK_POINT, batch->numbers + first + done,
                                     &(NumeralCounts){0});
        if (done == count) return count;
        Span text = texts[done];
        if (scan_value(batch, first + done, text.bytes, span_end(text)) != span_end(text)) return done;
    }
}

/* The batch ends before the first row that has a broken one. */
static void convert_numbers(JsonBatch *batch, int column) {
    int64_t first = (int64_t)column * batch->capacity;
    for (int row = 0, run; row < batch->rows; row += run) {
        run = count_run(batch->kinds + first + row, batch->rows - row);
        int converted = batch->kinds[first + row] == VALUE_NUMERAL ? convert_run(batch, first + row, run) : run;
        if (converted == run) continue;
        batch->rows = row + converted;
        batch->end = batch->row_starts[batch->rows];
        batch->is_cut_short = true;
    }
}

static void make_room(JsonBatch *batch, int width) {
    batch->capacity = batch_capacity(width);
    batch->width = width;
    size_t cells = (size_t)width * (size_t)batch->capacity + 1;
    batch->kinds = memory_resize(batch->kinds, cells, sizeof *batch->kinds);
    batch->texts = memory_resize(batch->texts, cells, sizeof *batch->texts);
    batch->numbers = memory_resize(batch->numbers, cells, sizeof *batch->numbers);
    batch->row_starts = memory_resize(batch->row_starts, (size_t)batch->capacity, sizeof *batch->row_starts);
    batch->layout = memory_resize(batch->layout, (size_t)width + 1, sizeof *batch->layout);
    batch->last_rows = memory_resize(batch->last_rows, (size_t)width + 1, sizeof *batch->last_rows);
}

void json_batch_read(JsonBatch *batch, Span text, const char *stop, int64_t most_rows) {
    if (!batch->kinds || batch->width != batch->json_rows->keys.count) make_room(batch, batch->json_rows->keys.count);
    memset(batch->kinds, VALUE_MISSING, (size_t)batch->width * (size_t)batch->capacity);
    memset(batch->last_rows, 0, (size_t)batch->width * sizeof *batch->last_rows);
    arena_free(&batch->copies);
    batch->rows = batch->layout_length = 0;
    batch->end = text.bytes;
    batch->is_cut_short = text.length <= PADDING;
    while (!batch->is_cut_short && batch->end < stop && batch->rows < size_min(batch->capacity, most_rows))
        batch->is_cut_short = !take_row(batch, span_end(text) - PADDING);
    for (int column = 0; column < batch->width; column++)
        convert_numbers(batch, column);
}

static void append_run(const JsonBatch *batch, int column, int64_t first, int count) {
    FrameBuilder *frame = batch->json_rows->frame;
    ValueKind kind = batch->kinds[first];
    if (kind == VALUE_MISSING) {
        frame_append_missing(frame, column, count);
    } else if (kind == VALUE_LIST) {
        for (int i = 0; i < count; i++)
            frame_append_container(frame, column, (const void *)batch->texts[first + i].bytes);
    } else {
        frame_count_json(frame, column, count, kind == VALUE_STRING, kind == VALUE_LONG_INTEGER);
        if (kind == VALUE_NUMBER)
            frame_append_numbers(frame, column, batch->numbers + first, count);
        else
            frame_append_texts(frame, column, batch->texts + first, count);
    }
}

bool json_batch_append(const JsonBatch *batch) {
    FrameBuilder *frame = batch->json_rows->frame;
    if (!frame_check_density(frame, batch->rows)) return false;
    for (int column = 0; column < batch->width; column++) {
        int64_t first = (int64_t)column * batch->capacity;
        for (int row = 0, run; row < batch->rows && !frame_is_final(frame, column); row += run) {
            run = count_run(batch->kinds + first + row, batch->rows - row);
            append_run(batch, column, first + row, run);
        }
    }
    return frame_end_rows(frame, batch->rows);
}

void json_batch_free(JsonBatch *batch) {
    free(batch->kinds);
    free(batch->texts);
    free(batch->numbers);
    free(batch->row_starts);
    free(batch->layout);
    free(batch->last_rows);
    arena_free(&batch->copies);
}
