#include "engine/data/formats/delimited.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/frame_builder.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/header_finder.h"

enum { ADVANCE_BYTES = 4096 };

/* Rows that were skipped or mended, and the first of them. */
typedef struct {
    int64_t count, line;
    Excerpt start;
} IrregularRows;

typedef struct {
    IrregularRows notes, headers, short_rows, total, empty_rows;
    int64_t last_line; /* of data */
    bool has_earlier_total;
} Irregularities;

typedef struct {
    Import *import;
    Blob *blob;
    bool is_typed;
    const char *unit;
    RowSample sample;
    const SampleRow *header; /* may be NULL */
    Span data;
    int64_t data_line;
    int width, named_width;
    Splitter row; /* during a scan */
    const char *next_advance;
    Irregularities irregularities;
} Reader;

/* Returns true. */
static bool note(IrregularRows *irregular, const Splitter *row) {
    if (irregular->count++ == 0) *irregular = (IrregularRows){1, row->line, span_excerpt(row->cells[0].text)};
    return true;
}

static bool refuse_split(const Reader *reader, SplitResult result, int64_t line) {
    Import *import = reader->import;
    if (result == SPLIT_UNCLOSED_QUOTE)
        return import_refuse(import, "unclosed_quote",
                             "the quote that opens in line %" PRId64
                             " is not closed at the end of its cell; close it, or "
                             "pass quoting=none if quotes are plain characters in this file",
                             line);
    if (result == SPLIT_TOO_WIDE)
        return import_refuse_size(import, "too_many_columns", "%s %" PRId64 " has more than %d columns", reader->unit,
                                  line, DATA_MAX_COLUMNS);
    return import_refuse_size(import, "cell_too_long", "%s %" PRId64 " is longer than %" PRId64 " bytes", reader->unit,
                              line, DATA_MAX_ROW_BYTES);
}

static bool repeats_header(const Reader *reader, const Splitter *row, int extent) {
    const SampleRow *header = reader->header;
    if (!header || extent != header->extent || extent < 2 || header->values > 0) return false;
    for (int i = extent - 1; i >= 0; i--) {
        Span cell = row->cells[i].text;
        if (i == 0) span_take_prefix(&cell, SPAN("\uFEFF"));
        if (!span_equals(cell, header->cells[i])) return false;
    }
    return true;
}

/* A comment, or a footnote: a line that is not split at all, where rows have several cells. */
static bool is_note(const Reader *reader, const Splitter *row) {
    Span first = row->cells[0].text;
    if (span_starts_with(first, SPAN("#")) && !row->cells[0].is_quoted && row->count != reader->width)
        return row->count == 1 || span_starts_with(first, SPAN("# ")) || first.length == 1;
    Numeral numeral;
    return row->count == 1 && reader->named_width > 2 && !numeral_parse(first, &numeral);
}

static bool is_total(Span cell) {
    static const char *const WORDS[] = {"total", "totals", "grand total", "sum", "summe", "gesamt"};
    if (cell.length == 0 || cell.length > 12 || !byte_is_letter(cell.bytes[0])) return false;
    span_take_suffix(&cell, SPAN(":"));
    for (size_t i = 0; i < COUNT_OF(WORDS); i++)
        if ((cell.bytes[0] | 0x20) == WORDS[i][0] && span_spells(cell, WORDS[i])) return true;
    return false;
}

static bool has_more_rows(const Reader *reader, const Splitter *after) {
    Splitter splitter = splitter_begin(after->dialect, after->rest, 0);
    SplitResult result;
    while ((result = splitter_next(&splitter)) == SPLIT_ROW)
        if (cells_extent(splitter.cells, splitter.count) > (reader->width > 1)) break;
    splitter_free(&splitter);
    return result != SPLIT_END;
}

/* The last row, if it alone starts with "Total". Elsewhere that word is a label like any other. */
static bool is_total_row(Reader *reader, const Splitter *row) {
    if (reader->irregularities.has_earlier_total || reader->width < 2 || !is_total(row->cells[0].text)) return false;
    reader->irregularities.has_earlier_total = true;
    return row->line > reader->data_line + 1 && !has_more_rows(reader, row);
}

static bool is_skipped(Reader *reader, const Splitter *row, int extent) {
    Irregularities *irregularities = &reader->irregularities;
    if (extent == 0 && row->count >= reader->width) note(&irregularities->empty_rows, row);
    if (extent == 0) return true;
    if (is_note(reader, row)) return note(&irregularities->notes, row);
    if (repeats_header(reader, row, extent)) return note(&irregularities->headers, row);
    if (is_total_row(reader, row)) return note(&irregularities->total, row);
    irregularities->last_line = row->line;
    return false;
}

static bool check_width(Reader *reader, const Splitter *row, int extent) {
    if (row->count < reader->named_width) note(&reader->irregularities.short_rows, row);
    if (extent <= reader->width) return true;
    return import_refuse(reader->import, "ragged_row",
                         "%s %" PRId64 " has %d cells where the table has %d; put quotes around a cell that holds "
                         "the delimiter, or pass delimiter= or skip= if the table was not found",
                         reader->unit, row->line, extent, reader->width);
}

/* In a table of one column, "" is how writers keep a missing cell from looking like an empty line. */
static int extent_of(const Reader *reader, const Splitter *row) {
    return reader->width == 1 && row->count == 1 && row->cells[0].is_quoted ? 1 : cells_extent(row->cells, row->count);
}

/* Moves to the next row of data, and returns its extent; 0 at the end, and after an error. */
static int next_row(Reader *reader) {
    Splitter *row = &reader->row;
    SplitResult result;
    while ((result = splitter_next(row)) == SPLIT_ROW) {
        int extent = extent_of(reader, row);
        if (row->rest.bytes >= reader->next_advance) {
            import_advance(reader->import, reader->blob, row->rest.bytes);
            reader->next_advance = span_end(span_first(row->rest, ADVANCE_BYTES));
        }
        if (!is_skipped(reader, row, extent)) return check_width(reader, row, extent) ? extent : 0;
    }
    if (result != SPLIT_END) refuse_split(reader, result, row->line);
    return 0;
}

static bool read_typed(FrameBuilder *frame, Reader *reader) {
    const Splitter *row = &reader->row;
    int extent = next_row(reader);
    if (extent == 0) return false;
    frame_begin_row(frame, row->line);
    for (int i = 0; i < extent; i++) {
        if (row->cells[i].is_quoted)
            frame_put_text(frame, i, row->cells[i].text);
        else
            frame_put_number(frame, i, numeral_parse_plain(row->cells[i].text));
    }
    return frame_end_row(frame);
}

static void record_paddings(FrameBuilder *frame, const RawCell *cells, int count) {
    for (int i = 0; i < count; i++) {
        ColumnBuilder *builder = frame_column_builder(frame, i);
        const RawCell *cell = &cells[i];
        if ((builder->schema.type == COLUMN_CATEGORY || builder->schema.type == COLUMN_TEXT) &&
            (cell->before || cell->after))
            raw_spellings_add_padding(&builder->spellings, (Span){cell->text.bytes - cell->before, cell->before},
                                      (Span){span_end(cell->text), cell->after});
    }
}

static bool read_batched(FrameBuilder *frame, void *context, CellBatch *batch) {
    static const char EMPTY_CELL[CELL_PADDING];
    Reader *reader = context;
    const Splitter *row = &reader->row;
    int extent = next_row(reader);
    if (extent == 0) return false;
    if (row->has_padding && !reader->import->is_for_prediction) record_paddings(frame, row->cells, extent);
    bool is_in_place = !row->has_escapes && row->rest.length >= CELL_PADDING && row->length <= DATA_MAX_CELL_BYTES;
    for (int i = 0; i < extent && is_in_place; i++)
        batch_put(batch, i, row->cells[i].text);
    for (int i = 0; i < extent && !is_in_place; i++) {
        if (!frame_check_cell(frame, i, row->line, row->cells[i].text)) return false;
        batch_put(batch, i, batch_keep(batch, row->cells[i].text));
    }
    for (int i = extent; i < batch->width; i++)
        batch_put(batch, i, (Span){EMPTY_CELL, 0});
    batch_end_row(batch, row->line, row->length);
    return true;
}

static void scan(FrameBuilder *frame, void *context) {
    Reader *reader = context;
    reader->irregularities = (Irregularities){0};
    reader->row = splitter_begin(reader->sample.dialect, reader->data, reader->data_line);
    reader->next_advance = reader->data.bytes;
    if (reader->is_typed)
        while (read_typed(frame, reader)) {
        }
    else
        frame_scan_batches(frame, read_batched, reader);
    splitter_free(&reader->row);
}

/* R writes row names with no name above them. With bare commas, an extra cell is more likely a split one. */
static bool has_row_names(const Reader *reader, const HeaderPosition *header_position) {
    const RowSample *sample = &reader->sample;
    for (int i = header_position->first_data; i < sample->row_count; i++) {
        const SampleRow *row = &sample->rows[i];
        if (row->count != reader->header->count + 1 || (sample->dialect.delimiter == ',' && !row->starts_quoted))
            return false;
    }
    return header_position->first_data < sample->row_count &&
           sample->rows[header_position->first_data].extent > reader->header->count;
}

static void add_named_columns(FrameBuilder *frame, Reader *reader, const HeaderPosition *header_position) {
    const SampleRow *header = reader->header;
    /* NumPy writes the header over its numbers as a comment. */
    bool is_over_numbers = reader->sample.rows[reader->sample.row_count - 1].values == header->count;
    bool starts_with_hash = reader->sample.dialect.delimiter == DELIMITER_SPACES &&
                            span_equals(header->cells[0], SPAN("#")) && header->count > reader->sample.width;
    if (has_row_names(reader, header_position)) {
        import_warn(reader->import, "row_names", "the header is one name short, so the first column has none");
        reader->width += frame_add_column(frame, SPAN("")) >= 0;
    }
    for (int i = starts_with_hash; i < header->count; i++) {
        Span name = header->cells[i];
        if (i == 0 && is_over_numbers && !header->starts_quoted) span_take_prefix(&name, SPAN("# "));
        reader->width += frame_add_column(frame, name) >= 0;
    }
    reader->named_width = reader->width - (header->count - header->extent);
}

/* Marks the places of the targets, if the file has no header, like training's, and is short of just those. */
static bool find_absent_targets(Reader *reader, int extent, int *width, bool *is_absent) {
    const json_t *schema = reader->import->training_schema;
    int targets = 0;
    *width = extent;
    for (size_t i = 0; i < json_array_size(schema); i++) {
        ColumnSchema trained;
        if (!column_schema_from_json(json_array_get(schema, i), &trained) || trained.position == 0) continue;
        *width = trained.width;
        is_absent[trained.position] = json_flag_at(json_array_get(schema, i), "is_target");
        targets += is_absent[trained.position];
    }
    if (*width == extent || *width == reader->width) memset(is_absent, 0, DATA_MAX_COLUMNS + 1);
    if (*width == extent || *width == reader->width || *width - targets == extent || *width - targets == reader->width)
        return true;
    return import_refuse(reader->import, "wrong_width",
                         "the file has no header and %d columns, but the model's training file had %d; send them all, "
                         "or add a header with the names column_1, column_2, ...",
                         extent, *width);
}

static void add_unnamed_columns(FrameBuilder *frame, Reader *reader, const HeaderPosition *header_position) {
    Import *import = reader->import;
    const RowSample *sample = &reader->sample;
    int extent = 0, width;
    reader->width = (int)size_max(sample->width, reader->is_typed);
    for (int i = header_position->first_data; i < sample->row_count; i++)
        extent = (int)size_max(extent, size_min(sample->rows[i].extent, reader->width));
    bool *is_absent = arena_alloc(&import->arena, DATA_MAX_COLUMNS + 1, sizeof *is_absent);
    if (!find_absent_targets(reader, extent, &width, is_absent)) return;
    for (int i = 0, position = 1, before = import->column_count; i < reader->width; i++, position++) {
        while (position <= DATA_MAX_COLUMNS && is_absent[position])
            position++;
        if (frame_add_column(frame, span_of(arena_format(&import->arena, "column_%d", before + position))) < 0) return;
        frame_set_position(frame, i, position, width);
        /* A model's feature is kept even if it is empty. */
        const json_t *trained = import_find_trained(import, span_of(frame_column_builder(frame, i)->name), (size_t)i);
        if (i >= extent && trained && !json_flag_at(trained, "is_target")) extent = i + 1;
    }
    reader->named_width = extent;
    import->has_generated_names = true;
    if (import->options.header == HEADER_UNKNOWN && !import->training_schema)
        import_warn(
            import, "no_header",
            "the first row looks like data, so the columns are named column_1, column_2, ...; if it is a header, "
            "pass header=true%s",
            sample->row_count == 1 ? "; if curl -d dropped the line breaks, use --data-binary" : "");
}

static void report(const Reader *reader, const IrregularRows *irregular, const char *code, const char *what) {
    if (irregular->count == 0) return;
    const char *start = irregular->start.text;
    const char *quoted = *start ? arena_format(&reader->import->arena, " (\"%s\")", start) : "";
    import_warn(reader->import, code, "%s: %" PRId64 " %s%s, from %s %" PRId64 "%s", what, irregular->count,
                reader->unit, irregular->count == 1 ? "" : "s", reader->unit, irregular->line, quoted);
}

static void report_irregularities(const Reader *reader, const HeaderPosition *header_position) {
    const SampleRow *rows = reader->sample.rows;
    int titles = header_position->header >= 0 ? header_position->header : header_position->first_data;
    IrregularRows above = {titles, rows[0].line, span_excerpt(rows[0].cells[0])};
    report(reader, &above, "skipped_rows", "skipped above the table (pass skip=0 to keep it)");
    if (header_position->header >= 0 && header_position->first_data > header_position->header + 1) {
        const SampleRow *units = reader->header + 1;
        IrregularRows under = {1, units->line, span_excerpt(units->cells[units->extent - 1])};
        report(reader, &under, "skipped_rows", "skipped as units under the header");
    }
    report(reader, &reader->irregularities.notes, "skipped_rows", "skipped as a note");
    report(reader, &reader->irregularities.headers, "skipped_rows", "skipped as a repeat of the header");
    report(reader, &reader->irregularities.total, "skipped_rows", "skipped as a row of totals");
    report(reader, &reader->irregularities.short_rows, "short_rows", "too few cells, so the last columns are missing");
    /* Whoever pairs predictions with the rows that they sent must hear that some have none. */
    if (reader->import->training_schema && reader->irregularities.empty_rows.line < reader->irregularities.last_line)
        report(reader, &reader->irregularities.empty_rows, "skipped_rows",
               "skipped as empty, so the later rows move up");
}

/* The sample keeps where each row starts, and has no empty ones, so the data is found by passing the row above it. */
static void find_data(Reader *reader, const HeaderPosition *header_position) {
    const RowSample *sample = &reader->sample;
    const SampleRow *row = &sample->rows[size_max(header_position->first_data - 1, 0)];
    Splitter splitter = splitter_begin(sample->dialect, row->from_here, row->line);
    if (header_position->first_data > 0) splitter_next(&splitter);
    reader->data = splitter.rest;
    reader->data_line = splitter.next_line;
    splitter_free(&splitter);
}

static bool read_sampled(Reader *reader) {
    Import *import = reader->import;
    HeaderPosition header_position = header_find(import, &reader->sample);
    find_data(reader, &header_position);
    FrameBuilder *frame = frame_builder_new(import, reader->unit, reader->sample.dialect.delimiter == ';');
    reader->header = header_position.header >= 0 ? &reader->sample.rows[header_position.header] : NULL;
    if (reader->header)
        add_named_columns(frame, reader, &header_position);
    else
        add_unnamed_columns(frame, reader, &header_position);
    bool is_read = frame_fill(frame, scan, reader);
    frame_builder_free(frame);
    if (!is_read) return false;
    for (int i = reader->width - 1; i >= reader->named_width && frame_column_builder(frame, i)->missing == import->rows;
         i--)
        import_drop_last_column(import);
    report_irregularities(reader, &header_position);
    return true;
}

/* With no row in the sample, the text is empty or its first row cannot be split. */
static bool refuse_unsampled(const Reader *reader, Span text, int64_t line) {
    Splitter splitter = splitter_begin(reader->sample.dialect, text, line);
    SplitResult result;
    do
        result = splitter_next(&splitter);
    while (result == SPLIT_ROW);
    splitter_free(&splitter);
    if (result != SPLIT_END) return refuse_split(reader, result, splitter.line);
    return import_refuse(reader->import, "no_rows", "the file is empty: there are no rows of data");
}

static int64_t skip_lines(Span *text, int64_t count) {
    Splitter lines = splitter_begin((Dialect){DELIMITER_NONE, QUOTE_NONE}, *text, 1);
    while (lines.next_line <= count && splitter_next(&lines) == SPLIT_ROW)
        *text = lines.rest;
    splitter_free(&lines);
    return lines.next_line;
}

static bool read_text(Reader *reader, Dialect dialect, Span text, int64_t lines_to_skip) {
    int64_t line = skip_lines(&text, size_max(lines_to_skip, reader->import->options.skipped_lines));
    reader->sample = sample_take(reader->import, dialect, text, line);
    bool is_read = reader->sample.row_count > 0 ? read_sampled(reader) : refuse_unsampled(reader, text, line);
    arena_free(&reader->sample.arena);
    return is_read;
}

/* Excel's way to name the delimiter, in a first line of its own. NUL if there is none. */
static char find_sep_line(Span text) {
    bool is_quoted = span_take_prefix(&text, SPAN("\""));
    if (text.length < 6 + is_quoted || !span_spells(span_first(text, 4), "sep=")) return '\0';
    char delimiter = text.bytes[4], after = text.bytes[5 + is_quoted];
    bool is_alone = after == '\r' || after == '\n' || after == delimiter;
    return is_alone && (signed char)delimiter > 0 && !strchr("\"\r\n", delimiter) ? delimiter : '\0';
}

bool delimited_read(Import *import, Blob *blob, Span text) {
    Reader reader = {.import = import, .blob = blob, .unit = "line"};
    char named = find_sep_line(text);
    Dialect dialect = {import->options.delimiter ? import->options.delimiter : named, import->options.quote};
    import->format = "csv";
    return read_text(&reader, dialect, text, named != '\0');
}

bool delimited_read_typed(Import *import, Blob *blob) {
    Reader reader = {.import = import, .blob = blob, .is_typed = true, .unit = "row"};
    return read_text(&reader, (Dialect){',', '"'}, blob->span, 0);
}
