/* An Excel workbook: a zip of XML files. This finds its sheets and styles; xlsx_sheet.c reads the cells. */
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/formats/delimited.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/members.h"
#include "engine/data/formats/xlsx_sheet.h"
#include "engine/data/formats/xml.h"

enum { MOST_SHEETS = 1000, MOST_STYLES = 1 << 16, FORMAT_IDS = 1 << 16, MOST_PADDED_DIGITS = 15 };

typedef struct {
    const char *name, *relation, *path;
    bool is_hidden;
} SheetEntry;

typedef struct {
    Workbook workbook;
    Blob *archive;
    SheetEntry *sheets;
    int sheet_count;
    const char *strings_path, *styles_path;
    Style *formats; /* by the id of a number format */
    bool is_in_cell_styles;
} Reader;

/* An absent part gives an empty blob. */
static bool extract(const Reader *reader, const char *path, Blob *content) {
    Import *import = reader->workbook.import;
    Members members;
    *content = (Blob){.span = SPAN("")};
    bool is_found = false, is_open = members_open(&members, import, reader->archive);
    while (is_open && path && !is_found && members_next(&members))
        is_found = strcasecmp(members.name, path) == 0;
    if (is_found) members_extract(&members, content);
    members_close(&members);
    return !error_is_set(import->error);
}

static bool parse_part(Reader *reader, const char *path, XmlHandlers handlers) {
    Blob xml;
    bool is_parsed = extract(reader, path, &xml) && xml_parse(reader->workbook.import, &xml, &handlers, reader);
    blob_close(&xml);
    return is_parsed;
}

static void start_in_workbook(void *context, const char *name, const char **attributes) {
    Reader *reader = context;
    Arena *arena = &reader->workbook.import->arena;
    const char *from_1904 = xml_attribute(attributes, "date1904");
    reader->workbook.counts_from_1904 |= text_equals(from_1904, "1") || text_equals(from_1904, "true");
    if (!text_equals(name, "sheet") || reader->sheet_count == MOST_SHEETS) return;
    *ARENA_PUSH(arena, reader->sheets, reader->sheet_count) = (SheetEntry){
        .name = arena_format(arena, "%.200s", xml_attribute(attributes, "name")),
        .relation = arena_format(arena, "%.200s", xml_attribute(attributes, "id")),
        .is_hidden = strcasestr(xml_attribute(attributes, "state"), "hidden") != NULL,
    };
}

static const char **path_to_set(Reader *reader, const char **attributes) {
    Span type = span_of(xml_attribute(attributes, "Type"));
    if (span_ends_with(type, SPAN("/sharedStrings"))) return &reader->strings_path;
    if (span_ends_with(type, SPAN("/styles"))) return &reader->styles_path;
    for (int i = 0; i < reader->sheet_count && span_ends_with(type, SPAN("/worksheet")); i++)
        if (text_equals(reader->sheets[i].relation, xml_attribute(attributes, "Id"))) return &reader->sheets[i].path;
    return NULL;
}

static void start_in_relations(void *context, const char *name, const char **attributes) {
    Reader *reader = context;
    const char **path = text_equals(name, "Relationship") ? path_to_set(reader, attributes) : NULL;
    const char *target = xml_attribute(attributes, "Target");
    if (!path || *path) return;
    *path = arena_format(&reader->workbook.import->arena, "%s%.200s", *target == '/' ? "" : "xl/",
                         target + (*target == '/'));
}

/* What is in quotes or brackets, or follows a backslash, an underscore or a star, is only shown. An m is a month
 * unless there are hours or seconds. */
static Style style_of_format(const char *code) {
    bool has_day = false, has_m = false, has_clock = false;
    size_t zeros = strspn(code, "0");
    if (zeros > 1 && zeros <= MOST_PADDED_DIGITS && !code[zeros]) return (Style){STYLE_NUMBER, (int)zeros};
    for (const char *at = code; *at; at += *at != '\0') {
        char letter = byte_is_letter(*at) ? (char)(*at | 0x20) : *at;
        has_day |= letter == 'y' || letter == 'd';
        has_m |= letter == 'm';
        has_clock |= letter == 'h' || letter == 's';
        if (letter == '"' || letter == '[') at = strchrnul(at + 1, letter == '"' ? '"' : ']');
        if (letter == '\\' || letter == '_' || letter == '*') at++;
    }
    has_clock |= strstr(code, "[h") != NULL;
    if (has_day || (has_m && !has_clock)) return (Style){STYLE_DATE, 0};
    return (Style){has_clock ? STYLE_TIME : STYLE_NUMBER, 0};
}

static void start_in_styles(void *context, const char *name, const char **attributes) {
    Reader *reader = context;
    Workbook *workbook = &reader->workbook;
    long id = strtol(xml_attribute(attributes, "numFmtId"), NULL, 10);
    if (id < 0 || id >= FORMAT_IDS) id = 0; /* the general format, which is never redefined */
    if (text_equals(name, "cellXfs")) reader->is_in_cell_styles = true;
    if (text_equals(name, "numFmt") && id > 0)
        reader->formats[id] = style_of_format(xml_attribute(attributes, "formatCode"));
    if (text_equals(name, "xf") && reader->is_in_cell_styles && workbook->style_count < MOST_STYLES)
        *ARENA_PUSH(&workbook->import->arena, workbook->styles, workbook->style_count) = reader->formats[id];
}

static void end_in_styles(void *context, const char *name) {
    if (text_equals(name, "cellXfs")) ((Reader *)context)->is_in_cell_styles = false;
}

static bool read_styles(Reader *reader) {
    /* The formats that ECMA-376 gives by number alone, the East Asian ones included. */
    static const struct {
        int first, last;
        StyleKind kind;
    } BUILT_IN[] = {{14, 17, STYLE_DATE}, {18, 21, STYLE_TIME}, {22, 22, STYLE_DATE}, {27, 31, STYLE_DATE},
                    {32, 35, STYLE_TIME}, {36, 36, STYLE_DATE}, {45, 47, STYLE_TIME}, {50, 58, STYLE_DATE}};
    reader->formats = arena_alloc(&reader->workbook.import->arena, FORMAT_IDS, sizeof *reader->formats);
    for (size_t i = 0; i < COUNT_OF(BUILT_IN); i++)
        for (int id = BUILT_IN[i].first; id <= BUILT_IN[i].last; id++)
            reader->formats[id].kind = BUILT_IN[i].kind;
    return parse_part(reader, reader->styles_path, (XmlHandlers){start_in_styles, end_in_styles, NULL});
}

static bool read_strings(Reader *reader) {
    Blob xml;
    bool is_read = extract(reader, reader->strings_path, &xml) && xlsx_read_strings(&reader->workbook, &xml);
    blob_close(&xml);
    return is_read;
}

static const char *list_sheets(const Reader *reader) {
    Buffer list = {.limit = 400};
    for (int i = 0; i < reader->sheet_count; i++)
        buffer_format(&list, "%s\"%s\"", i > 0 ? ", " : "", reader->sheets[i].name);
    const char *text =
        arena_format(&reader->workbook.import->arena, "%s%s", buffer_text(&list), list.overflowed ? ", ..." : "");
    buffer_free(&list);
    return text;
}

/* By its name or, failing that, by its number from 1. -1 if there is none. */
static int find_sheet(const Reader *reader, const char *wanted) {
    for (int i = 0; i < reader->sheet_count; i++)
        if (strcasecmp(reader->sheets[i].name, wanted) == 0) return i;
    double number = numeral_parse_plain(span_of(wanted));
    return number >= 1 && number <= reader->sheet_count ? (int)number - 1 : -1;
}

/* Returns whether the search is over: the sheet is wide enough and was read, or there is an error. */
static bool try_sheet(Reader *reader, const SheetEntry *sheet, int fewest_columns) {
    Import *import = reader->workbook.import;
    Blob xml, csv = {0};
    if (extract(reader, sheet->path, &xml)) xlsx_convert_sheet(&reader->workbook, &xml, fewest_columns, &csv);
    blob_close(&xml);
    bool has_values = csv.span.length > 0;
    if (has_values && reader->sheet_count > 1 && !import->options.sheet)
        import_warn(import, "several_sheets",
                    "the sheet \"%s\" is read, of %s; choose another with sheet=", sheet->name, list_sheets(reader));
    if (has_values) delimited_read_typed(import, &csv);
    blob_close(&csv);
    return has_values || error_is_set(import->error);
}

static void read_sheet(Reader *reader) {
    Import *import = reader->workbook.import;
    const char *wanted = import->options.sheet;
    int chosen = wanted ? find_sheet(reader, wanted) : -1;
    if (wanted && chosen < 0) {
        import_refuse(import, "unknown_sheet", "sheet=%s is not in the workbook, which has %s",
                      span_excerpt(span_of(wanted)).text, list_sheets(reader));
        return;
    }
    /* A sheet of one column is usually a note, so any that is wider comes before it. */
    for (int fewest_columns = wanted ? 1 : 2; fewest_columns > 0; fewest_columns--)
        for (int i = 0; i < reader->sheet_count; i++)
            if ((wanted ? i == chosen : !reader->sheets[i].is_hidden) &&
                try_sheet(reader, &reader->sheets[i], fewest_columns))
                return;
    import_refuse(import, "no_rows", "the %s is empty: there are no rows of data", wanted ? "sheet" : "workbook");
}

bool xlsx_read(Import *import, Blob *archive) {
    Reader reader = {.workbook = {.import = import}, .archive = archive};
    import->format = "xlsx";
    import->has_workbook = true;
    if (parse_part(&reader, "xl/workbook.xml", (XmlHandlers){.start = start_in_workbook}) &&
        parse_part(&reader, "xl/_rels/workbook.xml.rels", (XmlHandlers){.start = start_in_relations}) &&
        read_styles(&reader) && read_strings(&reader))
        read_sheet(&reader);
    blob_close(&reader.workbook.strings);
    blob_close(&reader.workbook.string_offsets);
    return !error_is_set(import->error);
}
