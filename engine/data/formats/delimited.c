#include "engine/data/formats/delimited.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/data/cells/frame_builder.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/table_rows.h"

static bool read_typed(FrameBuilder *frame, TableRows *rows) {
    const Splitter *row = &rows->row;
    int extent = table_rows_next(rows);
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
    TableRows *rows = context;
    const Splitter *row = &rows->row;
    int extent = table_rows_next(rows);
    if (extent == 0) return false;
    if (row->has_padding && !rows->import->is_for_prediction) record_paddings(frame, row->cells, extent);
    bool is_in_place = !row->has_escapes && row->rest.length >= CELL_PADDING && row->length <= DATA_MAX_CELL_BYTES;
    const CellBatch layout = *batch; /* a copy, which the compiler need not read again after each cell */
    const RawCell *cells = row->cells;
    for (int i = 0; i < extent && is_in_place; i++)
        batch_put(&layout, i, cells[i].text);
    for (int i = 0; i < extent && !is_in_place; i++) {
        if (!frame_check_cell(frame, i, row->line, row->cells[i].text)) return false;
        batch_put(batch, i, batch_keep(batch, row->cells[i].text));
    }
    for (int i = extent; i < batch->width; i++)
        batch_put(batch, i, (Span){EMPTY_CELL, 0});
    batch_end_row(batch, row->line, row->length);
    return true;
}

static void end_scan(FrameBuilder *frame, TableRows *rows) {
    const Import *import = rows->import;
    if (!table_rows_end_scan(rows, import->builders + import->column_count - rows->width)) frame_discard_scan(frame);
}

static void scan_text(FrameBuilder *frame, void *rows) {
    table_rows_begin_scan(rows);
    frame_scan_batches(frame, read_batched, rows);
    end_scan(frame, rows);
}

static void scan_typed(FrameBuilder *frame, void *rows) {
    table_rows_begin_scan(rows);
    while (read_typed(frame, rows)) {
    }
    end_scan(frame, rows);
}

/* R writes row names with no name above them. With bare commas, an extra cell is more likely a split one. */
static bool has_row_names(const TableRows *rows) {
    const RowSample *sample = &rows->sample;
    for (int i = rows->header.first_data; i < sample->row_count; i++) {
        const SampleRow *row = &sample->rows[i];
        if (row->count != rows->header.names.count + 1 || (sample->dialect.delimiter == ',' && !row->starts_quoted))
            return false;
    }
    return rows->header.first_data < sample->row_count &&
           span_trim(sample->rows[rows->header.first_data].cells[rows->header.names.count]).length > 0;
}

static void add_named_columns(FrameBuilder *frame, TableRows *rows) {
    const SampleRow *header = &rows->header.names;
    /* NumPy writes the header over its numbers as a comment. */
    bool is_over_numbers = rows->sample.rows[rows->sample.row_count - 1].values == header->count;
    bool starts_with_hash = rows->sample.dialect.delimiter == DELIMITER_SPACES &&
                            span_equals(header->cells[0], SPAN("#")) && header->count > rows->sample.width;
    if (has_row_names(rows)) {
        import_warn(rows->import, "row_names", "the header is one name short, so the first column has none");
        rows->width += frame_add_column(frame, SPAN("")) >= 0;
    }
    for (int i = starts_with_hash; i < header->count; i++) {
        Span name = header->cells[i];
        if (i == 0 && is_over_numbers && !header->starts_quoted) span_take_prefix(&name, SPAN("# "));
        rows->width += frame_add_column(frame, name) >= 0;
    }
    rows->named_width = rows->width - (header->count - header->extent);
}

/* Marks the places of the targets, if the file has no header, like training's, and is short of just those. */
static bool find_absent_targets(TableRows *rows, int extent, int *width, bool *is_absent) {
    const json_t *schema = rows->import->training_schema;
    int targets = 0;
    *width = extent;
    for (size_t i = 0; i < json_array_size(schema); i++) {
        ColumnSchema trained;
        if (!column_schema_from_json(json_array_get(schema, i), &trained) || trained.position == 0) continue;
        *width = trained.width;
        is_absent[trained.position] = json_flag_at(json_array_get(schema, i), "is_target");
        targets += is_absent[trained.position];
    }
    if (*width == extent || *width == rows->width) memset(is_absent, 0, DATA_MAX_COLUMNS + 1);
    if (*width == extent || *width == rows->width || *width - targets == extent || *width - targets == rows->width)
        return true;
    return import_refuse(rows->import, "wrong_width",
                         "the file has no header and %d columns, but the model's training file had %d; send them all, "
                         "or add a header with the names column_1, column_2, ...",
                         extent, *width);
}

static void add_unnamed_columns(FrameBuilder *frame, TableRows *rows, bool is_typed) {
    Import *import = rows->import;
    const RowSample *sample = &rows->sample;
    int extent = 0, width;
    rows->width = (int)size_max(sample->width, is_typed);
    for (int i = rows->header.first_data; i < sample->row_count; i++)
        extent = (int)size_max(extent, size_min(sample->rows[i].extent, rows->width));
    bool *is_absent = arena_alloc(&import->arena, DATA_MAX_COLUMNS + 1, sizeof *is_absent);
    if (!find_absent_targets(rows, extent, &width, is_absent)) return;
    for (int i = 0, position = 1, before = import->column_count; i < rows->width; i++, position++) {
        while (position <= DATA_MAX_COLUMNS && is_absent[position])
            position++;
        if (frame_add_column(frame, span_of(arena_format(&import->arena, "column_%d", before + position))) < 0) return;
        frame_set_position(frame, i, position, width);
        /* A model's feature is kept even if it is empty. */
        const json_t *trained = import_find_trained(import, span_of(frame_column_builder(frame, i)->name), (size_t)i);
        if (i >= extent && trained && !json_flag_at(trained, "is_target")) extent = i + 1;
    }
    rows->named_width = extent;
    import->has_generated_names = true;
    if (import->options.header == HEADER_UNKNOWN && !import->training_schema)
        import_warn(
            import, "no_header",
            "the first row looks like data, so the columns are named column_1, column_2, ...; if it is a header, "
            "pass header=true%s",
            sample->row_count == 1 ? "; if curl -d dropped the line breaks, use --data-binary" : "");
}

static bool read_sampled(TableRows *rows, bool is_typed) {
    Import *import = rows->import;
    rows->header = header_find(import, &rows->sample);
    FrameBuilder *frame = frame_builder_new(import, rows->unit, rows->sample.dialect.delimiter == ';');
    if (rows->header.rows.main >= 0)
        add_named_columns(frame, rows);
    else
        add_unnamed_columns(frame, rows, is_typed);
    table_rows_survey(rows);
    bool is_read = frame_fill(frame, is_typed ? scan_typed : scan_text, rows);
    frame_builder_free(frame);
    if (!is_read) return false;
    for (int i = rows->width - 1; i >= rows->named_width && frame_column_builder(frame, i)->missing == import->rows;
         i--)
        import_drop_last_column(import);
    table_rows_report(rows);
    return true;
}

/* With no row in the sample, the text is empty or its first row cannot be split. */
static bool refuse_unsampled(const TableRows *rows, Span text, int64_t line) {
    Splitter splitter = splitter_begin(rows->sample.dialect, text, line);
    SplitResult result;
    do
        result = splitter_next(&splitter);
    while (result == SPLIT_ROW);
    splitter_free(&splitter);
    if (result != SPLIT_END) return table_rows_refuse(rows, result, splitter.line);
    return import_refuse(rows->import, "no_rows", "the file is empty: there are no rows of data");
}

static int64_t skip_lines(Span *text, int64_t count) {
    Splitter lines = splitter_begin((Dialect){DELIMITER_NONE, QUOTE_NONE}, *text, 1);
    while (lines.next_line <= count && splitter_next(&lines) == SPLIT_ROW)
        *text = lines.rest;
    splitter_free(&lines);
    return lines.next_line;
}

static bool read_text(TableRows *rows, Dialect dialect, Span text, int64_t lines_to_skip, bool is_typed) {
    int64_t line = skip_lines(&text, size_max(lines_to_skip, rows->import->options.skipped_lines));
    rows->sample = sample_take(rows->import, dialect, text, line);
    bool is_read = rows->sample.row_count > 0 ? read_sampled(rows, is_typed) : refuse_unsampled(rows, text, line);
    arena_free(&rows->sample.arena);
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
    TableRows rows = {.import = import, .blob = blob, .unit = "line"};
    char named = find_sep_line(text);
    Dialect dialect = {import->options.delimiter ? import->options.delimiter : named, import->options.quote};
    import->format = "csv";
    return read_text(&rows, dialect, text, named != '\0', false);
}

bool delimited_read_typed(Import *import, Blob *blob) {
    TableRows rows = {.import = import, .blob = blob, .unit = "row"};
    return read_text(&rows, (Dialect){',', '"'}, blob->span, 0, true);
}
