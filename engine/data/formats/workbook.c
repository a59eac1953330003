#include "engine/data/formats/workbook.h"

#include "engine/base/memory.h"
#include "engine/data/cells/numeral.h"
#include "engine/data/formats/delimited.h"

#include <stdarg.h>
#include <stdio.h>

enum { MOST_SHEETS = 1000, MOST_STYLES = 1 << 16, FORMAT_IDS = 1 << 16, BUILT_IN_FORMATS = 164 };

Workbook workbook_begin(Import *import, const char *format) {
    BlobWriter empty = blob_writer_begin(import->store.folder, import->error);
    Workbook workbook = {.import = import,
                         .is_legacy = import_is_legacy(import),
                         .formats = arena_alloc(&import->arena, FORMAT_IDS, sizeof(NumberFormat)),
                         .string_writer = empty,
                         .offset_writer = empty};
    for (int id = 0; id < BUILT_IN_FORMATS; id++)
        workbook.formats[id] = number_format_built_in(id);
    import->format = format;
    import->has_workbook = true;
    return workbook;
}

bool workbook_refuse_password(Import *import) {
    return import_refuse(import, "encrypted_workbook", "the workbook is protected by a password; save it without one");
}

bool workbook_refuse_damage(Import *import, const char *cause, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, cause);
    vsnprintf(text, sizeof text, cause, arguments);
    va_end(arguments);
    return import_refuse(import, "broken_workbook", "the .%s workbook is damaged: %s", import->format, text);
}

SheetEntry *workbook_add_sheet(Workbook *workbook, const char *name, bool is_hidden) {
    if (workbook->sheet_count == MOST_SHEETS) return NULL;
    SheetEntry *sheet = ARENA_PUSH(&workbook->import->arena, workbook->sheets, workbook->sheet_count);
    *sheet = (SheetEntry){arena_format(&workbook->import->arena, "%.200s", name), is_hidden};
    return sheet;
}

/* Format 0 is the general one, which is never redefined. */
void workbook_add_format(Workbook *workbook, long id, const char *code) {
    if (id > 0 && id < FORMAT_IDS) workbook->formats[id] = number_format_parse(code, workbook->is_legacy);
}

void workbook_add_style(Workbook *workbook, long format_id) {
    if (workbook->style_count == MOST_STYLES) return;
    NumberFormat format = workbook->formats[format_id > 0 && format_id < FORMAT_IDS ? format_id : 0];
    format.has_fractions &= !workbook->is_legacy;
    *ARENA_PUSH(&workbook->import->arena, workbook->styles, workbook->style_count) = format;
}

void workbook_add_string(Workbook *workbook, Span text) {
    blob_writer_append(&workbook->offset_writer, &workbook->string_writer.length, sizeof(int64_t));
    blob_writer_append(&workbook->string_writer, text.bytes, text.length);
    blob_writer_append(&workbook->string_writer, "", 1);
}

Span workbook_string(const Workbook *workbook, double number, int64_t row) {
    int64_t offset, count = workbook->string_offsets.span.length / (int64_t)sizeof offset;
    if (!(number >= 0 && number < (double)count)) {
        workbook_refuse_damage(workbook->import, "the text of a cell in row %" PRId64 " is not in it", row);
        return SPAN("");
    }
    memcpy(&offset, workbook->string_offsets.span.bytes + (size_t)number * sizeof offset, sizeof offset);
    return span_of(workbook->strings.span.bytes + offset);
}

static const char *list_sheets(const Workbook *workbook) {
    Buffer list = {.limit = 400};
    for (int i = 0; i < workbook->sheet_count; i++)
        buffer_format(&list, "%s\"%s\"", i > 0 ? ", " : "", workbook->sheets[i].name);
    const char *text =
        arena_format(&workbook->import->arena, "%s%s", buffer_text(&list), list.overflowed ? ", ..." : "");
    buffer_free(&list);
    return text;
}

/* By its name or, failing that, by its number from 1. -1 if there is none. */
static int find_sheet(const Workbook *workbook, const char *wanted) {
    for (int i = 0; i < workbook->sheet_count; i++)
        if (strcasecmp(workbook->sheets[i].name, wanted) == 0) return i;
    double number = numeral_parse_plain(span_of(wanted));
    return number >= 1 && number <= workbook->sheet_count ? (int)number - 1 : -1;
}

/* Returns whether the search is over: the sheet had values and was read, or there is an error. */
static bool read_converted(const Workbook *workbook, const SheetEntry *sheet, Blob *csv) {
    Import *import = workbook->import;
    bool has_values = csv->span.length > 0;
    if (has_values && workbook->sheet_count > 1 && !import->options.sheet)
        import_warn(import, "several_sheets",
                    "the sheet \"%s\" is read, of %s; choose another with sheet=", sheet->name, list_sheets(workbook));
    if (has_values) delimited_read_typed(import, csv);
    blob_close(csv);
    return has_values || error_is_set(import->error);
}

static bool choose_and_read(const Workbook *workbook, SheetConverter *convert, void *reader) {
    Import *import = workbook->import;
    const char *wanted = import->options.sheet;
    int chosen = wanted ? find_sheet(workbook, wanted) : -1;
    if (wanted && chosen < 0)
        return import_refuse(import, "unknown_sheet", "sheet=%s is not in the workbook, which has %s",
                             span_excerpt(span_of(wanted)).text, list_sheets(workbook));
    /* A sheet of one column is usually a note, so any that is wider comes before it. */
    for (int fewest_columns = wanted ? 1 : 2; fewest_columns > 0; fewest_columns--) {
        for (int i = 0; i < workbook->sheet_count; i++) {
            if (wanted ? i != chosen : workbook->sheets[i].is_hidden) continue;
            Blob csv = {0};
            convert(reader, &workbook->sheets[i], fewest_columns, &csv);
            if (read_converted(workbook, &workbook->sheets[i], &csv)) return !error_is_set(import->error);
        }
    }
    return import_refuse(import, "no_rows", "the %s is empty: there are no rows of data",
                         wanted ? "sheet" : "workbook");
}

bool workbook_finish(Workbook *workbook, SheetConverter *convert, void *reader) {
    blob_writer_finish(&workbook->string_writer, &workbook->strings);
    bool is_read = blob_writer_finish(&workbook->offset_writer, &workbook->string_offsets) &&
                   choose_and_read(workbook, convert, reader);
    blob_close(&workbook->strings);
    blob_close(&workbook->string_offsets);
    return is_read;
}
