/* Runs a plan over rows, one lane for each member of a team, with no allocation.
 *
 * Each lane takes a fixed share of the rows and every sum has a fixed order, so a pass gives the same bits whenever
 * it has the same number of lanes. */
#pragma once

#include "engine/base/team.h"
#include "engine/graph/plan.h"

typedef struct Executor Executor;

/* Flat buffers in the layout of the plan's variable table. The executor borrows them. */
typedef struct {
    void *variables;
    void *const *gradients; /* one for each lane; their sum is the gradient. NULL if the plan writes none */
    void *direction;
    void *const *copies; /* of the variables, one for each lane, the first being `variables`; may be NULL */
} FlatBuffers;

static inline void *flat_variables(FlatBuffers buffers, int lane) {
    return buffers.copies ? buffers.copies[lane] : buffers.variables;
}

/* Called in each lane with a NULL call before a chunk's first op, and then after every op. */
typedef void OpWatcher(void *context, int lane, const Call *call);

typedef struct {
    const Source *feed;
    RowSet rows;
    double loss_scale;
    uint64_t random_key;
    bool moves_statistics;
    double *results; /* gets the plan's result, row after row */
    OpWatcher *watcher;
    void *watcher_context;
} Pass;

Executor *executor_create(const Plan *plan, Team *team, FlatBuffers buffers, Error *error);
void executor_free(Executor *executor);
/* Returns the sum of the plan's losses. */
double executor_run(Executor *executor, const Pass *pass);
/* The most that a Cholesky factor has needed in any pass so far; 0 while the usual jitter has done. */
double executor_raised_jitter(const Executor *executor);
