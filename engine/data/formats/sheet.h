/* Converts the cells of a worksheet to CSV, for delimited_read_typed(). Titles, headers and types are then found as in
 * any other table. What only a workbook knows is settled here: merged cells, its own totals, and formulas that were
 * never calculated. */
#pragma once

#include "engine/data/formats/workbook.h"

enum { SHEET_LAST_ROW = 1 << 20, SHEET_LAST_COLUMN = 1 << 14 };

/* Whatever the error in a cell is, the table gets this one. */
#define SHEET_ERROR_TEXT "#N/A"

/* Rows and columns count from 1. */
typedef struct {
    int top, left, bottom, right;
} CellRange;

typedef struct {
    int row, column;
    Span text; /* trimmed; may be empty */
    bool is_number;
    long style;
    bool is_formula;
    bool is_placeholder; /* the formula's result is the one that a writer saves when it does not calculate */
    CellRange summed;    /* what the formula takes the sum, mean or the like of, if that is all that it does */
    bool is_sum;         /* that function is SUM or SUBTOTAL */
} SheetCell;

typedef struct Sheet Sheet;

/* Gives all cells, row by row, and all ranges. It is called twice, and must stop once the import has an error. */
typedef void SheetScan(Sheet *sheet, void *context);

/* `csv` is empty if the sheet's values span fewer columns than `fewest_columns`. */
void sheet_convert(const Workbook *workbook, SheetScan *scan, void *context, int fewest_columns, Blob *csv);

void sheet_add_cell(Sheet *sheet, const SheetCell *cell);
void sheet_add_merged(Sheet *sheet, CellRange range);
/* Of a table whose last row is declared to hold its totals. */
void sheet_add_totalled_table(Sheet *sheet, CellRange range);
