/* Splits delimited text into rows of cells. It takes RFC 4180, and also any line ends, spaces around quotes, and quotes
 * and delimiters that are escaped with a backslash. */
#pragma once

#include "engine/data/import.h"

typedef struct {
    char delimiter, quote;
    char filler; /* another delimiter, with which a second program has filled up the lines; NUL if there is none */
    int width;   /* in a row with more cells, a backslash escapes the delimiter after it; 0 if it never does */
} Dialect;

typedef struct {
    Span text; /* trimmed unless it was quoted, and without its quotes */
    bool is_quoted;
    bool has_escapes;       /* it had quotes or delimiters inside, so `text` is a copy without their escapes */
    bool has_backslashes;   /* those were written \" or \, and not "" */
    uint16_t before, after; /* the bytes that were trimmed */
} RawCell;

typedef enum { SPLIT_ROW, SPLIT_END, SPLIT_UNCLOSED_QUOTE, SPLIT_TOO_WIDE, SPLIT_TOO_LONG } SplitResult;

typedef struct {
    Dialect dialect;
    Span rest;
    int64_t next_line;

    /* The last row. Its cells are borrowed from the text or from the splitter, until the next row. */
    RawCell *cells;
    int count;
    int64_t line;     /* where it starts, or where its unclosed quote opens */
    int64_t length;   /* in bytes */
    bool has_escapes; /* in any cell */
    bool has_padding; /* some cell was trimmed */

    int capacity;
    char *unescaped;
    int64_t unescaped_capacity;
} Splitter;

static inline Splitter splitter_begin(Dialect dialect, Span text, int64_t line) {
    return (Splitter){.dialect = dialect, .rest = text, .next_line = line};
}

/* Splits the next row. An empty line is a row of one empty cell. */
SplitResult splitter_next(Splitter *splitter);
void splitter_free(Splitter *splitter);

int cells_extent_slow_path(const RawCell *cells, int count);

/* The number of cells up to the last that is not blank. A cell of only line breaks is blank, and so is a row of nothing
 * but separators. */
static inline int cells_extent(const RawCell *cells, int count) {
    Span last = cells[count - 1].text;
    bool is_filled = last.length > 0 && (unsigned char)last.bytes[0] > ',' && last.bytes[0] != ';';
    return is_filled ? count : cells_extent_slow_path(cells, count);
}
