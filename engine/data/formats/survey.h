/* A look through the rows of delimited text before they are read, for those that are no data: notes and totals. */
#pragma once

#include "engine/data/formats/header_finder.h"

typedef enum { STRAY_NOTE, STRAY_TOTAL } StrayKind;

typedef struct {
    int64_t line;
    StrayKind kind;
} StrayRow;

typedef struct {
    StrayRow *rows; /* in order */
    int count;
} StrayRows;

typedef struct Survey Survey;

/* The table's columns are the import's last `width`, and the sample's rows from `first_data` on show what each holds.
 * It all lives in the import's arena. */
Survey *survey_begin(Import *import, const RowSample *sample, int first_data, int width);
/* `follows_gap` says that an empty or a skipped line is above the row. */
void survey_add(Survey *survey, const Splitter *row, bool follows_gap);
/* It must be called. If only the table's first rows were added, the result is only a reason to survey them all. */
StrayRows survey_finish(Survey *survey, bool is_whole);
/* After a survey of the first rows, and with all rows in the columns: whether this one, from the table's end, is a
 * reason to survey them all. */
bool survey_suspects(const Survey *survey, const Splitter *row, bool follows_gap, ColumnBuilder *const *columns);
