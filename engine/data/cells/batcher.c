#include "engine/data/cells/batcher.h"

#include "engine/base/memory.h"

#include <sched.h>

/* A batch's text and cells together fit a core's own cache. */
enum { BATCH_CELLS = 32 << 10, BATCH_BYTES = 1 << 20, CELLS_PER_TURN = 1 << 10 };

static Batch new_batch(int width, int capacity) {
    return (Batch){.cells = memory_resize(NULL, (size_t)width * (size_t)capacity, sizeof(Span)),
                   .places = memory_resize(NULL, (size_t)capacity, sizeof(int64_t))};
}

Batcher *batcher_new(int width, BatchWork *work, void *context) {
    /* Odd, so that the columns do not all start in the same set of the cache. */
    int capacity = BATCH_CELLS / (int)size_max(width, 1) | 1;
    Batcher *batcher = memory_alloc(1, sizeof *batcher);
    *batcher = (Batcher){.width = width,
                         .capacity = capacity,
                         .work = work,
                         .context = context,
                         .filling = new_batch(width, capacity),
                         .lock = PTHREAD_MUTEX_INITIALIZER,
                         .has_work = PTHREAD_COND_INITIALIZER,
                         .is_done = PTHREAD_COND_INITIALIZER,
                         .working = new_batch(width, capacity),
                         .next_column = width,
                         .finished_columns = width};
    return batcher;
}

/* Called with the lock held. */
static void work_through_columns(Batcher *batcher) {
    while (batcher->next_column < batcher->width) {
        const Batch *batch = &batcher->working;
        int first = batcher->next_column;
        int end = (int)size_min(first + size_divide_up(CELLS_PER_TURN, size_max(batch->rows, 1)), batcher->width);
        batcher->next_column = end;
        pthread_mutex_unlock(&batcher->lock);
        for (int column = first; column < end; column++)
            batcher->work(batcher->context, column, batch->cells + (int64_t)column * batcher->capacity, batch->places,
                          batch->rows);
        pthread_mutex_lock(&batcher->lock);
        batcher->finished_columns += end - first;
        if (batcher->finished_columns == batcher->width) pthread_cond_signal(&batcher->is_done);
    }
}

static void *help(void *argument) {
    Batcher *batcher = argument;
    pthread_mutex_lock(&batcher->lock);
    for (work_through_columns(batcher); !batcher->is_closing; work_through_columns(batcher))
        pthread_cond_wait(&batcher->has_work, &batcher->lock);
    pthread_mutex_unlock(&batcher->lock);
    return NULL;
}

/* With no helper, the reader's thread does all the work. */
static void start_helpers(Batcher *batcher) {
    cpu_set_t cores;
    int wanted = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) - 1 : 1;
    batcher->has_started_helpers = true;
    while (batcher->helper_count < size_min(wanted, BATCHER_MOST_HELPERS) &&
           pthread_create(&batcher->helpers[batcher->helper_count], NULL, help, batcher) == 0)
        batcher->helper_count++;
}

/* Helps to finish the batch that is being worked on, and puts the filled one in its place. */
static void hand_over(Batcher *batcher) {
    pthread_mutex_lock(&batcher->lock);
    work_through_columns(batcher);
    while (batcher->finished_columns < batcher->width)
        pthread_cond_wait(&batcher->is_done, &batcher->lock);
    Batch finished = batcher->working;
    batcher->working = batcher->filling;
    batcher->filling = (Batch){.cells = finished.cells, .places = finished.places};
    if (batcher->working.rows > 0) batcher->next_column = batcher->finished_columns = 0;
    pthread_cond_broadcast(&batcher->has_work);
    pthread_mutex_unlock(&batcher->lock);
    arena_free(&finished.copies);
}

Span batcher_keep(Batcher *batcher, Span text) {
    char *copy = arena_alloc(&batcher->filling.copies, (size_t)text.length + CELL_PADDING, 1);
    return (Span){memcpy(copy, text.bytes, (size_t)text.length), text.length};
}

void batcher_end_row(Batcher *batcher, int64_t place, int64_t row_bytes) {
    Batch *batch = &batcher->filling;
    batch->places[batch->rows++] = place;
    batch->bytes += row_bytes;
    if (batch->rows < batcher->capacity && batch->bytes < BATCH_BYTES) return;
    if (!batcher->has_started_helpers) start_helpers(batcher);
    hand_over(batcher);
}

void batcher_finish(Batcher *batcher) {
    hand_over(batcher);
    hand_over(batcher); /* of an empty batch, to wait for the last one */
    pthread_mutex_lock(&batcher->lock);
    batcher->is_closing = true;
    pthread_cond_broadcast(&batcher->has_work);
    pthread_mutex_unlock(&batcher->lock);
    for (int i = 0; i < batcher->helper_count; i++)
        pthread_join(batcher->helpers[i], NULL);
    free(batcher->filling.cells);
    free(batcher->filling.places);
    free(batcher->working.cells);
    free(batcher->working.places);
    free(batcher);
}
