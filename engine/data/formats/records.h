/* Turns rows of JSON into cells of a Table. An object's members are cells by name, and a nested object's are named
 * "outer.inner". An array's items are cells by position. */
#pragma once

#include "engine/data/cells/table.h"
#include "engine/data/cells/tensor_cell.h"

typedef struct {
    Import *import;
    Table *table;
    bool takes_arrays;       /* as rows; the caller may set these two */
    const NameIndex *header; /* names the items of such rows; if it is NULL they are column_1, column_2, ... */

    NameIndex keys;     /* the columns' names as the source spells them */
    int64_t *last_seen; /* for each column, the `row_serial` of its latest cell */
    int64_t row_serial, row_number;
    int next_column; /* the likeliest, as rows mostly have their keys in the same order */

    bool is_whole_row, is_array_row;
    int item_count;                     /* of an array row, so far */
    char name[DATA_MAX_NAME_BYTES + 1]; /* of the cell that comes next */
    int name_length;
    short prefix_lengths[JSON_SCAN_MAX_DEPTH + 1]; /* by depth, how much of `name` is the outer objects' */
    bool is_in_container;
    TensorCell container;
} Records;

void records_init(Records *records, Import *import);
/* `number` counts rows from 1, for messages. End the row with table_end_row(). */
void records_begin_row(Records *records, int64_t number);
/* Each reads the next value of `text`, as json_scan() does: all of the row's cells, or else the one of this name. */
bool records_take_row(Records *records, Span *text, JsonFault *fault);
bool records_take_cell(Records *records, Span name, Span *text, JsonFault *fault);
/* Fills the table by scanning, and frees the records. */
bool records_fill(Records *records, TableScan *scan, void *reader);
