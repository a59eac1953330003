/* Runs a plan over rows, on the plan's device, and updates the variables there. It allocates nothing as it runs.
 *
 * A pass is one run of the plan over a batch. Each member of the team is a lane, which takes a fixed share of the
 * batch's rows. Every sum has a fixed order, so the same number of lanes gives the same bits, on any threads.
 *
 * Work is queued, and may not be done until executor_wait. That lets a GPU run many steps for one wait:
 *
 *     for each of up to executor_queue_length() steps:
 *         executor_queue(executor, &pass);
 *         executor_update(executor, &settings);
 *     outcomes = executor_wait(executor);
 *
 * How steps are grouped between waits changes no bit. Of a device's executors, one at a time may have work queued. */
#pragma once

#include "engine/base/team.h"
#include "engine/graph/flat_buffer.h"
#include "engine/graph/plan.h"

/* An op's first output, if it has one, for a watcher to look at. A device that has not the host's memory shows a
 * single row instead, with Σ|x| down each column: enough to tell which columns are all zero, or not finite. */
typedef struct {
    const Op *op;
    ElementType type;
    const void *elements;
    int64_t count;
} OpOutput;

/* Called in each lane: with NULL before a chunk's first op, and then after every op. */
typedef void OpWatcher(void *context, int lane, const OpOutput *output);

struct Pass {
    const Source *feed;
    RowSet rows;       /* at least one */
    double loss_scale; /* 1 / the rows' total weight */
    uint64_t random_key;
    bool moves_statistics; /* batch norm updates its moving mean and variance */
    double *results;       /* [rows, the width of the plan's result]; NULL for a plan that has none */
    OpWatcher *watcher;    /* may be NULL */
    void *watcher_context;
};

/* It borrows the first three arguments. If the device fails later on, it sets this same error, and every loss and
 * result is NaN from then on. */
Executor *executor_create(const Plan *plan, Team *team, FlatBuffer *variables, Arena *arena, Error *error);
/* Promises that the feed, which has so many rows, stays as it is until the next call. A GPU then keeps a copy if it
 * has the room, and else is sent the rows of each pass. */
void executor_keep(Executor *executor, const Source *feed, int64_t rows);

/* Runs one pass to its end, and returns the sum of the plan's losses. */
double executor_run(Executor *executor, const Pass *pass);
/* Only queues it. The feed and the list of rows are not needed once it returns. */
void executor_queue(Executor *executor, const Pass *pass);

/* The last pass's gradient is the sum of the lanes'. Only a plan that has no result has one. */
FlatBuffer *executor_gradient(const Executor *executor, int lane);
/* The vector that the Hessian is multiplied by; NULL unless the plan has VALUE_DIRECTION. */
FlatBuffer *executor_direction(const Executor *executor);
/* The most that a Cholesky factor has needed in any pass so far; 0 while the usual jitter has done. */
double executor_raised_jitter(const Executor *executor);

/* All that is the same in every update. The pointers are borrowed, and are NULL for what the rule does not keep. */
typedef struct {
    const UpdateOptions *options; /* by variable */
    double clip_norm;             /* infinite for none */
    double weight_limit;          /* on the magnitude of a VARIABLE_WEIGHT */
    FlatBuffer *states[RULE_MAX_STATES], *anchor;
} UpdateRule;

/* Once, before the first update. The rule's buffers can be read only while the executor lives. */
bool executor_set_rule(Executor *executor, UpdateRule rule);
/* Queues a step along the last pass's gradient, which it may overwrite. A step whose loss is not finite moves nothing,
 * and neither does any after one that has diverged, so the caller can still find the cause. */
void executor_update(Executor *executor, const StepSettings *settings);
/* For a rule that changes the gradient before the update. It leaves in the first lane's gradient the sum of all lanes',
 * with the penalties added and clipped by value, and marks the settings so that the update does not do so again. The
 * norm to clip by is measured now. */
void executor_settle(Executor *executor, StepSettings *settings);
/* How many steps to queue before the next wait: 1 on the CPU, and on a GPU as many as take a moment. */
int64_t executor_queue_length(const Executor *executor);
/* Returns an outcome for each update since the last wait, which last until the next update; NULL after a fault. */
const StepOutcome *executor_wait(Executor *executor);
