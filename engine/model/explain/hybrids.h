/* A block of made-up rows for the model to run on. Each cell is that of the row being explained, or of a row of the
 * background. */
#pragma once

#include "engine/model/explain/background.h"

/* A cell's source is this, or else a row of the background. */
enum { OWN_CELL = -1 };

typedef struct {
    const Background *background;
    const Dataset *dataset;
    Column *columns; /* the dataset's, in the background's order */
    struct HybridColumn *cells;
    int64_t capacity;
} Hybrids;

/* The most rows that a block may have, which is fewer for large tensors. */
int64_t hybrids_most_rows(const Background *background);
/* `given` has the request's column for each of the background's, or NULL. It lives in the arena. */
bool hybrids_open(Hybrids *hybrids, const Background *background, const Column *const *given, int64_t row,
                  int64_t capacity, Arena *arena, Error *error);
/* With a source for each column. The rows of a block are set in order, from 0. */
void hybrids_set_row(Hybrids *hybrids, int64_t place, const int32_t *sources);
/* The same, where all the cells have one source. */
void hybrids_copy_row(Hybrids *hybrids, int64_t place, int32_t source);
/* False if a row of the background is known to have the very cell of the row being explained. */
bool hybrids_differ(const Hybrids *hybrids, int column, int64_t background_row);
