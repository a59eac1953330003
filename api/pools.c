#include "api/pools.h"

#include "api/limits.h"
#include "engine/base/memory.h"

#include <pthread.h>

enum { SIZE_CLASSES = 4, MOST_THREADS = 64 };

/* From tiny work to large. Where a thread only waits for a child process, the small classes have many: a size is an
 * estimate, and a few requests that turn out to be slow must not fill them. */
static const int THREAD_LIMITS[WORK_KIND_COUNT][SIZE_CLASSES] = {
    [WORK_STORE] = {4, 1, 1, 1},        [WORK_READ] = {4, 2, 1, 1},    [WORK_LIST] = {3, 1, 1, 1},
    [WORK_ROWS] = {2, 2, 2, 1},         [WORK_UPLOAD] = {16, 8, 4, 4}, [WORK_CHECK] = {4, 2, 1, 1},
    [WORK_CHILD_CHECK] = {8, 4, 4, 2},  [WORK_SWEEP] = {2, 2, 2, 1},   [WORK_PREDICT] = {4, 4, 2, 2},
    [WORK_CHILD_INFER] = {16, 8, 4, 4}, [WORK_BATCH] = {64, 1, 1, 1},  [WORK_EXPORT] = {8, 4, 2, 2},
    [WORK_PARTY] = {16, 8, 8, 4},
};

/* Its threads start when they are first needed, and stay until it closes. */
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t has_work;
    Work *first, *last;
    int queued_count, idle_count, thread_count, thread_limit;
    pthread_t threads[MOST_THREADS];
    bool is_closed;
} Pool;

struct Pools {
    Pool items[WORK_KIND_COUNT * SIZE_CLASSES];
};

Pools *pools_create(void) {
    Pools *pools = memory_alloc(1, sizeof *pools);
    for (size_t i = 0; i < COUNT_OF(pools->items); i++)
        pools->items[i] = (Pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                 .thread_limit = THREAD_LIMITS[i / SIZE_CLASSES][i % SIZE_CLASSES]};
    return pools;
}

/* NULL once the pool is closed and empty. */
static Work *take_work(Pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    pool->idle_count++;
    while (!pool->first && !pool->is_closed)
        pthread_cond_wait(&pool->has_work, &pool->mutex);
    pool->idle_count--;
    Work *work = pool->first;
    if (work) {
        pool->first = work->next;
        pool->queued_count--;
    }
    pthread_mutex_unlock(&pool->mutex);
    return work;
}

static void *run_thread(void *pool) {
    for (Work *work; (work = take_work(pool));) {
        work->run(work->context);
        MHD_resume_connection(work->connection);
    }
    return NULL;
}

static bool make_room(Pool *pool, Error *error) {
    if (pool->is_closed) return error_set(error, ERROR_BUSY, "shutting_down", "the service is shutting down");
    if (pool->queued_count >= pool->idle_count && pool->thread_count < pool->thread_limit &&
        pthread_create(&pool->threads[pool->thread_count], NULL, run_thread, pool) == 0)
        pool->thread_count++;
    if (pool->queued_count < LIMIT_QUEUED_REQUESTS && pool->thread_count > 0) return true;
    return error_set(error, ERROR_BUSY, "too_many_requests", "%d requests of this kind and size are waiting already",
                     pool->queued_count);
}

bool pools_submit(Pools *pools, Work *work, Error *error) {
    int size_class =
        (work->bytes > WORK_TINY_BYTES) + (work->bytes > WORK_SMALL_BYTES) + (work->bytes > WORK_MEDIUM_BYTES);
    Pool *pool = &pools->items[work->kind * SIZE_CLASSES + size_class];
    pthread_mutex_lock(&pool->mutex);
    bool is_queued = make_room(pool, error);
    if (is_queued) {
        MHD_suspend_connection(work->connection);
        work->next = NULL;
        *(pool->first ? &pool->last->next : &pool->first) = work;
        pool->last = work;
        pool->queued_count++;
        pthread_cond_signal(&pool->has_work);
    }
    pthread_mutex_unlock(&pool->mutex);
    return is_queued;
}

void pools_close(Pools *pools) {
    for (Pool *pool = pools->items; pool < pools->items + COUNT_OF(pools->items); pool++) {
        pthread_mutex_lock(&pool->mutex);
        pool->is_closed = true;
        pthread_cond_broadcast(&pool->has_work);
        pthread_mutex_unlock(&pool->mutex);
        for (int i = 0; i < pool->thread_count; i++)
            pthread_join(pool->threads[i], NULL);
    }
}

void pools_free(Pools *pools) {
    free(pools);
}
