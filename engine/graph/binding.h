/* An executor from the inside: a plan bound to memory. It is for the devices and for comm/, and for no other caller. */
#pragma once

#include "engine/graph/call.h"
#include "engine/graph/executor.h"
#include "engine/graph/split.h"

#include <float.h>
#include <stdalign.h>

enum { MOST_QUEUED_STEPS = 1024 };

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
    int rank, rank_count;
    /* Only the first lane may call these two; see ranks_sum and ranks_gather in comm/ranks.h. */
    void (*sum)(Communicator *self, double *numbers, int64_t count);
    void (*all_gather)(Communicator *self, void *rows, int64_t count, int64_t row_bytes);
    /* Every lane calls this after each op of its last chunk, so that finished parts of the gradient travel during the
     * ops that remain. After the last op the first lane's gradient is the sum over all, and the others' are zero. */
    void (*reduce_gradient)(Communicator *self, int lane, int position);
    void (*free)(Communicator *self);
};

struct Executor {
    const Plan *plan;
    Team *team;
    Error *error;
    FlatBuffer *variables, *direction;
    void *variables_address;
    Lane *lanes;
    int lane_count;
    LaneOrder *lane_order;      /* NULL unless the plan is split */
    Communicator *communicator; /* NULL for a process that works alone */
    UpdateRule rule;
    void *state_addresses[RULE_MAX_STATES], *anchor_address, *gradient_address; /* the last is the first lane's */
    StepOutcome *outcomes;
    void *program; /* the device's own */
    Arena arena;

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
    Chunk chunk = {row_set_part(pass->rows, first, count),
                   first,
                   pass->rows.count,
                   pass->loss_scale,
                   pass->random_key,
                   pass->moves_statistics};
    return chunk;
}

/* The largest magnitude that an element of the variable may reach. */
static inline double rule_limit(const UpdateRule *rule, const Variable *variable) {
    return variable->kind == VARIABLE_WEIGHT ? rule->weight_limit : DBL_MAX;
}
