/* The inside of flat buffers and of executors (plans bound to memory), for the devices and comm/ alone. */
#pragma once

#include "engine/graph/call.h"
#include "engine/graph/executor.h"
#include "engine/graph/split.h"

#include <float.h>
#include <stdalign.h>

enum { MOST_QUEUED_STEPS = 1024 };

typedef enum { BOTH_ARE_CURRENT, HOST_IS_NEWER, DEVICE_IS_NEWER } Freshness;

struct FlatBuffer {
    const Device *device;
    const VariableTable *table;
    Error *error;
    void *host, *address; /* the host's and the device's, which may be the same; neither ever changes */
    Freshness freshness;
    const LaneOrder *order; /* that the elements are in; NULL for the table's own */
    int64_t version; /* counts the changes that no executor has made, which put a device's replicas out of date */
    bool is_frozen;
};

typedef enum { DEVICE_READS, DEVICE_WRITES } DeviceAccess;

/* Readies the elements for the device. The order must last until the buffer has been read, or used in another. */
void flat_use(FlatBuffer *buffer, const LaneOrder *order, DeviceAccess access);

/* NULL for no buffer. */
static inline void *flat_address(const FlatBuffer *buffer) {
    return buffer ? buffer->address : NULL;
}

/* The addresses are the device's. */
typedef struct {
    alignas(CACHE_LINE) char *workspace;
    void **addresses; /* by the id of a value that owns its memory; a device may change them */
    const Op **ops;   /* the plan's, with this lane's parts in place of the values that are cut */
    FlatBuffer *gradient;
} Lane;

/* The other processes that share each pass, as a device sees them. All call the same functions in the same order. */
typedef struct Communicator Communicator;
struct Communicator {
    struct Ranks *ranks;
    int rank, rank_count;
    /* Only the thread that drives the executor may call any of these. comm/ranks.h describes the first two. */
    void (*sum)(struct Ranks *ranks, double *numbers, int64_t count);
    void (*all_gather)(struct Ranks *ranks, void *rows, int64_t count, int64_t row_bytes);
    /* Finished parts of the gradient travel during the ops that remain. This tells whether the op just before a
     * position finishes any, in which case the lanes must all stop there in their last chunk. */
    bool (*has_gradient_ready)(const Communicator *self, int position);
    /* Called once wherever they have stopped. At the plan's end it waits, and the first lane's gradient is then the sum
     * over all, and the others' are zero. */
    void (*send_gradient)(Communicator *self, int position);
    /* Moves on what has been sent up to a position. The first lane calls it between its ops. */
    void (*advance_gradient)(Communicator *self, int position);
};

struct Executor {
    const Plan *plan;
    Team *team;
    Arena *arena;
    Error *error;
    FlatBuffer *variables, *direction;
    Lane *lanes;
    int lane_count;
    LaneOrder lane_order;       /* used only if the plan is split */
    Communicator *communicator; /* NULL for a process that works alone */
    UpdateRule rule;
    StepOutcome *outcomes;
    void *program; /* the device's own */

    /* These change in every step, so they keep off the cache lines that the lanes read. The device sets the last three,
     * and the outcomes, by the end of a wait. */
    alignas(CACHE_LINE) int step_count; /* updates queued since the last wait, before the one at hand */
    int64_t queue_length;
    double loss, raised_jitter;
};

/* NULL for an absent operand. */
static inline void *lane_address(const Plan *plan, const Lane *lane, const Value *value) {
    return value ? lane->addresses[plan->values[value->id]->id] : NULL;
}

/* A pass's later chunks add to the gradient that its first has begun. */
static inline Call lane_call(const Plan *plan, const Lane *lane, const Op *op, const Chunk *chunk, bool is_first) {
    Call call = {op, chunk};
    for (int i = 0; i < OP_MAX_INPUTS; i++)
        call.inputs[i] = lane_address(plan, lane, op->inputs[i]);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        const Value *output = op->outputs[i];
        call.outputs[i] = lane_address(plan, lane, output);
        call.adds[i] = output && output->role == VALUE_GRADIENT && (output->adds || !is_first);
    }
    call.scratch = lane->workspace + plan->scratch_offset;
    return call;
}

static inline Chunk pass_chunk(const Pass *pass, int64_t first, int64_t count) {
    RowSet rows = row_set_part(pass->rows, first, count);
    return (Chunk){rows, first, pass->rows.count, pass->loss_scale, pass->random_key, pass->moves_statistics};
}

/* The largest magnitude that an element of the variable may reach. */
static inline double rule_limit(const UpdateRule *rule, const Variable *variable) {
    return variable->kind == VARIABLE_WEIGHT ? rule->weight_limit : DBL_MAX;
}
