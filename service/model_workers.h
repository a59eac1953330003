/* The processes that answer predictions and evaluations (model_worker.h), from the server's side.
 *
 * Each has one model, and works on one call or one batch at a time, so a crash or a kill takes no other call with it.
 * Between calls it waits among the idle ones, which are a cache: they share a limit on their memory, and the one that
 * has waited longest goes first. Any thread that outlives the workers may call these. */
#pragma once

#include "api/inference.h"
#include "service/supervisor.h"

typedef struct ModelWorkers ModelWorkers;

/* It takes idle cores from the supervisor, and borrows all three. */
ModelWorkers *model_workers_create(const Store *store, Supervisor *supervisor, const ApiSettings *settings);
/* Waits for the call's outcome. */
void model_workers_call(ModelWorkers *workers, InferenceCall *call);
/* Ends those that have been idle for too long, and those whose model has been deleted. */
void model_workers_tidy(ModelWorkers *workers);
/* {idle, idle_bytes, batching, batched}: the last two count the calls that are in a batch or wait for one, and all that
 * have shared one. */
json_t *model_workers_describe(ModelWorkers *workers);
/* Ends the idle ones, and keeps none from now on. */
void model_workers_close(ModelWorkers *workers);
void model_workers_free(ModelWorkers *workers);
