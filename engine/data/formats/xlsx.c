/* An Excel workbook: a zip of XML files, its parts. This follows the relations from part to part; xlsx_sheet.c reads
 * the cells. */
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/data/formats/formats.h"
#include "engine/data/formats/members.h"
#include "engine/data/formats/xlsx_sheet.h"
#include "engine/data/formats/xml.h"

enum { MOST_TABLES = 1000 };

typedef struct {
    Workbook workbook;
    Blob *archive;
    const char *workbook_path, *strings_path, *styles_path;
    const char *source_path; /* of the part whose relations are being read */
    bool is_in_cell_styles, needs_calculation;
    const char **table_paths; /* of the current sheet */
    int table_count;
    XlsxSheet sheet;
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

static bool is_set(const char **attributes, const char *name) {
    return text_equals(xml_attribute(attributes, name), "1") || text_equals(xml_attribute(attributes, name), "true");
}

static void start_in_workbook(void *context, const char *name, const char **attributes) {
    Reader *reader = context;
    Workbook *workbook = &reader->workbook;
    workbook->counts_from_1904 |= is_set(attributes, "date1904");
    reader->needs_calculation |= is_set(attributes, "fullCalcOnLoad") || is_set(attributes, "forceFullCalc");
    if (!text_equals(name, "sheet")) return;
    SheetEntry *sheet = workbook_add_sheet(workbook, xml_attribute(attributes, "name"),
                                           strcasestr(xml_attribute(attributes, "state"), "hidden") != NULL);
    if (sheet) sheet->relation = arena_format(&workbook->import->arena, "%.200s", xml_attribute(attributes, "id"));
}

/* Where the path of a related part belongs. NULL if the part is not needed. */
static const char **path_to_set(Reader *reader, const char **attributes) {
    Workbook *workbook = &reader->workbook;
    Span type = span_of(xml_attribute(attributes, "Type"));
    if (span_ends_with(type, SPAN("/officeDocument"))) return &reader->workbook_path;
    if (span_ends_with(type, SPAN("/sharedStrings"))) return &reader->strings_path;
    if (span_ends_with(type, SPAN("/styles"))) return &reader->styles_path;
    if (span_ends_with(type, SPAN("/table")) && reader->table_count < MOST_TABLES)
        return ARENA_PUSH(&workbook->import->arena, reader->table_paths, reader->table_count);
    for (int i = 0; i < workbook->sheet_count && span_ends_with(type, SPAN("/worksheet")); i++)
        if (text_equals(workbook->sheets[i].relation, xml_attribute(attributes, "Id")))
            return &workbook->sheets[i].path;
    return NULL;
}

static void start_in_relations(void *context, const char *name, const char **attributes) {
    Reader *reader = context;
    const char **path = text_equals(name, "Relationship") ? path_to_set(reader, attributes) : NULL;
    Span target = span_first(span_of(xml_attribute(attributes, "Target")), 200);
    if (path && !*path) *path = member_resolve(reader->source_path, target, &reader->workbook.import->arena);
}

/* Those of a/b.xml are in a/_rels/b.xml.rels, and those of the whole file, whose path is empty, in _rels/.rels. */
static bool read_relations(Reader *reader, const char *path) {
    const char *base = member_base_name(path);
    reader->source_path = path;
    return parse_part(
        reader, arena_format(&reader->workbook.import->arena, "%.*s_rels/%s.rels", (int)(base - path), path, base),
        (XmlHandlers){.start = start_in_relations});
}

static void start_in_styles(void *context, const char *name, const char **attributes) {
    Reader *reader = context;
    long id = strtol(xml_attribute(attributes, "numFmtId"), NULL, 10);
    if (text_equals(name, "cellXfs")) reader->is_in_cell_styles = true;
    if (text_equals(name, "numFmt"))
        workbook_add_format(&reader->workbook, id, xml_attribute(attributes, "formatCode"));
    if (text_equals(name, "xf") && reader->is_in_cell_styles) workbook_add_style(&reader->workbook, id);
}

static void end_in_styles(void *context, const char *name) {
    if (text_equals(name, "cellXfs")) ((Reader *)context)->is_in_cell_styles = false;
}

static void start_in_table(void *context, const char *name, const char **attributes) {
    Reader *reader = context;
    XlsxSheet *sheet = &reader->sheet;
    if (text_equals(name, "table") && is_set(attributes, "totalsRowCount") && sheet->totalled_count < MOST_TABLES)
        *ARENA_PUSH(&reader->workbook.import->arena, sheet->totalled_tables, sheet->totalled_count) =
            xlsx_parse_range(span_of(xml_attribute(attributes, "ref")));
}

static void convert_sheet(void *context, const SheetEntry *entry, int fewest_columns, Blob *csv) {
    Reader *reader = context;
    reader->sheet = (XlsxSheet){&reader->workbook, .needs_calculation = reader->needs_calculation};
    reader->table_paths = NULL;
    reader->table_count = 0;
    if (!entry->path || !read_relations(reader, entry->path)) return;
    for (int i = 0; i < reader->table_count; i++)
        if (!parse_part(reader, reader->table_paths[i], (XmlHandlers){.start = start_in_table})) return;
    if (extract(reader, entry->path, &reader->sheet.xml))
        sheet_convert(&reader->workbook, xlsx_scan_sheet, &reader->sheet, fewest_columns, csv);
    blob_close(&reader->sheet.xml);
}

static bool read_workbook_part(Reader *reader) {
    if (!read_relations(reader, "")) return false;
    if (!reader->workbook_path) reader->workbook_path = "xl/workbook.xml";
    if (!parse_part(reader, reader->workbook_path, (XmlHandlers){.start = start_in_workbook})) return false;
    reader->needs_calculation &= !reader->workbook.is_legacy;
    return reader->workbook.sheet_count > 0 ||
           import_refuse(
               reader->workbook.import, "unsupported_format",
               "the file is an Office document with no sheets, which is not read; save its table as .xlsx or CSV");
}

bool xlsx_read(Import *import, Blob *archive) {
    Reader reader = {workbook_begin(import, "xlsx"), archive};
    Blob strings = {0};
    if (read_workbook_part(&reader) && read_relations(&reader, reader.workbook_path) &&
        parse_part(&reader, reader.styles_path, (XmlHandlers){start_in_styles, end_in_styles, NULL}) &&
        extract(&reader, reader.strings_path, &strings))
        xlsx_read_strings(&reader.workbook, &strings);
    blob_close(&strings);
    return workbook_finish(&reader.workbook, convert_sheet, &reader);
}
