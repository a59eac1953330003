#include "engine/model/runner.h"

#include "engine/base/memory.h"

#include <pthread.h>

enum {
    MOST_BLOCK_ROWS = 2048,
    MOST_BLOCK_NUMBERS = 32 << 10,
    MOST_TEXT_BYTES = 2 << 20, /* a block whose text grows past this waits for its turn, and writes what it has */
    /* A thread goes on while the blocks before its own are unfinished, until so many texts for each thread wait. */
    TEXTS_PER_THREAD = 4,
    /* Fewer rows than this for each thread are cut only once, since every block reads all the weights. */
    UNCUT_ROWS = 8,
};

/* Work is counted as arithmetic, of which a core does about 10¹¹ a second. */
static const double FLOPS_PER_ENCODED_CELL = 1e3, FLOPS_PER_WRITTEN_NUMBER = 1e4, LEAST_FLOPS_PER_THREAD = 3e7;

typedef struct {
    Buffer text;
    bool is_ready;
} Slot;

typedef struct {
    int64_t number;
    RowSet rows;
} Block;

typedef struct {
    Runner *runner;
    int number;
    Inference *inference;
    pthread_t thread;
} Hand;

struct Runner {
    Hand *hands;
    int thread_count;
    const int32_t *origins; /* NULL unless it is a forecast */
    int64_t row_count, width, least_rows, most_rows;
    const double *known;
    RowWriter *write;
    void *context;
    FILE *stream;

    pthread_mutex_t mutex; /* for all below */
    pthread_cond_t has_written;
    Slot *slots; /* a ring, by a block's number */
    int64_t slot_count, taken_rows, taken_blocks, written_blocks;
    bool is_writing, has_stopped;
    Error *error;
};

static double flops_per_row(const Model *model) {
    double flops = model->all_flops_per_row + FLOPS_PER_WRITTEN_NUMBER * (double)(model->link.width + 1);
    for (const Member *member = model->members; member < model->members + model->member_count; member++)
        flops += FLOPS_PER_ENCODED_CELL * member->design->features.encoder_count;
    return flops;
}

static void release_inference(void *inference) {
    inference_close(inference);
}

static const int32_t *list_origins(const Series *series, Arena *arena, Error *error) {
    int32_t *origins = arena_try_alloc(arena, series->group_count, sizeof *origins, error);
    for (int64_t group = 0; origins && group < series->group_count; group++)
        origins[group] = (int32_t)series_last_row(series, group);
    return origins;
}

/* Threads that get no rows of their own become lanes of the others. So do all of a forecast's, as each inference
 * would encode all its series. */
Runner *runner_open(const Model *model, const Dataset *dataset, InferenceOptions options, Arena *arena, Error *error) {
    int64_t rows = options.series ? options.series->group_count : dataset->rows, offered = size_max(1, options.threads);
    int64_t least_rows = (int64_t)ceil(LEAST_FLOPS_PER_THREAD / flops_per_row(model));
    int threads = options.series ? 1 : (int)size_max(1, size_min(offered, rows / least_rows));
    Runner *runner = ARENA_NEW(arena, Runner);
    *runner = (Runner){arena_alloc(arena, (size_t)threads, sizeof(Hand)), threads, .row_count = rows,
                       .mutex = PTHREAD_MUTEX_INITIALIZER, .has_written = PTHREAD_COND_INITIALIZER};
    if (options.series && !(runner->origins = list_origins(options.series, arena, error))) return NULL;

    int64_t share = size_divide_up(rows, threads);
    options.rows = size_min(share, MOST_BLOCK_ROWS);
    options.threads = options.series || least_rows == 1 ? (int)offered / threads : 1;
    for (int i = 0; i < threads; i++, options.warnings = NULL) {
        runner->hands[i] = (Hand){runner, i, inference_open(model, dataset, options, error)};
        if (!runner->hands[i].inference) return NULL;
        arena_defer(arena, release_inference, runner->hands[i].inference);
    }
    runner->width = shape_count(inference_shape(runner->hands->inference));
    runner->most_rows = size_min(size_min(options.rows, size_divide_up(MOST_BLOCK_NUMBERS, runner->width)),
                                 inference_block_rows(runner->hands->inference));
    runner->least_rows = threads == 1 || share <= UNCUT_ROWS ? share : size_max(2, least_rows);
    runner->slot_count = threads == 1 ? 1 : TEXTS_PER_THREAD * threads;
    runner->slots = arena_alloc(arena, (size_t)runner->slot_count, sizeof *runner->slots);
    return runner;
}

void runner_take_rows_singly(Runner *runner) {
    runner->most_rows = 1;
}

int runner_threads(const Runner *runner) {
    return runner->thread_count;
}

const Inference *runner_inference(const Runner *runner) {
    return runner->hands->inference;
}

/* Blocks shrink towards the end, so that the threads finish together. NULL if none is left. Under the mutex. */
static Slot *take_block(Runner *runner, Block *block) {
    while (!runner->has_stopped && runner->taken_blocks - runner->written_blocks == runner->slot_count)
        pthread_cond_wait(&runner->has_written, &runner->mutex);
    int64_t left = runner->row_count - runner->taken_rows;
    if (runner->has_stopped || left == 0) return NULL;
    int64_t wanted = size_max(left / runner->thread_count / 2, runner->least_rows);
    int64_t count = size_min(size_min(wanted, runner->most_rows), left);
    *block = (Block){runner->taken_blocks, {runner->origins, runner->taken_rows, count}};
    runner->taken_rows += count;
    return &runner->slots[runner->taken_blocks++ % runner->slot_count];
}

static const double *compute_outputs(const Hand *hand, RowSet rows, Error *error) {
    if (hand->runner->known) return hand->runner->known + rows.first * hand->runner->width;
    if (rows.list) return inference_run(hand->inference, 0, 0, rows, error);
    return inference_run(hand->inference, rows.first, rows.count, (RowSet){.count = rows.count}, error);
}

static bool write_text(const Runner *runner, Buffer *text) {
    bool is_written = text->length == 0 || fwrite(text->bytes, text->length, 1, runner->stream) == 1;
    buffer_clear(text);
    return is_written;
}

/* Once all earlier blocks are written, nobody else writes until this one is ready. */
static bool write_early(Runner *runner, Block block, Buffer *text) {
    pthread_mutex_lock(&runner->mutex);
    while (!runner->has_stopped && runner->written_blocks < block.number)
        pthread_cond_wait(&runner->has_written, &runner->mutex);
    bool has_stopped = runner->has_stopped;
    pthread_mutex_unlock(&runner->mutex);
    return !has_stopped && write_text(runner, text);
}

static bool run_block(const Hand *hand, Block block, Slot *slot, Error *error) {
    Runner *runner = hand->runner;
    const double *outputs = compute_outputs(hand, block.rows, error);
    Buffer text = slot->text; /* on this thread's stack, as the slots share cache lines */
    text.limit = SIZE_HUGE;
    bool goes_on = outputs != NULL;
    for (int64_t i = 0; goes_on && i < block.rows.count; i++) {
        RowOutputs row = {block.rows.first + i, row_set_at(block.rows, i), outputs + i * runner->width};
        goes_on = runner->write(runner->context, hand->number, row, &text, error) &&
                  (!text.overflowed || error_set(error, ERROR_INTERNAL, "out_of_memory", "no memory for the reply")) &&
                  (text.length <= MOST_TEXT_BYTES || write_early(runner, block, &text));
    }
    slot->text = text;
    return goes_on;
}

/* Writes the texts whose turn has come, unless another thread is at it. Under the mutex, which it lets go meanwhile. */
static void write_ready(Runner *runner) {
    for (Slot *slot; !runner->is_writing && !runner->has_stopped &&
                     (slot = &runner->slots[runner->written_blocks % runner->slot_count])->is_ready;) {
        runner->is_writing = true;
        pthread_mutex_unlock(&runner->mutex);
        bool is_written = write_text(runner, &slot->text);
        pthread_mutex_lock(&runner->mutex);
        runner->has_stopped |= !is_written;
        runner->is_writing = slot->is_ready = false;
        runner->written_blocks++;
    }
    pthread_cond_broadcast(&runner->has_written);
}

static void *run_hand(void *context) {
    const Hand *hand = context;
    Runner *runner = hand->runner;
    Error error = {0};
    Block block;
    pthread_mutex_lock(&runner->mutex);
    for (Slot *slot; (slot = take_block(runner, &block));) {
        pthread_mutex_unlock(&runner->mutex);
        bool goes_on = run_block(hand, block, slot, &error);
        pthread_mutex_lock(&runner->mutex);
        if (error_is_set(&error) && !runner->has_stopped) *runner->error = error;
        runner->has_stopped |= !goes_on;
        slot->is_ready = true;
        write_ready(runner);
    }
    pthread_mutex_unlock(&runner->mutex);
    return NULL;
}

/* These are no team, whose members flush denormals: a probability of 10⁻⁴⁰ is written as it is. */
bool runner_run(Runner *runner, const double *known, RowWriter *write, void *context, FILE *stream, Error *error) {
    Error fault = {0}; /* apart from the caller's, which its stream may set at any time */
    runner->known = known;
    runner->write = write;
    runner->context = context;
    runner->stream = stream;
    runner->error = &fault;
    int started = 1;
    while (started < runner->thread_count &&
           pthread_create(&runner->hands[started].thread, NULL, run_hand, &runner->hands[started]) == 0)
        started++;
    run_hand(runner->hands);
    for (int i = 1; i < started; i++)
        pthread_join(runner->hands[i].thread, NULL);
    for (int64_t i = 0; i < runner->slot_count; i++)
        buffer_free(&runner->slots[i].text);
    runner->error = NULL;
    if (!error_is_set(error)) *error = fault;
    return !error_is_set(error);
}
