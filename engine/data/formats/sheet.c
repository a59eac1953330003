#include "engine/data/formats/sheet.h"

#include "engine/base/memory.h"
#include "engine/data/cells/numeral.h"

enum { LINE_BYTES = 4096 };

/* The ranges lie in a Buffer, and are sorted by their top rows once all are known. */
typedef struct {
    Buffer bytes;
    size_t next; /* the first that the rows have not reached */
} RangeList;

typedef struct {
    bool has_result;         /* some formula in it was calculated */
    int last_mean_row;       /* of its latest formula that takes the mean or the like of other rows */
    bool has_moving_means;   /* one such formula takes in the one above it */
    int run_top, run_bottom; /* the rows of its latest unbroken run of numbers */

    size_t start, length; /* of the current row's cell, as CSV */
    bool is_number;

    CellRange merged; /* the last merged range that began in this column */
    Buffer merged_text;
} SheetColumn;

struct Sheet {
    const Workbook *workbook;
    Import *import;
    bool is_measuring;
    int first_column, last_column; /* that hold a value anywhere in the sheet */
    SheetColumn *columns;
    RangeList merged, totals;

    int row;
    Buffer row_text;
    bool has_typed_number, has_summary;
    int64_t row_uncalculated;

    BlobWriter csv;
    char line[LINE_BYTES]; /* what is still to be appended to that */
    int64_t line_length;
    int written_rows, last_data_row;
    int64_t uncalculated;
    struct {
        int count, first_row;
    } skipped_totals;
};

static bool is_in_grid(CellRange range) {
    return range.top >= 1 && range.top <= range.bottom && range.bottom <= SHEET_LAST_ROW && range.left >= 1 &&
           range.left <= range.right && range.right <= SHEET_LAST_COLUMN;
}

static void add_range(Sheet *sheet, RangeList *list, CellRange range) {
    if (!sheet->is_measuring || sheet->workbook->is_legacy || !is_in_grid(range)) return;
    if (!buffer_append(&list->bytes, &range, sizeof range))
        import_refuse_size(sheet->import, "too_many_ranges", "the sheet has more than %d merged ranges",
                           DATA_MAX_MERGED_RANGES);
}

void sheet_add_merged(Sheet *sheet, CellRange range) {
    add_range(sheet, &sheet->merged, range);
}

void sheet_add_totalled_table(Sheet *sheet, CellRange range) {
    add_range(sheet, &sheet->totals, (CellRange){range.bottom, range.left, range.bottom, range.right});
}

static int compare_tops(const void *a, const void *b) {
    return ((const CellRange *)a)->top - ((const CellRange *)b)->top;
}

static void sort_ranges(RangeList *list) {
    if (list->bytes.length > 0)
        qsort(list->bytes.bytes, list->bytes.length / sizeof(CellRange), sizeof(CellRange), compare_tops);
}

/* The next range that starts in this row, or NULL. */
static const CellRange *take_range(RangeList *list, int row) {
    const CellRange *ranges = (const CellRange *)list->bytes.bytes;
    while (list->next < list->bytes.length / sizeof *ranges && ranges[list->next].top <= row)
        if (ranges[list->next++].top == row) return &ranges[list->next - 1];
    return NULL;
}

static void append_to_csv(Sheet *sheet, Span text) {
    if (import_count_unpacked(sheet->import, text.length)) blob_writer_append(&sheet->csv, text.bytes, text.length);
}

static void flush_line(Sheet *sheet) {
    append_to_csv(sheet, (Span){sheet->line, sheet->line_length});
    sheet->line_length = 0;
}

static inline void emit(Sheet *sheet, Span text) {
    if (sheet->line_length + text.length > LINE_BYTES) flush_line(sheet);
    if (text.length > LINE_BYTES) {
        append_to_csv(sheet, text);
        return;
    }
    memcpy(sheet->line + sheet->line_length, text.bytes, (size_t)text.length);
    sheet->line_length += text.length;
}

static Span text_in_row(const Sheet *sheet, const SheetColumn *column) {
    return (Span){buffer_text(&sheet->row_text) + column->start, (int64_t)column->length};
}

static Span text_of_merged(const SheetColumn *column) {
    return (Span){buffer_text(&column->merged_text), (int64_t)column->merged_text.length};
}

static void begin_merged_ranges(Sheet *sheet) {
    for (const CellRange *range; (range = take_range(&sheet->merged, sheet->row));) {
        SheetColumn *column = &sheet->columns[range->left];
        if (column->length == 0 || column->merged.top == sheet->row) continue;
        column->merged = *range;
        buffer_clear(&column->merged_text);
        column->merged_text.limit = SIZE_HUGE;
        buffer_append(&column->merged_text, text_in_row(sheet, column).bytes, column->length);
    }
}

/* A table may have others beside it, so only its own cells go. */
static bool clear_declared_totals(Sheet *sheet) {
    bool is_cleared = false;
    for (const CellRange *range; (range = take_range(&sheet->totals, sheet->row)); is_cleared = true)
        for (int i = range->left; i <= range->right; i++)
            sheet->columns[i].length = 0;
    return is_cleared;
}

/* A title, a note or the name of a group of columns is merged sideways only for its looks. Data is a row with a
 * number of its own, or one with several values that follows such a row. */
static bool is_data_row(const Sheet *sheet) {
    int values = 0;
    for (int i = sheet->first_column; i <= sheet->last_column; i++) {
        const SheetColumn *column = &sheet->columns[i];
        bool is_wide = column->merged.top == sheet->row && column->merged.right > i;
        if (column->length > 0 && column->is_number && !is_wide) return true;
        values += column->length > 0 || column->merged.bottom >= sheet->row;
    }
    return values > 1 && sheet->last_data_row > 0 && sheet->last_data_row == sheet->row - 1;
}

static void write_row(Sheet *sheet) {
    bool is_data = sheet->merged.bytes.length > 0 && is_data_row(sheet);
    if (is_data) sheet->last_data_row = sheet->row;
    for (; sheet->written_rows + 1 < sheet->row; sheet->written_rows++)
        emit(sheet, SPAN("\n"));
    const SheetColumn *anchor = NULL; /* of the merged range that covers the cell */
    for (int i = sheet->first_column; i <= sheet->last_column; i++) {
        const SheetColumn *column = &sheet->columns[i];
        if (anchor && (!is_data || anchor->merged.right < i)) anchor = NULL;
        if (column->merged.bottom >= sheet->row) anchor = column;
        emit(sheet, anchor ? text_of_merged(anchor) : text_in_row(sheet, column));
        emit(sheet, (Span){i < sheet->last_column ? "," : "\n", 1});
    }
    sheet->written_rows++;
}

static void end_row(Sheet *sheet) {
    bool may_skip = !sheet->import->options.keeps_all_rows, is_declared = may_skip && clear_declared_totals(sheet);
    bool is_summary = may_skip && sheet->has_summary && !sheet->has_typed_number;
    if ((is_declared || is_summary) && sheet->skipped_totals.count++ == 0) sheet->skipped_totals.first_row = sheet->row;
    if (!is_declared && !is_summary) sheet->uncalculated += sheet->row_uncalculated;
    if (sheet->row_text.length > 0) {
        begin_merged_ranges(sheet);
        if (!is_summary) write_row(sheet);
        for (int i = sheet->first_column; i <= sheet->last_column; i++)
            sheet->columns[i].length = 0;
        if (is_summary) import_count_unpacked(sheet->import, sheet->last_column - sheet->first_column);
    }
    buffer_clear(&sheet->row_text);
    sheet->has_typed_number = sheet->has_summary = false;
    sheet->row_uncalculated = 0;
}

static void append_quoted(Buffer *csv, Span text) {
    buffer_append_text(csv, "\"");
    for (const char *quote; (quote = memchr(text.bytes, '"', (size_t)text.length));) {
        buffer_append(csv, text.bytes, (size_t)(quote + 1 - text.bytes));
        buffer_append_text(csv, "\"");
        text = span_between(quote + 1, span_end(text));
    }
    buffer_append(csv, text.bytes, (size_t)text.length);
    buffer_append_text(csv, "\"");
}

static void keep_value(Sheet *sheet, const SheetCell *cell) {
    const Workbook *workbook = sheet->workbook;
    bool has_style = cell->style >= 0 && cell->style < workbook->style_count;
    NumberFormat format = has_style ? workbook->styles[cell->style] : (NumberFormat){SHOWN_AS_NUMBER};
    double number = cell->is_number ? numeral_parse_plain(cell->text) : NAN;
    if (workbook->is_legacy && number < 0) format.kind = SHOWN_AS_NUMBER;
    ShownNumber shown = number_format_apply(format, number, workbook->counts_from_1904);
    if (shown.text[0] && !workbook->is_legacy)
        shown.text[strcspn(shown.text, "Z")] = '\0'; /* a workbook's times have no zone */

    SheetColumn *column = &sheet->columns[cell->column];
    column->start = sheet->row_text.length;
    if (shown.text[0])
        append_quoted(&sheet->row_text, span_of(shown.text));
    else if (isnan(number))
        append_quoted(&sheet->row_text, cell->text);
    else
        buffer_append(&sheet->row_text, cell->text.bytes, (size_t)cell->text.length);
    column->length = sheet->row_text.length - column->start;
    column->is_number = !isnan(number);
    sheet->has_typed_number |= column->is_number && !cell->is_formula;
    if (sheet->row_text.overflowed)
        import_refuse_size(sheet->import, "cell_too_long", "row %d is longer than %" PRId64 " bytes", cell->row,
                           DATA_MAX_ROW_BYTES);
}

static bool reads_own_column(const SheetCell *cell) {
    CellRange range = cell->summed;
    return range.left == cell->column && range.right == cell->column &&
           (range.bottom < cell->row || range.top > cell->row);
}

/* A mean of only the last few rows carries a series on, as a forecast does. A run's first number may be a header. */
static bool is_summary(const SheetColumn *column, const SheetCell *cell) {
    bool is_of_last_rows = column->run_bottom == cell->row - 1 && cell->summed.bottom == column->run_bottom &&
                           cell->summed.top > column->run_top + 1;
    return reads_own_column(cell) && (cell->is_sum || !(column->has_moving_means || is_of_last_rows));
}

static void measure_mean(SheetColumn *column, const SheetCell *cell) {
    column->has_moving_means |= column->last_mean_row == cell->row - 1 && cell->summed.bottom == cell->row - 1;
    column->last_mean_row = cell->row;
}

static void measure_cell(Sheet *sheet, const SheetCell *cell) {
    if (reads_own_column(cell) && !cell->is_sum) measure_mean(&sheet->columns[cell->column], cell);
    sheet->columns[cell->column].has_result |= cell->is_formula && !cell->is_placeholder;
    if (cell->text.length == 0) return;
    sheet->first_column = (int)size_min(sheet->first_column, cell->column);
    sheet->last_column = (int)size_max(sheet->last_column, cell->column);
}

static void convert_cell(Sheet *sheet, const SheetCell *cell) {
    if (cell->row != sheet->row) end_row(sheet);
    sheet->row = cell->row;
    SheetColumn *column = &sheet->columns[cell->column];
    if (is_summary(column, cell)) {
        sheet->has_summary = !sheet->workbook->is_legacy;
    } else if (cell->is_number) {
        if (column->run_bottom != cell->row - 1) column->run_top = cell->row;
        column->run_bottom = cell->row;
    }
    /* Among calculated results, a 0 is a result too. */
    bool is_absent = cell->is_number && cell->text.length == 0;
    if (cell->is_placeholder && (is_absent || !column->has_result))
        sheet->row_uncalculated++;
    else if (cell->text.length > 0)
        keep_value(sheet, cell);
}

void sheet_add_cell(Sheet *sheet, const SheetCell *cell) {
    if (!is_in_grid((CellRange){cell->row, cell->column, cell->row, cell->column}))
        workbook_refuse_damage(sheet->import, "it has a cell outside Excel's grid");
    else if (cell->text.length == 0 && !cell->is_formula)
        return;
    else if (sheet->is_measuring)
        measure_cell(sheet, cell);
    else if (cell->row < sheet->row)
        workbook_refuse_damage(sheet->import, "the cells of row %d are out of order", cell->row);
    else
        convert_cell(sheet, cell);
}

static void report(const Sheet *sheet) {
    int totals = sheet->skipped_totals.count;
    if (totals > 0)
        import_warn(sheet->import, "skipped_rows",
                    "skipped as the workbook's own totals (pass all_rows=true to keep them): %d row%s, from row %d",
                    totals, totals == 1 ? "" : "s", sheet->skipped_totals.first_row);
    if (sheet->uncalculated > 0)
        import_warn(sheet->import, "formulas_without_values",
                    "%" PRId64 " of the sheet's formulas have no saved result and are read as missing; open the "
                    "workbook in a spreadsheet and save it",
                    sheet->uncalculated);
}

/* The first scan finds the ranges, which follow the cells, and the columns that are used. */
void sheet_convert(const Workbook *workbook, SheetScan *scan, void *context, int fewest_columns, Blob *csv) {
    Import *import = workbook->import;
    RangeList no_ranges = {{.limit = DATA_MAX_MERGED_RANGES * sizeof(CellRange)}};
    Sheet sheet = {.workbook = workbook,
                   .import = import,
                   .is_measuring = true,
                   .first_column = SHEET_LAST_COLUMN,
                   .columns = memory_alloc(SHEET_LAST_COLUMN + 1, sizeof(SheetColumn)),
                   .merged = no_ranges,
                   .totals = no_ranges,
                   .row_text = {.limit = DATA_MAX_ROW_BYTES},
                   .csv = blob_writer_begin(import->store.folder, import->error)};
    scan(&sheet, context);
    if (sheet.last_column - sheet.first_column + 1 >= fewest_columns && !error_is_set(import->error)) {
        sheet.is_measuring = false;
        sort_ranges(&sheet.merged);
        sort_ranges(&sheet.totals);
        scan(&sheet, context);
        end_row(&sheet);
        flush_line(&sheet);
        report(&sheet);
    }
    for (int i = sheet.first_column; i <= sheet.last_column; i++)
        buffer_free(&sheet.columns[i].merged_text);
    free(sheet.columns);
    buffer_free(&sheet.merged.bytes);
    buffer_free(&sheet.totals.bytes);
    buffer_free(&sheet.row_text);
    blob_writer_finish(&sheet.csv, csv);
}
