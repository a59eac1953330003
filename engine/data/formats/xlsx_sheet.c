#include "engine/data/formats/xlsx_sheet.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/date.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/formats/xml.h"

#include <stdio.h>

enum { LAST_ROW = 1 << 20, LAST_COLUMN = 1 << 14, DAYS_1904_TO_1970 = 24107, LAST_DAY = 2958465 };

/* Gathers a cell's text from <v>, or from the <t> of each run but the phonetic ones. */
typedef struct {
    Import *import;
    Buffer text;
    bool is_inside, is_phonetic;
} TextCollector;

static void collect_tag(TextCollector *collector, const char *name, bool is_start) {
    if (text_equals(name, "rPh")) collector->is_phonetic = is_start;
    if (text_equals(name, "t") || text_equals(name, "v")) collector->is_inside = is_start && !collector->is_phonetic;
}

/* The context of either parse starts with its TextCollector. */
static void collect_text(void *context, Span text) {
    TextCollector *collector = context;
    if (collector->is_inside && !buffer_append(&collector->text, text.bytes, (size_t)text.length))
        import_refuse_size(collector->import, "cell_too_long", "a cell is longer than %" PRId64 " bytes",
                           DATA_MAX_CELL_BYTES);
}

typedef struct {
    TextCollector collector;
    BlobWriter bytes, offsets;
} Strings;

static void start_in_strings(void *context, const char *name, const char **attributes) {
    (void)attributes;
    collect_tag(context, name, true);
}

static void end_in_strings(void *context, const char *name) {
    Strings *strings = context;
    Buffer *text = &strings->collector.text;
    collect_tag(context, name, false);
    if (!text_equals(name, "si")) return;
    blob_writer_append(&strings->offsets, &strings->bytes.length, sizeof(int64_t));
    blob_writer_append(&strings->bytes, buffer_text(text), (int64_t)text->length + 1);
    buffer_clear(text);
}

bool xlsx_read_strings(Workbook *workbook, Blob *xml) {
    Import *import = workbook->import;
    BlobWriter empty = blob_writer_begin(import->store.folder, import->error);
    Strings strings = {{import, .text = {.limit = DATA_MAX_CELL_BYTES}}, empty, empty};
    xml_parse(import, xml, &(XmlHandlers){start_in_strings, end_in_strings, collect_text}, &strings);
    buffer_free(&strings.collector.text);
    blob_writer_finish(&strings.bytes, &workbook->strings);
    return blob_writer_finish(&strings.offsets, &workbook->string_offsets);
}

typedef struct {
    TextCollector collector;
    const Workbook *workbook;
    BlobWriter csv;
    int64_t row, written_rows;     /* from 1 */
    int column, written_columns;   /* from 1 */
    int first_column, last_column; /* that hold a value anywhere in the sheet */
    bool is_measuring;
    char type[12];
    Style style;
    bool has_formula;
    int64_t empty_formulas;
} Sheet;

static void emit(Sheet *sheet, Span text) {
    if (import_count_unpacked(sheet->collector.import, text.length))
        blob_writer_append(&sheet->csv, text.bytes, text.length);
}

static void pad_to(Sheet *sheet, int column) {
    for (; sheet->written_columns < column; sheet->written_columns++)
        emit(sheet, SPAN(","));
}

static void end_line(Sheet *sheet) {
    if (sheet->written_columns > 0) pad_to(sheet, sheet->last_column);
    emit(sheet, SPAN("\n"));
    sheet->written_columns = 0;
    sheet->written_rows++;
}

/* Excel writes a control character as _x000D_, and the underscore of such a text as _x005F_. */
static bool take_escape(Span *text, char *byte) {
    if (text->length < 7 || !span_starts_with(*text, SPAN("_x00")) || text->bytes[6] != '_') return false;
    char digits[] = {text->bytes[4], text->bytes[5], '\0'}, *end;
    long code = strtol(digits, &end, 16);
    if (*end || code < 0 || code > INT8_MAX) return false;
    *byte = (char)code;
    *text = span_after(*text, 7);
    return true;
}

static void emit_quoted(Sheet *sheet, Span text) {
    emit(sheet, SPAN("\""));
    while (text.length > 0) {
        int64_t plain = 0;
        while (plain < text.length && text.bytes[plain] != '"' && text.bytes[plain] != '_')
            plain++;
        emit(sheet, span_first(text, plain));
        text = span_after(text, plain);
        if (text.length == 0) break;
        char byte = text.bytes[0];
        if (!take_escape(&text, &byte)) text = span_after(text, 1);
        emit(sheet, byte == '"' ? SPAN("\"\"") : (Span){&byte, 1});
    }
    emit(sheet, SPAN("\""));
}

static Span shared_string(const Sheet *sheet, Span number) {
    const Workbook *workbook = sheet->workbook;
    double index = numeral_parse_plain(number);
    int64_t offset, count = workbook->string_offsets.span.length / (int64_t)sizeof offset;
    if (!(index >= 0 && index < (double)count)) {
        import_refuse(workbook->import, "broken_workbook",
                      "the .xlsx workbook is damaged: the text of a cell in row %" PRId64 " is not in it", sheet->row);
        return SPAN("");
    }
    memcpy(&offset, workbook->string_offsets.span.bytes + (size_t)index * sizeof offset, sizeof offset);
    return span_of(workbook->strings.span.bytes + offset);
}

/* Excel counts 29 February 1900, a day that never was, so the days before it are one off. */
static DateText date_of(const Sheet *sheet, double days) {
    double since_1970 =
        sheet->workbook->counts_from_1904 ? days - DAYS_1904_TO_1970 : days + (days < 60) - SPREADSHEET_DAY_OF_1970;
    double seconds = round(since_1970 * SECONDS_PER_DAY * 1000) / 1000;
    return date_text(seconds, days != trunc(days));
}

static void emit_number(Sheet *sheet, Span text) {
    double number = numeral_parse_plain(text);
    char spelled[48];
    if (sheet->style.kind == STYLE_DATE && number >= 0 && number <= LAST_DAY) {
        emit_quoted(sheet, span_of(date_of(sheet, number).text));
    } else if (sheet->style.kind == STYLE_TIME && number >= 0 && number <= LAST_DAY) {
        long seconds = lround(number * SECONDS_PER_DAY);
        snprintf(spelled, sizeof spelled, "%02ld:%02ld:%02ld", seconds / 3600, seconds / 60 % 60, seconds % 60);
        emit_quoted(sheet, span_of(spelled));
    } else if (sheet->style.digits > 0 && number >= 0 && number < 1e15 && number == trunc(number)) {
        snprintf(spelled, sizeof spelled, "%0*.0f", sheet->style.digits, number);
        emit_quoted(sheet, span_of(spelled));
    } else if (isnan(number)) {
        emit_quoted(sheet, text);
    } else {
        emit(sheet, text);
    }
}

static void emit_cell(Sheet *sheet, Span text) {
    if (sheet->row <= sheet->written_rows ||
        (sheet->row == sheet->written_rows + 1 && sheet->column <= sheet->written_columns)) {
        import_refuse(sheet->workbook->import, "broken_workbook",
                      "the .xlsx workbook is damaged: the cells of row %" PRId64 " are out of order", sheet->row);
        return;
    }
    while (sheet->written_rows + 1 < sheet->row)
        end_line(sheet);
    if (sheet->written_columns == 0) sheet->written_columns = sheet->first_column;
    pad_to(sheet, sheet->column);
    if (text_equals(sheet->type, "b"))
        emit_quoted(sheet, span_equals(text, SPAN("0")) ? SPAN("false") : SPAN("true"));
    else if (sheet->type[0] && !text_equals(sheet->type, "n"))
        emit_quoted(sheet, text);
    else
        emit_number(sheet, text);
}

static void end_cell(Sheet *sheet) {
    Span text = span_trim(span_of(buffer_text(&sheet->collector.text)));
    if (text.length > 0 && text_equals(sheet->type, "s")) text = span_trim(shared_string(sheet, text));
    if (text.length == 0) {
        sheet->empty_formulas += sheet->has_formula && sheet->is_measuring && !text_equals(sheet->type, "str");
    } else if (sheet->is_measuring) {
        sheet->first_column = (int)size_min(sheet->first_column, sheet->column);
        sheet->last_column = (int)size_max(sheet->last_column, sheet->column);
    } else {
        emit_cell(sheet, text);
    }
}

/* The letters of a reference such as AB12, from 1; 0 if there are none. */
static int column_of(const char *reference) {
    int column = 0;
    for (; byte_is_letter(*reference) && column <= LAST_COLUMN; reference++)
        column = column * 26 + (*reference | 0x20) - 'a' + 1;
    return column;
}

static void start_cell(Sheet *sheet, const char **attributes) {
    int column = column_of(xml_attribute(attributes, "r"));
    long style = strtol(xml_attribute(attributes, "s"), NULL, 10);
    sheet->column = column ? column : sheet->column + 1;
    sheet->style = style >= 0 && style < sheet->workbook->style_count ? sheet->workbook->styles[style] : (Style){0};
    sheet->has_formula = false;
    snprintf(sheet->type, sizeof sheet->type, "%s", xml_attribute(attributes, "t"));
    buffer_clear(&sheet->collector.text);
}

static void start_in_sheet(void *context, const char *name, const char **attributes) {
    Sheet *sheet = context;
    if (text_equals(name, "c")) {
        start_cell(sheet, attributes);
    } else if (text_equals(name, "row")) {
        long row = strtol(xml_attribute(attributes, "r"), NULL, 10);
        sheet->row = row > 0 ? row : sheet->row + 1;
        sheet->column = 0;
    } else {
        sheet->has_formula |= text_equals(name, "f");
        collect_tag(context, name, true);
    }
    if (sheet->row > LAST_ROW || sheet->column > LAST_COLUMN)
        import_refuse(sheet->workbook->import, "broken_workbook", "the .xlsx workbook has a cell outside Excel's grid");
}

static void end_in_sheet(void *context, const char *name) {
    collect_tag(context, name, false);
    if (text_equals(name, "c")) end_cell(context);
}

/* The first parse finds the columns that are used, so that the second can give every row the same width. */
bool xlsx_convert_sheet(const Workbook *workbook, Blob *xml, int fewest_columns, Blob *csv) {
    static const XmlHandlers HANDLERS = {start_in_sheet, end_in_sheet, collect_text};
    Import *import = workbook->import;
    Sheet sheet = {.collector = {import, .text = {.limit = DATA_MAX_CELL_BYTES}},
                   .workbook = workbook,
                   .csv = blob_writer_begin(import->store.folder, import->error),
                   .first_column = LAST_COLUMN,
                   .is_measuring = true};
    xml_parse(import, xml, &HANDLERS, &sheet);
    sheet.is_measuring = false;
    sheet.row = sheet.column = 0;
    bool is_wanted = sheet.last_column - sheet.first_column + 1 >= fewest_columns;
    if (is_wanted && xml_parse(import, xml, &HANDLERS, &sheet)) end_line(&sheet);
    if (is_wanted && sheet.empty_formulas > 0)
        import_warn(import, "formulas_without_values",
                    "%" PRId64 " of the sheet's formulas have no saved result and are read as missing; open the "
                    "workbook in a spreadsheet and save it",
                    sheet.empty_formulas);
    buffer_free(&sheet.collector.text);
    return blob_writer_finish(&sheet.csv, csv);
}
