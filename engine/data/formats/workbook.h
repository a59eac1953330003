/* What .xlsx and .xls share: the list of sheets and the choice of one, the cells' styles, and the shared strings. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/formats/number_format.h"
#include "engine/data/import.h"

typedef struct {
    const char *name;
    bool is_hidden;
    const char *relation, *path; /* in an .xlsx */
    int64_t offset;              /* in an .xls */
} SheetEntry;

typedef struct {
    Import *import;
    bool is_legacy;        /* it is for a model of release 1.0.0, which must get its cells as it did then */
    bool counts_from_1904; /* its dates are days since 1904, not since 1900 */
    SheetEntry *sheets;
    int sheet_count;
    NumberFormat *formats; /* by id */
    NumberFormat *styles;  /* by the number that a cell gives */
    int style_count;
    BlobWriter string_writer, offset_writer;
    Blob strings, string_offsets; /* each with its NUL, and where each starts, as int64_t */
} Workbook;

/* `format` is "xlsx" or "xls". */
Workbook workbook_begin(Import *import, const char *format);
/* Both return false. */
bool workbook_refuse_password(Import *import);
bool workbook_refuse_damage(Import *import, const char *cause, ...) PRINTF_LIKE(2);

/* NULL if there are too many. */
SheetEntry *workbook_add_sheet(Workbook *workbook, const char *name, bool is_hidden);
void workbook_add_format(Workbook *workbook, long id, const char *code);
void workbook_add_style(Workbook *workbook, long format_id);
void workbook_add_string(Workbook *workbook, Span text);
/* For the converter below. It refuses a number that no string has. */
Span workbook_string(const Workbook *workbook, double number, int64_t row);

/* Has sheet_convert() make the CSV. */
typedef void SheetConverter(void *reader, const SheetEntry *sheet, int fewest_columns, Blob *csv);
/* Once all else has been added, chooses a sheet and reads it. It frees the workbook, so call it after an error too. */
bool workbook_finish(Workbook *workbook, SheetConverter *convert, void *reader);
