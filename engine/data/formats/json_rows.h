/* Turns rows of JSON into the cells of a FrameBuilder. An object's members are cells by name, and a nested object's are
 * named "outer.inner". An array's items are cells by position.
 *
 * For a model, each row's keys are matched to its columns on their own. A key that matches only loosely stands in where
 * its row lacks the exact one, so a row that has such keys is scanned a second time for them. */
#pragma once

#include "engine/data/cells/frame_builder.h"
#include "engine/data/cells/tensor_cell.h"

typedef struct {
    int64_t last_seen; /* the `row_serial` of its latest cell */
    bool is_loose;     /* its key matches one of the model's columns, but not exactly */
} JsonColumn;

typedef struct {
    Import *import;
    FrameBuilder *frame;
    bool takes_arrays;       /* a row may be an array; the caller sets this and the next, if at all */
    const NameIndex *header; /* names the items of those rows; if it is NULL they are column_1, column_2, ... */

    NameIndex keys; /* the columns' names as the source spells them */
    JsonColumn *columns;
    int64_t row_serial; /* counts each scan of each row */
    int64_t row_number;
    int next_column; /* the likeliest, as rows mostly have their keys in the same order */

    bool is_whole_row, is_array_row;
    bool has_loose_keys, takes_loose_keys; /* the first scan of a row finds them, and the second takes only them */
    int item_count;                        /* of an array row, so far */
    char name[DATA_MAX_NAME_BYTES + 1];    /* of the cell that comes next */
    int name_length;
    short prefix_lengths[JSON_SCAN_MAX_DEPTH + 1]; /* by depth, how much of `name` is the outer objects' */
    bool is_in_container;
    TensorCell container;
} JsonRows;

void json_rows_init(JsonRows *rows, Import *import);
/* `number` counts rows from 1, for messages. End the row with frame_end_row(). */
void json_rows_begin_row(JsonRows *rows, int64_t number);
/* Each reads the next value of `text`, as json_scan() does: all of the row's cells, or else the one of this name. */
bool json_rows_take_row(JsonRows *rows, Span *text, JsonFault *fault);
bool json_rows_take_cell(JsonRows *rows, Span name, Span *text, JsonFault *fault);
/* The column of this key, or -1. That at `likeliest` is tried first. */
int json_rows_find_column(const JsonRows *rows, Span name, int likeliest);
/* Calls frame_fill(), and frees everything. */
bool json_rows_fill(JsonRows *rows, RowScan *scan, void *reader);
