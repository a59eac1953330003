/* The first rows of delimited text in one dialect, and the search for the dialect that suits them best. */
#pragma once

#include "engine/data/formats/splitter.h"

typedef enum { LOOKS_EMPTY, LOOKS_LIKE_WORDS, LOOKS_LIKE_VALUE } Look;

typedef struct {
    Span *cells;
    unsigned char *looks; /* a Look for each cell; a value is a number or a date */
    int count, extent, values;
    int unsplit;       /* cells that another delimiter would split */
    int trained_names; /* cells that name one of the schema's columns */
    bool follows_gap;  /* an empty row is above it */
    bool starts_quoted;
    Span from_here; /* the text from this row on */
    int64_t line;
} SampleRow;

typedef struct {
    Dialect dialect;
    SampleRow *rows; /* without the empty ones */
    int row_count;
    int width;        /* the commonest number of cells, not counting rows of one cell unless all are */
    bool is_too_wide; /* the first row is, so there are no others */
    Arena arena;
} Sample;

/* How many of the first rows may be titles and the like. */
enum { SAMPLE_PREAMBLE_ROWS = 40 };

/* With no delimiter in `dialect`, it finds the best. Free the sample's arena. */
Sample sample_take(Import *import, Dialect dialect, Span text, int64_t line);
