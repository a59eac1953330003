/* Finds a table's totals and subtotals by their sums, whatever they are called.
 *
 * Any row may equal the sum of others by chance. So each match is weighed in bits, by how unlikely it would be among
 * ordinary rows, and the totals are believed only if together they weigh enough. */
#pragma once

#include "engine/data/span.h"

enum { TOTALS_MOST_COLUMNS = 12 };

typedef struct {
    int64_t line;
    uint64_t labels;  /* a hash of its cells that are no amounts */
    uint64_t usual;   /* a bit for each of the first columns in which it has a cell of the column's type */
    bool is_named;    /* it has a word such as Total */
    double amounts[]; /* one for each column of amounts; NaN where it has none */
} SummedRow;

typedef struct {
    const char *rows; /* SummedRows, each with `width` amounts */
    int64_t count;
    int width;
    bool has_labels;  /* some column holds no amounts */
    bool is_whole;    /* these are all of the table's rows, and not just the first */
    bool needs_marks; /* a sum alone makes no total: the row must be named as one, or lack a cell that others have */
} SummedTable;

static inline int64_t summed_row_bytes(int width) {
    return (int64_t)(sizeof(SummedRow) + (size_t)width * sizeof(double));
}

static inline const SummedRow *summed_row_at(const SummedTable *table, int64_t index) {
    return (const void *)(table->rows + index * summed_row_bytes(table->width));
}

typedef struct {
    int64_t *lines;
    int count;
} Lines;

/* The lines of the totals, in no order. */
Lines totals_find(const SummedTable *table, Arena *arena);
/* Whether the cell is a word such as Total and nothing else. */
bool totals_is_name(Span cell);
