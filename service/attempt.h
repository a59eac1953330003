/* One claim of a job, from the start of its worker until the store knows how that ended. It never waits, and belongs to
 * the supervisor's thread. What the store refuses, as on a full disk, it keeps and tries again. */
#pragma once

#include "service/child.h"
#include "service/gpus.h"
#include "service/launcher.h"
#include "store/queue.h"

typedef struct Attempt Attempt;

/* Takes ownership of the result of queue_claim. A job that needs this machine's GPUs starts with a pending grant, and
 * has no worker until attempt_set_gpus gives it another. */
Attempt *attempt_create(Store *store, json_t *claim, const Launcher *launcher, double hang_seconds);
/* Kills its worker if that is still running. */
void attempt_free(Attempt *attempt);

/* The cores, the memory and the GPUs that it needs on this machine; none under Slurm. */
Capacity attempt_capacity(const Attempt *attempt);
GpuGrant attempt_gpus(const Attempt *attempt);
void attempt_set_gpus(Attempt *attempt, GpuGrant gpus);
void attempt_fill_poll(const Attempt *attempt, struct pollfd polled[CHILD_PIPES]);
/* When to call attempt_advance even if its pipes are silent, by clock_seconds(). */
double attempt_due(const Attempt *attempt);
/* Does all that can be done now. True once the attempt is over. */
bool attempt_advance(Attempt *attempt);

/* Passes on a client's stop or cancel, if there has been one. */
void attempt_apply_client_command(Attempt *attempt);
/* Has the worker write a checkpoint, and the job go back into the queue. */
void attempt_suspend(Attempt *attempt);
