/* What trees are grown on: rows of float32 inputs, with each input cut into at most 255 ordered bins. */
#pragma once

#include "engine/base/rows.h"
#include "engine/base/team.h"

/* A missing value is a NaN, and has a bin of its own. Vectors may read a whole tile of rows, past the last one. */
enum { MISSING_BIN = 0, MOST_BINS = 255, TILE_ROWS = 64 };

typedef struct {
    int count; /* its values are in the bins from 1 to this */
    bool has_gaps;
    float tops[MOST_BINS + 1]; /* bin b holds what is above tops[b − 1] and at most tops[b]; the last is infinite */
} InputBins;

typedef struct {
    int64_t rows, stride;
    int32_t input_count;
    const InputBins *inputs;
    const uint8_t *bins; /* [input, stride] */
} BinnedTable;

/* Writes these rows' inputs as `values`, [input, stride]. The members of a team call it at once. */
typedef struct {
    void (*read)(void *context, RowSet rows, float *values, int64_t stride);
    void *context;
    int32_t input_count;
} RowReader;

static inline int64_t stride_for(int64_t rows) {
    return size_round_up(rows, TILE_ROWS);
}

/* How many rows of so many inputs to read at once, so that they stay in a core's cache. A whole number of tiles. */
static inline int64_t block_rows_for(int32_t input_count) {
    return stride_for(size_max(1, size_min(1024, (1 << 16) / (input_count + 1))));
}

/* The bins hold about as many rows each. It lives in the arena; NULL on error. */
const BinnedTable *binned_table_read(RowReader reader, RowSet rows, int bins, Team *team, Arena *arena, Error *error);
/* The same for `values` that are at hand, as [input_count, rows]. */
const BinnedTable *binned_table_of(const float *values, int32_t input_count, int64_t rows, int bins, Team *team,
                                   Arena *arena, Error *error);
/* What a table takes, with the sample that is held while it is read. */
int64_t binned_table_memory_bytes(int64_t rows, int64_t inputs);
