/* Gathers rows of cells into batches, and has each batch worked through column by column: by helper threads, while
 * the reader fills the next one. One column is never worked on by two threads at once, and sees its rows in order, so
 * the result does not depend on the threads. They start only when a batch fills up. */
#pragma once

#include "engine/base/arena.h"
#include "engine/data/span.h"

#include <pthread.h>

/* So many bytes after each cell can be read, which lets its digits be loaded a word at a time. */
enum { CELL_PADDING = 8, BATCHER_MOST_HELPERS = 3 };

typedef void BatchWork(void *context, int column, const Span *cells, const int64_t *places, int rows);

typedef struct {
    Span *cells; /* column by column, each with room for `capacity` rows */
    int64_t *places;
    int rows;
    int64_t bytes;
    Arena copies;
} Batch;

typedef struct {
    int width, capacity;
    BatchWork *work;
    void *context;
    Batch filling;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_work, is_done;
    Batch working;
    int next_column, finished_columns;
    bool is_closing, has_started_helpers;
    pthread_t helpers[BATCHER_MOST_HELPERS];
    int helper_count;
} Batcher;

Batcher *batcher_new(int width, BatchWork *work, void *context);
/* Works through what is left, and frees the batcher. */
void batcher_finish(Batcher *batcher);

/* A row needs a cell for each column. The text must last until the batcher finishes, and have its padding. */
static inline void batcher_put(Batcher *batcher, int column, Span text) {
    batcher->filling.cells[(int64_t)column * batcher->capacity + batcher->filling.rows] = text;
}

/* A copy that is fit for batcher_put(), for a text that is not. */
Span batcher_keep(Batcher *batcher, Span text);
void batcher_end_row(Batcher *batcher, int64_t place, int64_t row_bytes);
