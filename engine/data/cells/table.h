/* Turns rows of cells into typed columns, for every reader that has cells.
 *
 * Types come from all rows, yet a file is usually parsed once: the first rows suggest how to read each column, and
 * all rows are then written that way while they are surveyed. Only a column whose survey ends in another answer is
 * written again. So a reader must be able to go through its rows up to three times. */
#pragma once

#include "engine/data/cells/batcher.h"
#include "engine/data/cells/tensor_cell.h"
#include "engine/data/import.h"

typedef struct Table Table;

/* Goes through the rows from the first, for as long as table_end_row() says so. */
typedef void TableScan(Table *table, void *reader);

/* `unit` is what the reader's places count, for messages: "line" or "row". */
Table *table_new(Import *import, const char *unit, bool is_continental);
/* Scans, decides, warns, and sets the import's rows. */
bool table_fill(Table *table, TableScan *scan, void *reader);
void table_free(Table *table);

/* Gives the column's index, or -1 after an error. It may be called during a scan: earlier rows are then missing. */
int table_add_column(Table *table, Span name);
/* Says that this column is known only by its place, from 1, in a file `width` columns wide. */
void table_set_position(Table *table, int column, int position, int width);
Draft *table_draft(const Table *table, int column);
/* Says that its cells are labels, and none stands for missing, unless the user or a schema says otherwise. */
void table_expect_labels(Table *table, int column);

/* A row is its beginning, at most one cell for each column, and its end. */
void table_begin_row(Table *table, int64_t place);
void table_put_text(Table *table, int index, Span text);
void table_put_number(Table *table, int index, double number);
/* For a null, a boolean, a number or a string. */
void table_put_json(Table *table, int index, const JsonToken *token);
/* For a JSON array or object. One that is no tensor is kept as its text. */
void table_put_container(Table *table, int index, const TensorCell *cell);
bool table_end_row(Table *table);

/* Adds the next row to the batch, after checking each cell that may be too long. False at the end, and after an error.
 * Calls come from several threads, but one after the other. */
typedef bool TableRead(Table *table, void *reader, Batch *batch);

/* The quicker way through a scan, for rows of texts in columns that have all been added. */
void table_scan_batches(Table *table, TableRead *read, void *reader);
bool table_check_cell(Table *table, int column, int64_t place, Span text);
