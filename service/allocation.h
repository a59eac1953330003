/* Tracks the state of the Slurm job that runs one worker.
 *
 * A worker that sends events is plainly running. So Slurm is polled, with exponential back-off, only while the worker
 * is silent, and after it has exited without a result. No function here blocks: a child process runs squeue. */
#pragma once

#include "service/child.h"
#include "service/launcher.h"

typedef struct Allocation Allocation;

/* `claim` is the result of queue_claim, and must outlive the allocation. */
Allocation *allocation_create(const Store *store, const json_t *claim);
void allocation_free(Allocation *allocation);
/* The name to give the job in Slurm, which no other has. */
const char *allocation_name(const Allocation *allocation);

/* Records that the worker has started, with the status from its "ready" event. */
void allocation_set_started(Allocation *allocation, const json_t *status);
/* Starts a query, or reads its answer. Call it after each read from the worker, and at allocation_due. */
void allocation_poll(Allocation *allocation, const Child *worker);
/* The time, by clock_seconds(), at which allocation_poll next has work to do. */
double allocation_due(const Allocation *allocation);
/* Whether Slurm keeps the worker pending or suspended, so that its silence does not mean that it hangs. */
bool allocation_is_waiting(const Allocation *allocation);
/* Why a worker has exited. `was_requested` is whether the server had told it to. */
Ending allocation_ending(Allocation *allocation, const Child *worker, bool was_requested);

/* The job's `allocations` to store, with this one last, or NULL if they have not changed since the last call. */
json_t *allocation_take_changes(Allocation *allocation);
