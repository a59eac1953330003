/* Goes through the rows below a table's header, and passes over those that are no data. */
#pragma once

#include "engine/data/formats/survey.h"

/* Rows that were skipped or mended, and the first of them. */
typedef struct {
    int64_t count, line;
    Excerpt start;
} IrregularRows;

typedef struct {
    IrregularRows notes, headers, short_rows, totals, empty_rows, separators;
    int64_t last_line; /* of data */
    bool has_earlier_total;
} Irregularities;

typedef struct {
    /* The caller sets these. */
    Import *import;
    Blob *blob;
    const char *unit; /* "line" or "row", for messages */
    RowSample sample;
    HeaderPosition header;
    int width, named_width; /* the second is without the columns at the end that have no name */

    Splitter first;               /* stands before the first row */
    const Survey *partial_survey; /* of the first rows, if no more were surveyed */
    StrayRows strays;

    /* during a scan */
    Splitter row;
    int next_stray;
    bool follows_gap, is_surveying, has_ended;
    const char *next_advance;
    Splitter last_advances[2]; /* each stands before a row, and the second is the later */
    Irregularities irregularities;
} TableRows;

/* Looks for notes and totals: in the first rows and, if there are any there, in all. */
void table_rows_survey(TableRows *rows);
void table_rows_begin_scan(TableRows *rows);
/* Moves `row` to the next row of data, and returns its extent; 0 at the end, and after an error. */
int table_rows_next(TableRows *rows);
/* `columns` hold what the scan has read. Returns false if they show notes or totals that the survey did not reach:
 * those are then known, and the rows must be scanned again. */
bool table_rows_end_scan(TableRows *rows, ColumnBuilder *const *columns);
/* Warns of all that the last scan skipped or mended, and of what is above the data. */
void table_rows_report(const TableRows *rows);
/* Sets the error for a result other than SPLIT_ROW and SPLIT_END, and returns false. */
bool table_rows_refuse(const TableRows *rows, SplitResult result, int64_t line);
