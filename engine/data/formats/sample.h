/* The first rows of delimited text, from which its delimiter and its header are found. */
#pragma once

#include "engine/data/formats/splitter.h"

/* A value is a number or a date. A missing cell looks empty. */
typedef enum { LOOKS_EMPTY, LOOKS_LIKE_WORDS, LOOKS_LIKE_VALUE } CellAppearance;

typedef struct {
    Span *cells;
    unsigned char *looks; /* a CellAppearance for each cell */
    int count;            /* of cells */
    int extent;           /* the same, without the empty ones at the end */
    int values;           /* cells that look like values */
    int unsplit;          /* cells that another delimiter would split, which speaks against this one */
    int trained_names;    /* cells that name a column of the model */
    bool follows_gap;     /* an empty row is above it */
    bool starts_quoted;
    Span from_here; /* the file's text from the start of this row */
    int64_t line;
} SampleRow;

typedef struct {
    Dialect dialect;
    SampleRow *rows; /* without the empty ones */
    int row_count;
    int width;        /* the commonest number of cells; rows of one cell count only if there are no others */
    bool is_too_wide; /* the first row has more than DATA_MAX_COLUMNS cells, so `rows` is empty */
    Arena arena;      /* the caller frees it */
} RowSample;

/* The header must be among the first so many rows. */
enum { SAMPLE_PREAMBLE_ROWS = 40 };

/* Splits the start of `text`, whose first line has the number `line`. If the dialect has no delimiter, it tries the
 * usual ones and keeps the sample that looks most like a table. */
RowSample sample_take(Import *import, Dialect dialect, Span text, int64_t line);
