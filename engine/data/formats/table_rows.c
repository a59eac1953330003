#include "engine/data/formats/table_rows.h"

#include "engine/base/memory.h"
#include "engine/data/cells/frame_builder.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/formats/totals.h"

enum { ADVANCE_BYTES = 4096 };

/* Returns true. */
static bool note(IrregularRows *irregular, const Splitter *row) {
    if (irregular->count++ > 0) return true;
    int column = 0;
    while (column + 1 < row->count && row->cells[column].text.length == 0)
        column++;
    *irregular = (IrregularRows){1, row->line, span_excerpt(span_trim(row->cells[column].text))};
    return true;
}

bool table_rows_refuse(const TableRows *rows, SplitResult result, int64_t line) {
    Import *import = rows->import;
    if (result == SPLIT_UNCLOSED_QUOTE)
        return import_refuse(import, "unclosed_quote",
                             "the quote that opens in line %" PRId64
                             " is not closed at the end of its cell; close it, or "
                             "pass quoting=none if quotes are plain characters in this file",
                             line);
    if (result == SPLIT_TOO_WIDE)
        return import_refuse_size(import, "too_many_columns", "%s %" PRId64 " has more than %d columns", rows->unit,
                                  line, DATA_MAX_COLUMNS);
    return import_refuse_size(import, "cell_too_long", "%s %" PRId64 " is longer than %" PRId64 " bytes", rows->unit,
                              line, DATA_MAX_ROW_BYTES);
}

static bool repeats_header(const TableRows *rows, const Splitter *row, int extent) {
    if (rows->header.rows.main < 0) return false;
    const SampleRow *header = &rows->sample.rows[rows->header.rows.main];
    if (extent != header->extent || extent < 2 || header->values > 0) return false;
    for (int i = extent - 1; i >= 0; i--) {
        Span cell = row->cells[i].text;
        if (i == 0) span_take_prefix(&cell, SPAN("\uFEFF"));
        if (!span_equals(cell, header->cells[i])) return false;
    }
    return true;
}

/* A comment, or a footnote: a line that is not split at all, where rows have several cells. */
static bool is_note(const TableRows *rows, const Splitter *row) {
    Span first = row->cells[0].text;
    if (span_starts_with(first, SPAN("#")) && !row->cells[0].is_quoted && row->count != rows->width)
        return row->count == 1 || span_starts_with(first, SPAN("# ")) || first.length == 1;
    Numeral numeral;
    return row->count == 1 && rows->named_width > 2 && !numeral_parse(first, &numeral);
}

static bool has_more_rows(const TableRows *rows, const Splitter *after) {
    Splitter splitter = splitter_begin(after->dialect, after->rest, 0);
    SplitResult result;
    while ((result = splitter_next(&splitter)) == SPLIT_ROW)
        if (cells_extent(splitter.cells, splitter.count) > (rows->width > 1)) break;
    splitter_free(&splitter);
    return result != SPLIT_END;
}

/* The last row, if it alone starts with "Total". Elsewhere that word is a label like any other. */
static bool is_total_row(TableRows *rows, const Splitter *row) {
    if (rows->irregularities.has_earlier_total || rows->width < 2 || !totals_is_name(row->cells[0].text)) return false;
    rows->irregularities.has_earlier_total = true;
    return row->line > rows->first.next_line + 1 && !rows->import->options.keeps_all_rows && !has_more_rows(rows, row);
}

static bool is_stray(TableRows *rows, const Splitter *row) {
    if (rows->next_stray == rows->strays.count || rows->strays.rows[rows->next_stray].line != row->line) return false;
    Irregularities *irregularities = &rows->irregularities;
    bool is_total = rows->strays.rows[rows->next_stray].kind == STRAY_TOTAL;
    while (rows->next_stray < rows->strays.count && rows->strays.rows[rows->next_stray].line == row->line)
        rows->next_stray++;
    return note(is_total ? &irregularities->totals : &irregularities->notes, row);
}

/* Of a blank row: whether it has more than delimiters, or may have had before the dialect's filler was trimmed. */
static bool has_separators(const Splitter *row) {
    if (row->dialect.filler) return true;
    for (int i = 0; i < row->count; i++)
        if (span_trim(row->cells[i].text).length > 0) return true;
    return false;
}

static bool is_skipped(TableRows *rows, const Splitter *row, int extent) {
    Irregularities *irregularities = &rows->irregularities;
    if (extent == 0 && row->count >= rows->width) note(&irregularities->empty_rows, row);
    if (extent == 0 && has_separators(row)) note(&irregularities->separators, row);
    if (extent == 0 || is_stray(rows, row)) return true;
    if (repeats_header(rows, row, extent)) return note(&irregularities->headers, row);
    if (is_note(rows, row) && !rows->import->options.keeps_all_rows) return note(&irregularities->notes, row);
    if (is_total_row(rows, row)) return note(&irregularities->totals, row);
    irregularities->last_line = row->line;
    return false;
}

static bool check_width(TableRows *rows, const Splitter *row, int extent) {
    if (row->count < rows->named_width) note(&rows->irregularities.short_rows, row);
    if (extent <= rows->width || rows->is_surveying) return true;
    return import_refuse(rows->import, "ragged_row",
                         "%s %" PRId64 " has %d cells where the table has %d; put quotes around a cell that holds "
                         "the delimiter, or pass delimiter= or skip= if the table was not found",
                         rows->unit, row->line, extent, rows->width);
}

/* In a table of one column, "" is how writers keep a missing cell from looking like an empty line. */
static int extent_of(const TableRows *rows, const Splitter *row) {
    if (rows->width == 1 && row->count == 1 && row->cells[0].is_quoted) return 1;
    int extent = cells_extent(row->cells, row->count);
    while (extent > rows->width && span_trim(row->cells[extent - 1].text).length == 0)
        extent--;
    return extent;
}

static Splitter splitter_after(const Splitter *row) {
    return splitter_begin(row->dialect, row->rest, row->next_line);
}

static void advance(TableRows *rows) {
    const Splitter *row = &rows->row;
    if (rows->is_surveying)
        blob_release(rows->blob, row->rest.bytes);
    else
        import_advance(rows->import, rows->blob, row->rest.bytes);
    rows->next_advance = span_end(span_first(row->rest, ADVANCE_BYTES));
    if (rows->next_advance == span_end(row->rest) && rows->last_advances[1].rest.length <= 2 * ADVANCE_BYTES) return;
    rows->last_advances[0] = rows->last_advances[1];
    rows->last_advances[1] = splitter_after(row);
}

int table_rows_next(TableRows *rows) {
    Splitter *row = &rows->row;
    SplitResult result;
    for (rows->follows_gap = false; (result = splitter_next(row)) == SPLIT_ROW; rows->follows_gap = true) {
        int extent = extent_of(rows, row);
        if (row->rest.bytes >= rows->next_advance) advance(rows);
        if (!is_skipped(rows, row, extent)) return check_width(rows, row, extent) ? extent : 0;
    }
    rows->has_ended = result == SPLIT_END;
    if (!rows->has_ended) table_rows_refuse(rows, result, row->line);
    return 0;
}

static void begin_at(TableRows *rows, Splitter start) {
    rows->row = rows->last_advances[0] = rows->last_advances[1] = start;
    rows->irregularities = (Irregularities){0};
    rows->next_stray = 0;
    rows->has_ended = false;
    rows->next_advance = start.rest.bytes;
}

void table_rows_begin_scan(TableRows *rows) {
    begin_at(rows, rows->first);
}

static void survey_rows(TableRows *rows, int64_t most_rows) {
    Survey *survey = survey_begin(rows->import, &rows->sample, rows->header.first_data, rows->width);
    rows->strays = (StrayRows){0};
    rows->is_surveying = true;
    begin_at(rows, rows->first);
    for (int64_t count = 0; count <= most_rows && table_rows_next(rows) > 0; count++)
        survey_add(survey, &rows->row, rows->follows_gap);
    splitter_free(&rows->row);
    rows->is_surveying = false;
    rows->strays = survey_finish(survey, rows->has_ended);
    rows->partial_survey = rows->has_ended ? NULL : survey;
}

void table_rows_survey(TableRows *rows) {
    const SampleRow *above = &rows->sample.rows[size_max(rows->header.first_data - 1, 0)];
    Splitter splitter = splitter_begin(rows->sample.dialect, above->from_here, above->line);
    /* The sample keeps where each row starts, and has no empty ones, so the data is found by passing the row above. */
    if (rows->header.first_data > 0) splitter_next(&splitter);
    rows->first = splitter_after(&splitter);
    rows->first.dialect.width = rows->width;
    splitter_free(&splitter);
    if (rows->import->options.keeps_all_rows || import_is_legacy(rows->import) || error_is_set(rows->import->error))
        return;
    survey_rows(rows, frame_sample_rows(rows->width));
    if (rows->partial_survey && rows->strays.count > 0) survey_rows(rows, DATA_MAX_ROWS);
}

static bool suspects_last_rows(TableRows *rows, ColumnBuilder *const *columns) {
    TableRows tail = *rows;
    tail.is_surveying = true;
    begin_at(&tail, rows->last_advances[0]);
    bool is_suspected = false;
    while (!is_suspected && table_rows_next(&tail) > 0)
        is_suspected = survey_suspects(rows->partial_survey, &tail.row, tail.follows_gap, columns);
    splitter_free(&tail.row);
    return is_suspected;
}

bool table_rows_end_scan(TableRows *rows, ColumnBuilder *const *columns) {
    splitter_free(&rows->row);
    if (!rows->has_ended || !rows->partial_survey) return true;
    bool is_suspected = suspects_last_rows(rows, columns);
    rows->partial_survey = NULL;
    if (is_suspected) survey_rows(rows, DATA_MAX_ROWS);
    return rows->strays.count == 0;
}

static void report(const TableRows *rows, const IrregularRows *irregular, const char *code, const char *what) {
    if (irregular->count == 0) return;
    const char *start = irregular->start.text;
    const char *quoted = *start ? arena_format(&rows->import->arena, " (\"%s\")", start) : "";
    import_warn(rows->import, code, "%s: %" PRId64 " %s%s, from %s %" PRId64 "%s", what, irregular->count, rows->unit,
                irregular->count == 1 ? "" : "s", rows->unit, irregular->line, quoted);
}

void table_rows_report(const TableRows *rows) {
    const SampleRow *sampled = rows->sample.rows;
    const HeaderPosition *header = &rows->header;
    int titles = header->rows.first >= 0 ? header->rows.first : header->first_data;
    IrregularRows above = {titles, sampled[0].line, span_excerpt(sampled[0].cells[0])};
    report(rows, &above, "skipped_rows", "skipped above the table (pass skip=0 to keep it)");
    if (header->rows.first < header->rows.last) {
        IrregularRows joined = {header->rows.last - header->rows.first + 1, sampled[header->rows.first].line};
        report(rows, &joined, "joined_header", "joined into the columns' names");
    }
    if (header->rows.last >= 0 && header->first_data > header->rows.last + 1) {
        const SampleRow *units = &sampled[header->rows.last + 1];
        IrregularRows under = {header->first_data - header->rows.last - 1, units->line,
                               span_excerpt(units->cells[units->extent - 1])};
        report(rows, &under, "skipped_rows", "skipped as units under the header");
    }
    report(rows, &rows->irregularities.notes, "skipped_rows", "skipped as a note (pass all_rows=true to keep it)");
    report(rows, &rows->irregularities.separators, "skipped_rows", "skipped as nothing but separators");
    report(rows, &rows->irregularities.headers, "skipped_rows", "skipped as a repeat of the header");
    report(rows, &rows->irregularities.totals, "skipped_rows", "skipped as totals (pass all_rows=true to keep them)");
    report(rows, &rows->irregularities.short_rows, "short_rows", "too few cells, so the last columns are missing");
    /* Whoever pairs predictions with the rows that they sent must hear that some have none. */
    if (rows->import->training_schema && rows->irregularities.empty_rows.line < rows->irregularities.last_line)
        report(rows, &rows->irregularities.empty_rows, "skipped_rows", "skipped as empty, so the later rows move up");
}
