#include "engine/data/cells/batcher.h"

#include "engine/base/memory.h"
#include "engine/data/pipeline.h"

/* A batch's text and cells together fit a core's own cache. A wide table's columns take their turns in groups. */
enum { BATCH_CELLS = 24 << 10, MOST_GROUPS = 32, MOST_THREADS = 4 };

typedef struct {
    int width, group_count;
    BatchFill *fill;
    BatchWork *work;
    void *context;
    SpoolStore *store;

    pthread_mutex_t filling; /* for the next two */
    int64_t batch_count;
    bool has_more;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_turned;
    int64_t turns[MOST_GROUPS]; /* the batch that each group needs next */
} Batcher;

Span batch_keep(CellBatch *batch, Span text) {
    char *copy = arena_alloc(&batch->copies, (size_t)text.length + CELL_PADDING, 1);
    return (Span){memcpy(copy, text.bytes, (size_t)text.length), text.length};
}

/* A wide table's batch outgrows the cache instead, as each column has a cost for each batch. */
int batch_capacity(int width) {
    enum { FEWEST_ROWS = 48, MOST_CELLS = 8 * BATCH_CELLS };
    int64_t columns = size_max(width, 1),
            rows = size_max(BATCH_CELLS / columns, size_min(FEWEST_ROWS, MOST_CELLS / columns));
    return (int)rows | 1; /* odd, so that the columns do not all start in the same set of the cache */
}

static CellBatch batch_new(int width) {
    int capacity = batch_capacity(width);
    return (CellBatch){.width = width,
                       .capacity = capacity,
                       .cells = memory_resize(NULL, (size_t)width * (size_t)capacity, sizeof(Span)),
                       .places = memory_resize(NULL, (size_t)capacity, sizeof(int64_t))};
}

static void batch_free(CellBatch *batch) {
    arena_free(&batch->copies);
    free(batch->cells);
    free(batch->places);
}

/* Returns the batch's number, or -1 after the last. */
static int64_t fill_next(Batcher *batcher, CellBatch *batch) {
    arena_free(&batch->copies);
    batch->bytes = batch->rows = 0;
    pthread_mutex_lock(&batcher->filling);
    int64_t number = batcher->has_more ? batcher->batch_count++ : -1;
    if (number >= 0) batcher->has_more = batcher->fill(batcher->context, batch);
    pthread_mutex_unlock(&batcher->filling);
    return number;
}

/* Any group that has had all earlier batches will do, so a slow column holds up no other. Called with the lock held. */
static int await_group(Batcher *batcher, int64_t number) {
    for (;; pthread_cond_wait(&batcher->has_turned, &batcher->lock))
        for (int group = 0; group < batcher->group_count; group++)
            if (batcher->turns[group] == number) return group;
}

static void work_through(Batcher *batcher, const CellBatch *batch, int64_t number) {
    pthread_mutex_lock(&batcher->lock);
    for (int done = 0; done < batcher->group_count; done++) {
        int group = await_group(batcher, number), end = (group + 1) * batch->width / batcher->group_count;
        pthread_mutex_unlock(&batcher->lock);
        for (int column = group * batch->width / batcher->group_count; column < end; column++)
            batcher->work(batcher->context, column, batch->cells + (int64_t)column * batch->capacity, batch->places,
                          batch->rows);
        pthread_mutex_lock(&batcher->lock);
        batcher->turns[group]++;
        pthread_cond_broadcast(&batcher->has_turned);
    }
    pthread_mutex_unlock(&batcher->lock);
}

static void *take_batches(void *argument) {
    Batcher *batcher = argument;
    CellBatch batch = batch_new(batcher->width);
    for (int64_t number; (number = fill_next(batcher, &batch)) >= 0;) {
        work_through(batcher, &batch, number);
        spool_store_write_waiting(batcher->store);
    }
    batch_free(&batch);
    return NULL;
}

void batcher_run(int width, BatchFill *fill, BatchWork *work, void *context, SpoolStore *store) {
    Batcher batcher = {.width = width,
                       .group_count = (int)size_min(width, MOST_GROUPS),
                       .fill = fill,
                       .work = work,
                       .context = context,
                       .store = store,
                       .filling = PTHREAD_MUTEX_INITIALIZER,
                       .has_more = true,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .has_turned = PTHREAD_COND_INITIALIZER};
    CellBatch first = batch_new(width);
    work_through(&batcher, &first, fill_next(&batcher, &first));
    batch_free(&first);
    if (batcher.has_more) run_on_cores(MOST_THREADS, take_batches, &batcher);
}
