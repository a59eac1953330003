/* A workbook of Excel 5 to 2003. libgsf opens the file, and the few records that make up a table are read here: FreeXL,
 * Debian's only library for those, drops every formula's result and knows no merged cells. */
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/formats/compound_file.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/sheet.h"
#include "engine/data/formats/xls_records.h"

#include <stdio.h>

enum {
    RECORD_FORMULA = 0x06,
    RECORD_END = 0x0A,
    RECORD_DATE_1904 = 0x22,
    RECORD_PASSWORD = 0x2F,
    RECORD_CODE_PAGE = 0x42,
    RECORD_SHEET = 0x85,
    RECORD_SHORT_NUMBERS = 0xBD,
    RECORD_RICH_TEXT = 0xD6,
    RECORD_STYLE = 0xE0,
    RECORD_MERGED = 0xE5,
    RECORD_STRINGS = 0xFC,
    RECORD_SHARED_TEXT = 0xFD,
    RECORD_NUMBER = 0x203,
    RECORD_TEXT = 0x204,
    RECORD_BOOLEAN_OR_ERROR = 0x205,
    RECORD_FORMULA_TEXT = 0x207,
    RECORD_SHORT_NUMBER = 0x27E,
    RECORD_FORMAT = 0x41E,
    RECORD_BEGIN = 0x809,
};

enum { VERSION_OF_1997 = 0x600, MAC_ROMAN = 10000, CALCULATE_ON_LOAD = 2 };
enum { RESULT_TEXT, RESULT_BOOLEAN, RESULT_ERROR, RESULT_EMPTY };

/* Where a record of cells starts. */
typedef struct {
    int row;
    const char *start;
} CellRecord;

typedef struct {
    Workbook workbook;
    Blob stream;
    Records records;
    Buffer cell_records; /* of the current sheet */
    int64_t sheet_offset;
} Reader;

static int take_word(Reader *reader) {
    return (int)records_take(&reader->records, 2);
}

static void go_to(Reader *reader, const char *start) {
    reader->records.rest = span_between(start, span_end(reader->stream.span));
}

static void read_sheet_entry(Reader *reader) {
    Records *records = &reader->records;
    int64_t offset = (int64_t)records_take(records, 4);
    bool is_hidden = records_take(records, 1) & 3, is_worksheet = records_take(records, 1) == 0;
    const char *name = records_take_text(records, 1).bytes;
    SheetEntry *sheet = is_worksheet ? workbook_add_sheet(&reader->workbook, name, is_hidden) : NULL;
    if (sheet) sheet->offset = size_min(offset, reader->stream.span.length);
}

static void read_strings(Reader *reader) {
    Records *records = &reader->records;
    records_skip(records, 4);
    for (uint64_t left = records_take(records, 4); left > 0 && !error_is_set(records->import->error); left--)
        workbook_add_string(&reader->workbook, records_take_text(records, 2));
}

static void read_global_record(Reader *reader) {
    Records *records = &reader->records;
    Workbook *workbook = &reader->workbook;
    int number;
    switch (records->type) {
    case RECORD_PASSWORD: workbook_refuse_password(workbook->import); break;
    case RECORD_DATE_1904: workbook->counts_from_1904 = take_word(reader) == 1; break;
    case RECORD_CODE_PAGE:
        number = take_word(reader);
        snprintf(records->code_page, sizeof records->code_page, number == MAC_ROMAN ? "MACINTOSH" : "CP%d", number);
        break;
    case RECORD_FORMAT:
        number = take_word(reader);
        workbook_add_format(workbook, number, records_take_text(records, records->is_unicode ? 2 : 1).bytes);
        break;
    case RECORD_STYLE:
        records_skip(records, 2);
        workbook_add_style(workbook, take_word(reader));
        break;
    case RECORD_SHEET: read_sheet_entry(reader); break;
    case RECORD_STRINGS: read_strings(reader); break;
    default: break;
    }
}

static bool begin_substream(Reader *reader, int64_t offset) {
    go_to(reader, reader->stream.span.bytes + offset);
    return (records_next(&reader->records) && reader->records.type == RECORD_BEGIN) ||
           workbook_refuse_damage(reader->workbook.import, "a part does not start where it should");
}

static void read_globals(Reader *reader) {
    Records *records = &reader->records;
    if (!begin_substream(reader, 0)) return;
    records->is_unicode = take_word(reader) >= VERSION_OF_1997;
    while (records_next(records) && records->type != RECORD_END)
        read_global_record(reader);
}

static double double_of(uint64_t bits) {
    double number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

/* 30 bits of an integer or of a double's top, and a bit that says to divide by 100. */
static double take_short_number(Reader *reader) {
    uint32_t bits = (uint32_t)records_take(&reader->records, 4), value = bits & ~3u;
    double number = bits & 2 ? (int32_t)value / 4.0 : double_of((uint64_t)value << 32);
    return bits & 1 ? number / 100 : number;
}

static void add_text(Sheet *sheet, SheetCell cell, Span text) {
    cell.text = span_trim(text);
    sheet_add_cell(sheet, &cell);
}

static void add_number(Sheet *sheet, SheetCell cell, double number) {
    cell.is_number = true;
    add_text(sheet, cell, span_of(isfinite(number) ? text_from_double(number).text : SHEET_ERROR_TEXT));
}

static Span boolean_or_error(bool is_true, bool is_error) {
    if (is_error) return SPAN(SHEET_ERROR_TEXT);
    return is_true ? SPAN("true") : SPAN("false");
}

/* A formula's tokens are in postfix order: perhaps SUBTOTAL's small integer, then an area, then the function. */
static CellRange take_summed_range(Reader *reader, bool *is_sum) {
    enum { TOKEN_INTEGER = 0x1E, TOKEN_AREA = 0x25, TOKEN_SUM = 0x1019, TOKEN_CALL = 0x02, SUMMARY_BYTES = 13 };
    enum { SUM = 4, AVERAGE, MINIMUM, MAXIMUM, MEDIAN = 227, SUBTOTAL = 344 };
    static const int FUNCTIONS[] = {SUM, AVERAGE, MINIMUM, MAXIMUM, MEDIAN, SUBTOTAL};
    Records *records = &reader->records;
    int length = take_word(reader);
    bool has_integer = length == SUMMARY_BYTES + 3 && records_take(records, 1) == TOKEN_INTEGER && take_word(reader);
    if (!records->is_unicode || (length != SUMMARY_BYTES && !has_integer) || records_take(records, 1) != TOKEN_AREA)
        return (CellRange){0};
    CellRange range;
    range.top = take_word(reader) + 1;
    range.bottom = take_word(reader) + 1;
    range.left = (take_word(reader) & 0x3FFF) + 1;
    range.right = (take_word(reader) & 0x3FFF) + 1;
    int token = take_word(reader), function = take_word(reader);
    *is_sum = token == TOKEN_SUM || function == SUM || function == SUBTOTAL;
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++)
        if (token == TOKEN_SUM || ((token & 0x1F) == TOKEN_CALL && function == FUNCTIONS[i])) return range;
    return (CellRange){0};
}

/* A result that is a text is in a record of its own, which one with a shared formula may come before. */
static Span take_formula_text(Records *records) {
    for (int i = 0; i < 2 && records_next(records); i++)
        if (records->type == RECORD_FORMULA_TEXT) return records_take_text(records, 2);
    return SPAN("");
}

static void add_formula(Reader *reader, Sheet *sheet, SheetCell cell) {
    uint64_t result = records_take(&reader->records, 8);
    bool needs_calculation = take_word(reader) & CALCULATE_ON_LOAD, is_number = result >> 48 != 0xFFFF;
    uint8_t kind = (uint8_t)result;
    records_skip(&reader->records, 4);
    cell.is_formula = true;
    cell.is_placeholder = is_number ? result == 0 && needs_calculation : kind == RESULT_EMPTY;
    cell.summed = take_summed_range(reader, &cell.is_sum);
    if (is_number)
        add_number(sheet, cell, double_of(result));
    else if (kind == RESULT_BOOLEAN || kind == RESULT_ERROR)
        add_text(sheet, cell, boolean_or_error((uint8_t)(result >> 16), kind == RESULT_ERROR));
    else
        add_text(sheet, cell, kind == RESULT_TEXT ? take_formula_text(&reader->records) : SPAN(""));
}

static void add_cells(Reader *reader, Sheet *sheet) {
    Records *records = &reader->records;
    SheetCell cell = {.row = take_word(reader) + 1};
    cell.column = take_word(reader) + 1;
    cell.style = take_word(reader);
    int value;
    switch (records->type) {
    case RECORD_NUMBER: add_number(sheet, cell, double_of(records_take(records, 8))); break;
    case RECORD_SHORT_NUMBER:
    case RECORD_SHORT_NUMBERS: /* each further one has a style before it, and the last column follows them */
        add_number(sheet, cell, take_short_number(reader));
        while (records->fields.length >= 6) {
            cell.column++;
            cell.style = take_word(reader);
            add_number(sheet, cell, take_short_number(reader));
        }
        break;
    case RECORD_SHARED_TEXT:
        add_text(sheet, cell, workbook_string(&reader->workbook, (double)records_take(records, 4), cell.row));
        break;
    case RECORD_BOOLEAN_OR_ERROR:
        value = take_word(reader);
        add_text(sheet, cell, boolean_or_error(value & 0xFF, value >> 8));
        break;
    case RECORD_FORMULA: add_formula(reader, sheet, cell); break;
    default: add_text(sheet, cell, records_take_text(records, 2));
    }
}

static bool holds_cells(int type) {
    static const int TYPES[] = {RECORD_NUMBER, RECORD_SHORT_NUMBER, RECORD_SHORT_NUMBERS,    RECORD_SHARED_TEXT,
                                RECORD_TEXT,   RECORD_RICH_TEXT,    RECORD_BOOLEAN_OR_ERROR, RECORD_FORMULA};
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (type == TYPES[i]) return true;
    return false;
}

static void add_merged_ranges(Reader *reader, Sheet *sheet) {
    for (int left = take_word(reader); left > 0 && !error_is_set(reader->workbook.import->error); left--) {
        CellRange range;
        range.top = take_word(reader) + 1;
        range.bottom = take_word(reader) + 1;
        range.left = take_word(reader) + 1;
        range.right = take_word(reader) + 1;
        sheet_add_merged(sheet, range);
    }
}

/* A chart in the sheet is a part inside its part, with cells of its own. */
static void list_cell_records(Reader *reader, Sheet *sheet) {
    Records *records = &reader->records;
    buffer_clear(&reader->cell_records);
    for (int64_t depth = begin_substream(reader, reader->sheet_offset); depth > 0;) {
        const char *start = records->rest.bytes;
        if (!records_next(records) || !import_count_unpacked(records->import, records->rest.bytes - start)) return;
        depth += (records->type == RECORD_BEGIN) - (records->type == RECORD_END);
        if (depth == 1 && records->type == RECORD_MERGED) add_merged_ranges(reader, sheet);
        if (depth != 1 || !holds_cells(records->type)) continue;
        if (!buffer_append(&reader->cell_records, &(CellRecord){take_word(reader), start}, sizeof(CellRecord)))
            error_set(records->import->error, ERROR_INTERNAL, "out_of_memory", "the system refused memory for a sheet");
    }
}

static int compare_records(const void *a, const void *b) {
    const CellRecord *first = a, *second = b;
    if (first->row != second->row) return first->row - second->row;
    return (first->start > second->start) - (first->start < second->start);
}

/* Some writers save rows in the order in which they were filled. */
static void scan_sheet(Sheet *sheet, void *context) {
    Reader *reader = context;
    list_cell_records(reader, sheet);
    CellRecord *cells = (CellRecord *)reader->cell_records.bytes;
    size_t count = reader->cell_records.length / sizeof *cells;
    if (count > 0) qsort(cells, count, sizeof *cells, compare_records);
    for (size_t i = 0; i < count; i++) {
        go_to(reader, cells[i].start);
        if (!records_next(&reader->records)) return;
        add_cells(reader, sheet);
    }
}

static void convert_sheet(void *context, const SheetEntry *entry, int fewest_columns, Blob *csv) {
    Reader *reader = context;
    reader->sheet_offset = entry->offset;
    sheet_convert(&reader->workbook, scan_sheet, reader, fewest_columns, csv);
}

bool xls_read(Import *import, Blob *blob) {
    Reader reader = {workbook_begin(import, "xls"), .records = {import, .code_page = "CP1252"},
                     .cell_records = {.limit = SIZE_HUGE}};
    reader.workbook.is_legacy = false; /* release 1.0.0 refused this format */
    if (compound_file_extract_workbook(import, blob->span, &reader.stream)) read_globals(&reader);
    bool is_read = workbook_finish(&reader.workbook, convert_sheet, &reader);
    records_free(&reader.records);
    buffer_free(&reader.cell_records);
    blob_close(&reader.stream);
    return is_read;
}
