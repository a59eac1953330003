/* Rows that are JSON values. An object's members are cells by name, and a nested object's are named "outer.inner". */
#pragma once

#include "engine/data/cells/table.h"

typedef struct {
    Import *import;
    Table *table;
    json_t *columns; /* each name's index in the table */
} Records;

Records records_begin(Import *import, const char *unit);
/* One cell, between table_begin_row() and table_end_row(). */
void records_put_cell(Records *records, const char *name, const json_t *value);
/* One whole row. False once the scan should stop. */
bool records_put(Records *records, const json_t *row, int64_t place);
/* Fills the table by scanning, and frees the records. */
bool records_fill(Records *records, TableScan *scan, void *reader);
