/* The two parts of an .xlsx workbook that hold cells' values: the shared strings, and a worksheet. */
#pragma once

#include "engine/data/formats/sheet.h"

typedef struct {
    const Workbook *workbook;
    Blob xml;
    bool needs_calculation; /* the workbook asks to be calculated when it is opened */
    CellRange *totalled_tables;
    int totalled_count;
} XlsxSheet;

bool xlsx_read_strings(Workbook *workbook, Blob *xml);
/* A SheetScan, whose context is an XlsxSheet. */
void xlsx_scan_sheet(Sheet *sheet, void *context);
/* A text such as $A$1:C10. All zeros if it is no range. */
CellRange xlsx_parse_range(Span text);
