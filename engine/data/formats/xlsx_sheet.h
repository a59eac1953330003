/* Converts the cells of a worksheet to CSV, for delimited_read_typed(). Titles, headers and types are then found as in
 * any other table. */
#pragma once

#include "engine/data/blob.h"
#include "engine/data/import.h"

/* A date is a number of days, and only the style of its cell says that it is one. */
typedef enum { STYLE_NUMBER, STYLE_DATE, STYLE_TIME } StyleKind;

typedef struct {
    StyleKind kind;
    int digits; /* a format of only zeros, such as 00000, pads a code to so many */
} Style;

typedef struct {
    Import *import;
    Style *styles;
    int style_count;
    bool counts_from_1904;        /* its dates are days since 1904, not since 1900 */
    Blob strings, string_offsets; /* the shared strings, each with its NUL, and where each starts, as int64_t */
} Workbook;

bool xlsx_read_strings(Workbook *workbook, Blob *xml);
/* `csv` is empty if the sheet's values span fewer columns than `fewest_columns`. */
bool xlsx_convert_sheet(const Workbook *workbook, Blob *xml, int fewest_columns, Blob *csv);
