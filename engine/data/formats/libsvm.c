/* LIBSVM: on each line a label and then index:value pairs. An absent index is 0, and indices start at 1 unless the
 * file uses 0. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/frame_builder.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/cells/tensor_cell.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/splitter.h"

enum { MOST_DENSE_FEATURES = 1000, FREE_DENSE_BYTES = 32 << 20, SNIFFED_LINES = 20 };

typedef struct {
    int64_t index;
    double value;
} Pair;

typedef struct {
    Splitter splitter;
    Span label; /* empty if the line has none */
    Pair *pairs;
    int count, capacity;
    Span fault; /* the word that is not a pair */
} Lines;

typedef struct {
    Import *import;
    Blob *blob;
    Span text;
    int64_t rows, first_index, last_index, width;
    bool has_labels;
    bool has_label_lists; /* 1,2 is two labels, and no decimal comma */
} Reader;

static Lines lines_begin(Span text) {
    return (Lines){.splitter = splitter_begin((Dialect){DELIMITER_SPACES, QUOTE_NONE}, text, 1)};
}

static void lines_free(Lines *lines) {
    splitter_free(&lines->splitter);
    free(lines->pairs);
}

static bool parse_pair(Span word, Pair *pair) {
    const char *colon = memchr(word.bytes, ':', (size_t)word.length);
    if (!colon) return false;
    Span value = span_between(colon + 1, span_end(word));
    double index = numeral_parse_plain(span_between(word.bytes, colon));
    if (!(index >= 0 && index <= 0x1p53) || index != trunc(index)) return false;
    *pair = (Pair){(int64_t)index, numeral_parse_plain(value)};
    return isfinite(pair->value) || span_spells(value, "nan");
}

static int compare_pairs(const void *a, const void *b) {
    int64_t first = ((const Pair *)a)->index, second = ((const Pair *)b)->index;
    return (first > second) - (first < second);
}

static bool are_ascending(const Lines *lines) {
    for (int i = 1; i < lines->count; i++)
        if (lines->pairs[i].index <= lines->pairs[i - 1].index) return false;
    return true;
}

static bool parse_line(Lines *lines) {
    const Splitter *row = &lines->splitter;
    if (row->count > lines->capacity) {
        lines->capacity = row->capacity;
        lines->pairs = memory_resize(lines->pairs, (size_t)lines->capacity, sizeof *lines->pairs);
    }
    lines->label = span_contains(row->cells[0].text, SPAN(":")) ? SPAN("") : row->cells[0].text;
    lines->count = 0;
    for (int i = lines->label.length > 0; i < row->count && !span_starts_with(row->cells[i].text, SPAN("#")); i++) {
        Span word = lines->fault = row->cells[i].text;
        if (word.length == 0 || span_starts_with(word, SPAN("qid:"))) continue;
        if (!parse_pair(word, &lines->pairs[lines->count++])) return false;
    }
    if (!are_ascending(lines)) qsort(lines->pairs, (size_t)lines->count, sizeof *lines->pairs, compare_pairs);
    lines->fault = are_ascending(lines) ? SPAN("") : SPAN("an index that comes twice");
    return lines->fault.length == 0;
}

/* False at the end, and at a line with a fault. */
static bool lines_next(Lines *lines) {
    SplitResult result;
    while ((result = splitter_next(&lines->splitter)) == SPLIT_ROW) {
        Span first = lines->splitter.cells[0].text;
        if (first.length > 0 && first.bytes[0] != '#') return parse_line(lines);
    }
    lines->fault = result == SPLIT_END ? SPAN("") : SPAN("more pairs than a line may have");
    return false;
}

/* A column of times, 10:30, is pairs too; so one pair on a line counts only after a label that is a number. */
bool libsvm_matches(Span text) {
    Lines lines = lines_begin(text);
    int seen = 0, convincing = 0;
    for (; seen < SNIFFED_LINES && lines_next(&lines); seen++) {
        bool has_number = !isnan(numeral_parse_plain(lines.label));
        if (lines.count == 0 && !has_number) break;
        convincing += lines.count + has_number >= 2;
    }
    bool has_ended = lines.fault.length == 0 && lines.splitter.rest.length == 0;
    lines_free(&lines);
    return convincing >= 2 || (convincing == 1 && has_ended);
}

static bool measure(Reader *reader) {
    Lines lines = lines_begin(reader->text);
    for (reader->first_index = 1; lines_next(&lines); reader->rows++) {
        reader->has_labels |= lines.label.length > 0;
        reader->has_label_lists |= span_contains(lines.label, SPAN(","));
        import_advance(reader->import, reader->blob, lines.splitter.rest.bytes);
        if (lines.count == 0) continue;
        reader->first_index = size_min(reader->first_index, lines.pairs[0].index);
        reader->last_index = size_max(reader->last_index, lines.pairs[lines.count - 1].index);
    }
    if (lines.fault.length > 0)
        import_refuse(reader->import, "invalid_libsvm",
                      "line %" PRId64 " of the LIBSVM file has \"%s\" where index:value is expected",
                      lines.splitter.line, span_excerpt(lines.fault).text);
    lines_free(&lines);
    if (reader->last_index >= DATA_MAX_ROW_ELEMENTS)
        import_refuse_size(reader->import, "row_too_large",
                           "the LIBSVM index %" PRId64 " is not below the limit, %" PRId64, reader->last_index,
                           DATA_MAX_ROW_ELEMENTS);
    return !error_is_set(reader->import->error);
}

static int64_t dense_bytes(const Reader *reader) {
    return size_multiply(reader->rows, reader->width * (int64_t)sizeof(double));
}

/* A column for each feature is easier to read and to configure, but it stores every zero. */
static bool is_better_sparse(const Reader *reader) {
    return reader->width > MOST_DENSE_FEATURES ||
           dense_bytes(reader) > FREE_DENSE_BYTES + DATA_MAX_TABLE_RATIO * reader->text.length;
}

/* A few rows show neither the last index nor whether the first is 0, so training's hold. Returns whether the
 * features are one sparse column. */
static bool choose_width(Reader *reader) {
    const json_t *schema = reader->import->training_schema;
    int64_t trained_width = 0;
    bool is_sparse = false, has_zero = reader->first_index == 0, counts_from_zero = false;
    for (size_t i = 0; i < json_array_size(schema); i++) {
        ColumnSchema trained;
        if (!column_schema_from_json(json_array_get(schema, i), &trained)) continue;
        Span name = span_of(json_text_at(json_array_get(schema, i), "name"));
        double number = span_take_prefix(&name, SPAN("column_")) ? numeral_parse_plain(name) : NAN;
        if (trained.is_sparse) number = (double)shape_count(trained.shape);
        if (!(number >= 1 && number <= (trained.is_sparse ? (double)DATA_MAX_ROW_ELEMENTS : DATA_MAX_COLUMNS)))
            continue;
        trained_width = size_max(trained_width, (int64_t)number);
        is_sparse |= trained.is_sparse;
        /* A column with a position came from a table, which says nothing of indices. */
        counts_from_zero |= trained.position > 0 ? has_zero : trained.counts_from_zero;
    }
    if (trained_width == 0) counts_from_zero = has_zero;
    reader->first_index = !counts_from_zero;
    reader->width = reader->last_index - reader->first_index + 1;
    if (trained_width == 0) return is_better_sparse(reader);
    if (has_zero && !counts_from_zero)
        import_warn(reader->import, "unknown_features", "index 0 is ignored, as the indices of training started at 1");
    if (reader->width > trained_width)
        import_warn(reader->import, "unknown_features", "features past the %" PRId64 " of training are ignored",
                    trained_width);
    reader->width = trained_width;
    return is_sparse;
}

/* 1 if the line has an index 0 that training did not have. */
static int first_known_pair(const Reader *reader, const Lines *lines) {
    return lines->count > 0 && lines->pairs[0].index < reader->first_index;
}

static void put_label(FrameBuilder *frame, Span label) {
    double number = numeral_parse_plain(label);
    if (isnan(number))
        frame_put_text(frame, 0, label);
    else
        frame_put_number(frame, 0, number);
}

typedef struct {
    Reader *reader;
    int dense_count;
} Scan;

static void scan_frame(FrameBuilder *frame, void *context) {
    const Scan *scan = context;
    const Reader *reader = scan->reader;
    Lines lines = lines_begin(reader->text);
    while (lines_next(&lines)) {
        frame_begin_row(frame, lines.splitter.line);
        if (reader->has_labels) put_label(frame, lines.label);
        for (int i = 0, next = first_known_pair(reader, &lines); i < scan->dense_count; i++) {
            bool is_given = next < lines.count && lines.pairs[next].index == i + reader->first_index;
            frame_put_number(frame, reader->has_labels + i, is_given ? lines.pairs[next++].value : 0);
        }
        import_advance(reader->import, reader->blob, lines.splitter.rest.bytes);
        if (!frame_end_row(frame)) break;
    }
    lines_free(&lines);
}

static bool read_frame(Reader *reader, int dense_count) {
    Import *import = reader->import;
    FrameBuilder *frame = frame_builder_new(import, "line", false);
    if (reader->has_labels && frame_add_column(frame, SPAN("label")) >= 0 && reader->has_label_lists)
        frame_expect_labels(frame, 0);
    for (int i = 1; i <= dense_count; i++)
        frame_add_column(frame, span_of(arena_format(&import->arena, "column_%d", i)));
    bool is_read = frame_fill(frame, scan_frame, &(Scan){reader, dense_count});
    for (int i = 0; is_read && i < dense_count; i++)
        frame_column_builder(frame, reader->has_labels + i)->schema.counts_from_zero = reader->first_index == 0;
    frame_builder_free(frame);
    return is_read;
}

static bool read_sparse(const Reader *reader) {
    ColumnBuilder *builder = import_add_column(reader->import, SPAN("features"));
    if (!builder) return false;
    builder->schema.type = COLUMN_TENSOR;
    builder->schema.element = ELEMENT_FLOAT64;
    builder->schema.shape = SHAPE(reader->width);
    builder->schema.is_sparse = true;
    builder->schema.counts_from_zero = reader->first_index == 0;
    Lines lines = lines_begin(reader->text);
    while (lines_next(&lines) && !error_is_set(reader->import->error)) {
        bool has_gap = false;
        for (int i = first_known_pair(reader, &lines);
             i < lines.count && lines.pairs[i].index - reader->first_index < reader->width; i++) {
            sparse_add_entry(builder, (int32_t)(lines.pairs[i].index - reader->first_index), lines.pairs[i].value);
            has_gap |= isnan(lines.pairs[i].value);
        }
        builder->missing += has_gap;
        sparse_end_row(builder);
        import_advance(reader->import, reader->blob, lines.splitter.rest.bytes);
    }
    lines_free(&lines);
    return !error_is_set(reader->import->error);
}

bool libsvm_read(Import *import, Blob *blob, Span text) {
    Reader reader = {.import = import, .blob = blob, .text = text};
    import->format = "libsvm";
    import->has_generated_names = true;
    if (!measure(&reader)) return false;
    bool is_sparse = choose_width(&reader);
    if (reader.first_index == 0 && !import->training_schema)
        import_warn(import, "zero_based", "the LIBSVM indices start at 0, so index 0 is the first feature");
    if (is_sparse) return read_frame(&reader, 0) && read_sparse(&reader);
    return spool_store_has_room(&import->store, dense_bytes(&reader)) && read_frame(&reader, (int)reader.width);
}
