/* Checking a job or a sweep against its data. The same code runs in the server, for a small one, and as the task
 * "resolve" (task.h), so all that it knows of the store it asks an ServerLookup:
 *
 *   {dataset: id}        gives {path}
 *   {model: reference}   gives {id, path}
 *   {gpus: true}         gives their survey */
#pragma once

#include "api/api.h"

/* The task for a spec or, with `is_sweep`, for a sweep's request. `prepared_file` may be NULL. */
json_t *resolution_task(const ApiSettings *settings, const Store *store, const json_t *given, bool is_sweep,
                        const char *prepared_file);

/* job_resolve, or its like. */
typedef json_t *JobResolver(const json_t *spec, const JobEnvironment *environment, json_t *mistakes, Error *error);

/* {resolved}, as by `resolve_job` or sweep_resolve, or else {mistakes}. */
json_t *resolution_run(const json_t *task, const ServerLookup *server_lookup, JobResolver *resolve_job, Error *error);
