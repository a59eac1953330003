/* Converts a file on several threads, by cutting its rows into batches that are then handled column by column.
 *
 * The threads take turns to fill a batch, and each handles the batch that it filled, whose cells are still in its
 * cache. No two threads handle one column at once, and a column gets its batches in order, so the result does not
 * depend on the threads. They start only if there is a second batch. */
#pragma once

#include "engine/base/arena.h"
#include "engine/data/span.h"
#include "engine/data/spool.h"

/* This many bytes after each cell must be readable, so that its digits can be loaded eight at a time. */
enum { CELL_PADDING = 16 };

typedef struct {
    int width, capacity, rows;
    Span *cells;     /* column by column, each with room for `capacity` rows */
    int64_t *places; /* each row's line number */
    int64_t bytes;   /* of the rows' text */
    Arena copies;    /* for batch_keep() */
} CellBatch;

/* How many rows a batch of this width has room for. */
int batch_capacity(int width);

/* Adds rows until the batch is full. Returns whether more may follow. */
typedef bool BatchFill(void *context, CellBatch *batch);
/* Handles one column of a batch. */
typedef void BatchWork(void *context, int column, const Span *cells, const int64_t *places, int rows);

/* Fills and handles batches until the rows end. Between two of them, a thread writes the full chunks of `store`. */
void batcher_run(int width, BatchFill *fill, BatchWork *work, void *context, SpoolStore *store);

/* Sets a cell of the next row, which needs one in each column. The text must be padded, and outlast the run. */
static inline void batch_put(const CellBatch *batch, int column, Span text) {
    batch->cells[(int64_t)column * batch->capacity + batch->rows] = text;
}

/* A padded copy that lasts as long as the batch, for a text that batch_put() could not take as it is. */
Span batch_keep(CellBatch *batch, Span text);

static inline void batch_end_row(CellBatch *batch, int64_t place, int64_t row_bytes) {
    batch->places[batch->rows++] = place;
    batch->bytes += row_bytes;
}

static inline bool batch_is_full(const CellBatch *batch) {
    enum { MOST_BYTES = 512 << 10 };
    return batch->rows == batch->capacity || batch->bytes >= MOST_BYTES;
}
