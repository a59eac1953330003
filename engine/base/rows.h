/* Encoded rows, as the encoders write them and a plan's inputs read them. */
#pragma once

#include "engine/base/element.h"

#include <math.h>
#include <stdbool.h>

/* Some rows of a table, named without copying them: a range of the table, or a range of a list of row numbers. */
typedef struct {
    const int32_t *list; /* NULL for the rows first, first + 1, … */
    int64_t first;       /* in the list, if there is one */
    int64_t count;
} RowSet;

FORMULA int64_t row_set_at(RowSet rows, int64_t index) {
    return rows.list ? rows.list[rows.first + index] : rows.first + index;
}

static inline RowSet row_set_part(RowSet rows, int64_t first, int64_t count) {
    return (RowSet){rows.list, rows.first + first, count};
}

/* All the rows of one input: a dense matrix [rows, width], or a sparse one in CSR form. A feed is an array of
 * sources, and an input's slot is its index there. */
typedef struct {
    ElementType type;     /* dense: any, since it is converted as it is read; sparse: that of the input */
    const void *elements; /* dense: row-major; sparse: the entries' values */
    double scale;         /* multiplies each dense element as it is read */
    bool has_gaps;        /* some elements are not finite, and read as 0 */
    /* Sparse only: row r has the entries from starts[r] to starts[r + 1], in the columns that `indices` gives. */
    const int64_t *starts;
    const int32_t *indices;
    /* Dense only: the elements from one row's start to the next, where rows overlap as a forecast's windows do;
     * else 0. So n rows take up (n − 1)·stride + width elements. */
    int64_t stride;
} Source;

FORMULA int64_t source_stride(const Source *source, int64_t width) {
    return source->stride ? source->stride : width;
}

/* An element of a dense source as an id or a class. A fraction is rounded down, and what can be no index is −1. */
FORMULA int32_t source_index_at(const Source *source, int64_t at) {
    double value = element_get(source->type, source->elements, at);
    if (source->has_gaps && !(fabs(value) < INFINITY)) return 0;
    value *= source->scale;
    return value >= 0 && value <= INT32_MAX ? (int32_t)value : -1;
}

/* What a plan needs of a feed. */
typedef struct {
    ElementType type; /* the floating type in which to encode numbers */
    const int *slots; /* those that it reads */
    int slot_count;
} FeedNeeds;

static inline bool feed_needs_slot(FeedNeeds needs, int slot) {
    for (int i = 0; i < needs.slot_count; i++)
        if (needs.slots[i] == slot) return true;
    return false;
}
