/* Slices on their way to the GPU. The host writes tickets and launches their kernels well ahead of the GPU, and waits
 * only when the queue is full or it needs an answer. */
#include "engine/base/memory.h"
#include "engine/devices/cuda/internal.h"

#include <stddef.h>

enum { ALIGNMENT = 16, SENDING_BYTES = 64 << 10, LEAST_QUEUE_BYTES = 1 << 20, AMPLE_QUEUE_BYTES = 256 << 20 };
/* The GPU idles while the host writes the first slice of a queue that was full, so a queue should hold many. */
enum { SLICES_PER_QUEUE = 32 };

int64_t queue_room_for(int64_t bytes) {
    return size_round_up(bytes, ALIGNMENT);
}

Parcel queue_take(Queue *queue, int64_t bytes) {
    Parcel parcel = {queue->pinned + queue->used, queue->twin + queue->used};
    queue->used += queue_room_for(bytes);
    return parcel;
}

void queue_free(Gpu *gpu) {
    gpu->module->release_pinned(gpu->queue.pinned);
    gpu->module->release(gpu->queue.twin);
    gpu->queue = (Queue){0};
}

static Routine *routine_for(Runner *runner, SliceKind kind) {
    for (Routine *routine = runner->routines; routine < runner->routines + runner->routine_count; routine++)
        if (routine->kind.rows == kind.rows && routine->kind.adds == kind.adds && routine->kind.update == kind.update)
            return routine;
    Routine *routine = ARENA_PUSH(&runner->arena, runner->routines, runner->routine_count);
    routine->kind = kind;
    return routine;
}

/* The first use starts the libraries and grows the scratch memory, which a recording must not do. */
static void launch_or_replay(Runner *runner, SliceKind kind) {
    Gpu *gpu = runner->gpu;
    Routine *routine = routine_for(runner, kind);
    if (++routine->uses == 2) {
        gpu->module->begin_recording(gpu->context);
        runner_launch(runner, kind, NULL);
        routine->recording = gpu->module->end_recording(gpu->context);
    }
    if (routine->recording) {
        gpu->module->replay(gpu->context, routine->recording);
        gpu->tally.replayed++;
        return;
    }
    runner_launch(runner, kind, NULL);
    gpu->tally.launched++;
    gpu->tally.refused += routine->uses > 1;
}

static void send(Gpu *gpu) {
    Queue *queue = &gpu->queue;
    if (queue->used > queue->sent)
        gpu->module->upload(gpu->context, queue->twin + queue->sent, queue->pinned + queue->sent,
                            queue->used - queue->sent);
    queue->sent = queue->used;
}

void runner_launch_waiting(Runner *runner) {
    send(runner->gpu);
    for (int i = 0; i < runner->waiting_count; i++)
        launch_or_replay(runner, runner->waiting[i]);
    runner->waiting_count = 0;
}

bool runner_wait(Runner *runner) {
    runner_launch_waiting(runner);
    runner->gpu->queue.used = runner->gpu->queue.sent = 0;
    return runner->gpu->module->wait(runner->gpu->context, runner->error);
}

void runner_begin(Runner *runner) {
    static const GpuLedger BLANK;
    Gpu *gpu = runner->gpu;
    gpu->module->upload(gpu->context, gpu->module->ledger(gpu->context), &BLANK, sizeof BLANK);
}

/* Each ticket leads to the one after it, so only the first of a queue need be pointed out. */
static bool make_room(Runner *runner, int64_t bytes) {
    Gpu *gpu = runner->gpu;
    Queue *queue = &gpu->queue;
    int64_t wanted = size_max(bytes, size_min(SLICES_PER_QUEUE * bytes, AMPLE_QUEUE_BYTES));
    bool is_short = bytes > queue->capacity || wanted > 2 * queue->capacity;
    if ((is_short || queue->used + bytes > queue->capacity) && !runner_wait(runner)) return false;
    if (is_short) {
        queue_free(gpu);
        wanted = size_max(wanted, LEAST_QUEUE_BYTES);
        queue->pinned = gpu->module->allocate_pinned(gpu->context, wanted);
        queue->twin = gpu->module->allocate(gpu->context, wanted);
        if (!queue->twin) return false;
        queue->capacity = wanted;
    }
    char *ledger = (char *)gpu->module->ledger(gpu->context);
    if (queue->used == 0)
        gpu->module->upload(gpu->context, ledger + offsetof(GpuLedger, ticket), &queue->twin, sizeof queue->twin);
    return true;
}

int64_t runner_queue(Runner *runner, const Pass *pass, int64_t first, const StepEnd *end) {
    Queue *queue = &runner->gpu->queue;
    RowSet rows = row_set_part(pass->rows, first, size_min(runner->plan->capacity, pass->rows.count - first));
    if (!make_room(runner, queue_room_for(sizeof(GpuTicket)) + inlets_bytes(runner, pass->feed, rows)))
        return rows.count;
    GpuTicket *ticket = queue_take(queue, sizeof *ticket).here;
    Slice slice = {{.count = rows.count}, first, pass->rows.count, pass->loss_scale, pass->random_key,
                   pass->moves_statistics};
    *ticket = (GpuTicket){.slice = slice, .inputs = inlets_write(runner, pass->feed, rows)};
    ticket->next = queue_take(queue, 0).there;
    SliceKind kind = {rows.count, first > 0 && !runner->plan->result};
    if (end && first + rows.count == pass->rows.count) {
        kind.update = end->update;
        ticket->order = end->order;
        ticket->outcome = end->outcome;
    }
    if (pass->watcher) {
        send(runner->gpu);
        runner_launch(runner, kind, pass);
        return rows.count;
    }
    runner->waiting[runner->waiting_count++] = kind;
    if (runner->waiting_count == MOST_WAITING_SLICES || queue->used - queue->sent >= SENDING_BYTES)
        runner_launch_waiting(runner);
    return rows.count;
}
