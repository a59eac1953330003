#include "engine/data/formats/xlsx_sheet.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/formats/xml.h"

/* Gathers the text of the element that is open. The context of either parse starts with one. */
typedef struct {
    Import *import;
    Buffer *target; /* NULL between such elements */
    Buffer runs;    /* of all the <t> in a string, but the phonetic ones */
    bool is_phonetic;
} TextCollector;

static void start_text(TextCollector *collector, const char *name) {
    collector->is_phonetic |= text_equals(name, "rPh");
    if (text_equals(name, "t") && !collector->is_phonetic) collector->target = &collector->runs;
}

static void end_text(TextCollector *collector, const char *name) {
    collector->is_phonetic &= !text_equals(name, "rPh");
    collector->target = NULL;
}

static void collect_text(void *context, Span text) {
    TextCollector *collector = context;
    if (collector->target && !buffer_append(collector->target, text.bytes, (size_t)text.length))
        import_refuse_size(collector->import, "cell_too_long", "a cell is longer than %" PRId64 " bytes",
                           DATA_MAX_CELL_BYTES);
}

static Span span_of_buffer(const Buffer *buffer) {
    return (Span){buffer_text(buffer), (int64_t)buffer->length};
}

/* <t>text</t> */
static bool take_plain_run(Span *xml, Span *text) {
    return (span_take_prefix(xml, SPAN("<t>")) || span_take_prefix(xml, SPAN("<t xml:space=\"preserve\">"))) &&
           xml_take_plain_text(xml, '<', text) && span_take_prefix(xml, SPAN("</t>"));
}

typedef struct {
    TextCollector collector;
    Workbook *workbook;
} Strings;

static void start_in_strings(void *context, const char *name, const char **attributes) {
    (void)attributes;
    start_text(context, name);
}

static void end_in_strings(void *context, const char *name) {
    Strings *strings = context;
    end_text(context, name);
    if (!text_equals(name, "si")) return;
    workbook_add_string(strings->workbook, span_of_buffer(&strings->collector.runs));
    buffer_clear(&strings->collector.runs);
}

static bool take_plain_string(void *context, Span *xml) {
    Span rest = *xml, text;
    if (!span_take_prefix(&rest, SPAN("<si>")) || !take_plain_run(&rest, &text) ||
        !span_take_prefix(&rest, SPAN("</si>")))
        return false;
    workbook_add_string(((Strings *)context)->workbook, text);
    *xml = rest;
    return true;
}

bool xlsx_read_strings(Workbook *workbook, Blob *xml) {
    Strings strings = {{workbook->import, .runs = {.limit = DATA_MAX_CELL_BYTES}}, workbook};
    static const XmlHandlers HANDLERS = {start_in_strings, end_in_strings, collect_text, "</si>", take_plain_string};
    bool is_read = xml_parse(workbook->import, xml, &HANDLERS, &strings);
    buffer_free(&strings.collector.runs);
    return is_read;
}

/* Takes the letters of a reference such as AB12. They count from 1, and give 0 if there are none. */
static int take_column(Span *text) {
    int column = 0;
    span_take_prefix(text, SPAN("$"));
    for (; text->length > 0 && byte_is_letter(text->bytes[0]) && column <= SHEET_LAST_COLUMN;
         *text = span_after(*text, 1))
        column = column * 26 + (text->bytes[0] | 0x20) - 'a' + 1;
    return column;
}

static int take_row(Span *text) {
    int row = 0;
    span_take_prefix(text, SPAN("$"));
    for (; text->length > 0 && byte_is_digit(text->bytes[0]) && row <= SHEET_LAST_ROW; *text = span_after(*text, 1))
        row = row * 10 + text->bytes[0] - '0';
    return row;
}

CellRange xlsx_parse_range(Span text) {
    CellRange range;
    range.left = take_column(&text);
    range.top = take_row(&text);
    bool has_colon = span_take_prefix(&text, SPAN(":"));
    range.right = take_column(&text);
    range.bottom = take_row(&text);
    return has_colon && text.length == 0 && range.top > 0 ? range : (CellRange){0};
}

/* The range in SUM(B2:B9), SUBTOTAL(109,B2:B9) and their kin. */
static CellRange find_summed_range(Span formula, bool *is_sum) {
    enum { SUMS = 2 };
    static const char *const FUNCTIONS[] = {"SUM(", "SUBTOTAL(", "AVERAGE(", "MEDIAN(", "MIN(", "MAX("};
    if (!span_take_suffix(&formula, SPAN(")"))) return (CellRange){0};
    for (size_t i = 0; i < COUNT_OF(FUNCTIONS); i++) {
        if (!span_take_prefix(&formula, span_of(FUNCTIONS[i]))) continue;
        *is_sum = i < SUMS;
        if (take_row(&formula) > 0) span_take_prefix(&formula, SPAN(","));
        return xlsx_parse_range(span_trim(formula));
    }
    return (CellRange){0};
}

typedef enum { TYPE_NUMBER, TYPE_SHARED, TYPE_INLINE, TYPE_RESULT_TEXT, TYPE_BOOLEAN, TYPE_ERROR, TYPE_OTHER } CellType;

static CellType type_named(Span name) {
    if (name.length == 0 || span_equals(name, SPAN("n"))) return TYPE_NUMBER;
    if (span_equals(name, SPAN("s"))) return TYPE_SHARED;
    if (span_equals(name, SPAN("inlineStr"))) return TYPE_INLINE;
    if (span_equals(name, SPAN("str"))) return TYPE_RESULT_TEXT;
    if (span_equals(name, SPAN("b"))) return TYPE_BOOLEAN;
    return span_equals(name, SPAN("e")) ? TYPE_ERROR : TYPE_OTHER;
}

typedef struct {
    TextCollector collector;
    const XlsxSheet *source;
    Sheet *sheet;
    SheetCell cell;
    CellType type;
    Buffer value, formula, unescaped;
} Scan;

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

static Span unescape(Span text, Buffer *unescaped) {
    if (!memchr(text.bytes, '_', (size_t)text.length) || !span_contains(text, SPAN("_x00"))) return text;
    buffer_clear(unescaped);
    while (text.length > 0) {
        char byte = text.bytes[0];
        if (!take_escape(&text, &byte)) text = span_after(text, 1);
        buffer_append(unescaped, &byte, 1);
    }
    return span_of_buffer(unescaped);
}

/* Some writers give an inline text a <v> as well. The text is what a spreadsheet shows. */
static Span text_of_cell(Scan *scan, Span value, Span runs) {
    const Workbook *workbook = scan->source->workbook;
    value = span_trim(value);
    if (runs.length > 0) runs = span_trim(runs);
    if (value.length == 0 || (runs.length > 0 && scan->type == TYPE_INLINE)) value = runs;
    if (value.length == 0) return value;
    if (scan->type == TYPE_SHARED)
        value = span_trim(workbook_string(workbook, numeral_parse_plain(value), scan->cell.row));
    if (scan->type == TYPE_BOOLEAN) return span_equals(value, SPAN("0")) ? SPAN("false") : SPAN("true");
    if (scan->type == TYPE_ERROR && !workbook->is_legacy) return SPAN(SHEET_ERROR_TEXT);
    return scan->cell.is_number ? value : unescape(value, &scan->unescaped);
}

static void end_cell(Scan *scan, Span value, Span runs) {
    SheetCell *cell = &scan->cell;
    cell->text = text_of_cell(scan, value, runs);
    if (cell->is_formula) {
        bool is_zero = scan->source->needs_calculation && numeral_parse_plain(cell->text) == 0;
        cell->is_placeholder = cell->text.length == 0 ? scan->type != TYPE_RESULT_TEXT : is_zero;
        cell->summed = find_summed_range(span_of_buffer(&scan->formula), &cell->is_sum);
    }
    sheet_add_cell(scan->sheet, cell);
}

/* A cell or a row that does not say where it is follows the one before. */
static void begin_cell(Scan *scan, Span reference, Span type, long style) {
    int column = take_column(&reference);
    scan->type = type_named(type);
    scan->cell = (SheetCell){.row = scan->cell.row,
                             .column = column ? column : scan->cell.column + 1,
                             .is_number = scan->type == TYPE_NUMBER,
                             .style = style};
}

static void begin_row(Scan *scan, Span number) {
    int row = take_row(&number);
    scan->cell = (SheetCell){.row = row ? row : (int)size_min(scan->cell.row, SHEET_LAST_ROW) + 1};
}

static void start_cell(Scan *scan, const char **attributes) {
    begin_cell(scan, span_of(xml_attribute(attributes, "r")), span_of(xml_attribute(attributes, "t")),
               strtol(xml_attribute(attributes, "s"), NULL, 10));
    buffer_clear(&scan->collector.runs);
    buffer_clear(&scan->value);
    buffer_clear(&scan->formula);
}

static void start_in_sheet(void *context, const char *name, const char **attributes) {
    Scan *scan = context;
    if (text_equals(name, "c")) {
        start_cell(scan, attributes);
    } else if (text_equals(name, "v")) {
        /* Release 1.0.0 joined the value and the inline text. */
        scan->collector.target = scan->source->workbook->is_legacy ? &scan->collector.runs : &scan->value;
    } else if (text_equals(name, "f")) {
        scan->cell.is_formula = true;
        scan->collector.target = &scan->formula;
    } else if (text_equals(name, "row")) {
        begin_row(scan, span_of(xml_attribute(attributes, "r")));
    } else if (text_equals(name, "mergeCell")) {
        sheet_add_merged(scan->sheet, xlsx_parse_range(span_of(xml_attribute(attributes, "ref"))));
    } else {
        start_text(&scan->collector, name);
    }
}

static void end_in_sheet(void *context, const char *name) {
    Scan *scan = context;
    end_text(context, name);
    if (text_equals(name, "c")) end_cell(scan, span_of_buffer(&scan->value), span_of_buffer(&scan->collector.runs));
}

/* `opening` ends with the quote. An attribute that is not there is empty. */
static inline __attribute__((always_inline)) bool take_plain_attribute(Span *xml, Span opening, Span *value) {
    if (!span_take_prefix(xml, opening)) return true;
    return xml_take_plain_text(xml, '"', value) && span_take_prefix(xml, SPAN("\""));
}

/* What follows the attributes of a cell: nothing, a value or an inline text. */
static bool take_plain_content(Span *xml, Span *value, Span *run) {
    if (span_take_prefix(xml, SPAN("><v>")))
        return xml_take_plain_text(xml, '<', value) && span_take_prefix(xml, SPAN("</v></c>"));
    if (span_take_prefix(xml, SPAN("><is>")))
        return take_plain_run(xml, run) && span_take_prefix(xml, SPAN("</is></c>"));
    return span_take_prefix(xml, SPAN("/>")) || span_take_prefix(xml, SPAN(" />")) ||
           span_take_prefix(xml, SPAN("></c>"));
}

/* <c r="B2" s="1" t="s"><v>7</v></c>, in which the style may also come after the type. */
static bool take_plain_cell(Scan *scan, Span *xml) {
    Span reference = SPAN(""), style = reference, type = reference, value = reference, run = reference;
    if (!take_plain_attribute(xml, SPAN(" r=\""), &reference) || !take_plain_attribute(xml, SPAN(" s=\""), &style) ||
        !take_plain_attribute(xml, SPAN(" t=\""), &type) ||
        (style.length == 0 && !take_plain_attribute(xml, SPAN(" s=\""), &style)))
        return false;
    int style_number = style.length > 0 && byte_is_digit(style.bytes[0]) ? take_row(&style) : 0;
    if (style.length > 0 || !take_plain_content(xml, &value, &run)) return false;
    begin_cell(scan, reference, type, style_number);
    end_cell(scan, value, run);
    return true;
}

/* The end of one row and the start of the next leave expat as deep as it was. */
static bool take_plain_row_start(Scan *scan, Span *xml) {
    Span number = SPAN(""), other;
    if (!take_plain_attribute(xml, SPAN(" r=\""), &number)) return false;
    while (!span_take_prefix(xml, SPAN(">"))) {
        bool is_attribute = number.length > 0 && span_take_prefix(xml, SPAN(" ")) &&
                            xml_take_plain_text(xml, '"', &other) && !memchr(other.bytes, '>', (size_t)other.length) &&
                            span_ends_with(other, SPAN("="));
        if (!is_attribute || !take_plain_attribute(xml, SPAN("\""), &other)) return false;
    }
    begin_row(scan, number);
    return true;
}

static bool take_plain_in_sheet(void *context, Span *xml) {
    Span rest = *xml;
    bool is_taken = span_take_prefix(&rest, SPAN("<c"))
                        ? take_plain_cell(context, &rest)
                        : span_take_prefix(&rest, SPAN("</row><row")) && take_plain_row_start(context, &rest);
    if (is_taken) *xml = rest;
    return is_taken;
}

void xlsx_scan_sheet(Sheet *sheet, void *context) {
    XlsxSheet *source = context;
    Import *import = source->workbook->import;
    Buffer empty = {.limit = DATA_MAX_CELL_BYTES};
    Scan scan = {{import, .runs = empty}, source, sheet, .value = empty, .formula = empty, .unescaped = empty};
    for (int i = 0; i < source->totalled_count; i++)
        sheet_add_totalled_table(sheet, source->totalled_tables[i]);
    static const XmlHandlers HANDLERS = {start_in_sheet, end_in_sheet, collect_text, "</c>", take_plain_in_sheet};
    xml_parse(import, &source->xml, &HANDLERS, &scan);
    buffer_free(&scan.collector.runs);
    buffer_free(&scan.value);
    buffer_free(&scan.formula);
    buffer_free(&scan.unescaped);
}
