/* Splits delimited text into rows of cells: RFC 4180, and what real files do besides. */
#pragma once

#include "engine/data/import.h"

typedef struct {
    char delimiter, quote;
} Dialect;

typedef struct {
    Span text; /* trimmed unless it was quoted, and without its quotes */
    bool is_quoted, has_escapes, has_backslashes;
} Cell;

typedef enum { SPLIT_ROW, SPLIT_END, SPLIT_UNCLOSED_QUOTE, SPLIT_TOO_WIDE, SPLIT_TOO_LONG } SplitResult;

typedef struct {
    Dialect dialect;
    Span rest;
    int64_t next_line;

    /* The last row. Its cells are borrowed from the text or from the splitter, until the next row. */
    Cell *cells;
    int count;
    int64_t line; /* where it starts, or where its unclosed quote opens */
    int64_t length;
    bool has_escapes;

    int capacity;
    char *unescaped;
    int64_t unescaped_capacity;
} Splitter;

static inline Splitter splitter_begin(Dialect dialect, Span text, int64_t line) {
    return (Splitter){.dialect = dialect, .rest = text, .next_line = line};
}

/* An empty line is a row of one empty cell. */
SplitResult splitter_next(Splitter *splitter);
void splitter_free(Splitter *splitter);

/* The number of cells up to the last that is not empty. */
static inline int cells_extent(const Cell *cells, int count) {
    while (count > 0 && cells[count - 1].text.length == 0)
        count--;
    return count;
}
