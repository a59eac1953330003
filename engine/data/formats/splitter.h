/* Splits delimited text into rows of cells. It takes RFC 4180, and also any line ends, spaces around quotes, and quotes
 * that are escaped with a backslash. */
#pragma once

#include "engine/data/import.h"

typedef struct {
    char delimiter, quote;
} Dialect;

typedef struct {
    Span text; /* trimmed unless it was quoted, and without its quotes */
    bool is_quoted;
    bool has_escapes;       /* it had quotes inside, so `text` is a copy without their escapes */
    bool has_backslashes;   /* those were written \", not "" */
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

/* The number of cells up to the last that is not empty. */
static inline int cells_extent(const RawCell *cells, int count) {
    while (count > 0 && cells[count - 1].text.length == 0)
        count--;
    return count;
}
