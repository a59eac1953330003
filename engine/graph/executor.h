/* Runs a plan over rows, one lane for each member of a team, with no allocation.
 *
 * Each lane takes a fixed share of the rows and every sum has a fixed order, so a pass gives the same bits whenever
 * it has the same number of lanes. */
#pragma once

#include "engine/base/team.h"
#include "engine/comm/ranks.h"
#include "engine/graph/plan.h"

typedef struct Executor Executor;
typedef struct Runner Runner;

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

/* An op's first output, if it has one. An accelerator shows a single row instead, with Σ|x| down each column. */
typedef struct {
    const Op *op;
    ElementType type;
    const void *elements;
    int64_t count;
} Glimpse;

/* Called in each lane with NULL before a chunk's first op, and then after every op. */
typedef void OpWatcher(void *context, int lane, const Glimpse *glimpse);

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

/* An accelerator may fail later on. It then sets this same error, and every loss and result is NaN. */
Executor *executor_create(const Plan *plan, Team *team, FlatBuffers buffers, Error *error);
void executor_free(Executor *executor);
/* From then on all the ranks run each pass together, their lanes sharing its rows, and each gets the whole loss,
 * gradient and results. NULL makes it run alone again. */
bool executor_join_ranks(Executor *executor, Ranks *ranks, Error *error);
/* Promises that the feed, which has so many rows, stays as it is through all passes. An accelerator then keeps a copy
 * if it has the room, and else is sent the rows of each pass. */
void executor_keep(Executor *executor, const Source *feed, int64_t rows);
/* NULL unless an accelerator runs the plan. */
Runner *executor_runner(const Executor *executor);
/* Returns the sum of the plan's losses. */
double executor_run(Executor *executor, const Pass *pass);
/* The most that a Cholesky factor has needed in any pass so far; 0 while the usual jitter has done. */
double executor_raised_jitter(const Executor *executor);
