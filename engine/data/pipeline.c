#include "engine/data/pipeline.h"

#include "engine/base/memory.h"
#include "engine/base/team.h"

#include <pthread.h>
#include <sched.h>

/* More pieces than threads, so that a thread goes on while the piece before its own is not yet done. */
enum { PIECES_PER_THREAD = 2 };

typedef struct {
    const PipelineSteps *steps;
    void *context;
    char *pieces; /* a ring */
    int piece_count;

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t has_changed;
    int64_t taken, committed;
    bool is_done[PIECES_PER_THREAD * PIPELINE_MOST_THREADS];
    bool is_taking, is_committing, is_exhausted, is_stopped;
} Pipeline;

static int count_threads(int most) {
    cpu_set_t cores;
    int available = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 2;
    return (int)size_min(size_min(most, PIPELINE_MOST_THREADS), size_min(available, team_thread_limit()));
}

void run_on_cores(int most_threads, void *(*work)(void *), void *context) {
    pthread_t helpers[PIPELINE_MOST_THREADS];
    int started = 0, wanted = count_threads(most_threads) - 1;
    while (started < wanted && pthread_create(&helpers[started], NULL, work, context) == 0)
        started++;
    work(context);
    for (int i = 0; i < started; i++)
        pthread_join(helpers[i], NULL);
}

static void *piece_at(const Pipeline *pipeline, int64_t number) {
    return pipeline->pieces + (size_t)(number % pipeline->piece_count) * pipeline->steps->piece_size;
}

/* This and the next are called with the lock held, and let go of it during each step. */
static void commit_next(Pipeline *pipeline) {
    void *piece = piece_at(pipeline, pipeline->committed);
    pipeline->is_committing = true;
    pthread_mutex_unlock(&pipeline->lock);
    bool goes_on = pipeline->steps->commit(pipeline->context, piece);
    pthread_mutex_lock(&pipeline->lock);
    pipeline->is_committing = false;
    pipeline->is_stopped = !goes_on;
    pipeline->is_done[pipeline->committed++ % pipeline->piece_count] = false;
    pthread_cond_broadcast(&pipeline->has_changed);
}

static void work_on_next(Pipeline *pipeline) {
    int64_t number = pipeline->taken;
    pipeline->is_taking = true;
    pthread_mutex_unlock(&pipeline->lock);
    bool is_taken = pipeline->steps->take(pipeline->context, piece_at(pipeline, number));
    pthread_mutex_lock(&pipeline->lock);
    pipeline->is_taking = false;
    pipeline->is_exhausted = !is_taken;
    pipeline->taken += is_taken;
    pthread_cond_broadcast(&pipeline->has_changed);
    if (!is_taken) return;
    pthread_mutex_unlock(&pipeline->lock);
    pipeline->steps->work(pipeline->context, piece_at(pipeline, number));
    pthread_mutex_lock(&pipeline->lock);
    pipeline->is_done[number % pipeline->piece_count] = true;
}

static void *serve(void *argument) {
    Pipeline *pipeline = argument;
    pthread_mutex_lock(&pipeline->lock);
    while (!pipeline->is_stopped && !(pipeline->is_exhausted && pipeline->committed == pipeline->taken)) {
        bool has_free_piece = pipeline->taken - pipeline->committed < pipeline->piece_count;
        if (!pipeline->is_committing && pipeline->is_done[pipeline->committed % pipeline->piece_count])
            commit_next(pipeline);
        else if (!pipeline->is_taking && !pipeline->is_exhausted && has_free_piece)
            work_on_next(pipeline);
        else
            pthread_cond_wait(&pipeline->has_changed, &pipeline->lock);
    }
    pthread_mutex_unlock(&pipeline->lock);
    return NULL;
}

void pipeline_run(const PipelineSteps *steps, void *context) {
    int piece_count = PIECES_PER_THREAD * count_threads(steps->most_threads);
    SCOPED char *pieces = memory_alloc((size_t)piece_count, steps->piece_size);
    Pipeline pipeline = {steps, context, pieces, piece_count, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    run_on_cores(piece_count / PIECES_PER_THREAD, serve, &pipeline);
    for (int i = 0; i < piece_count && steps->release; i++)
        steps->release(piece_at(&pipeline, i));
}
