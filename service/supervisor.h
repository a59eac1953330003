/* One thread that runs queued jobs in worker processes, and hands out the cores, the memory and the GPUs. It sleeps
 * until a worker writes or the store announces a change. */
#pragma once

#include "api/api.h"
#include "service/child_task.h"
#include "service/gpus.h"
#include "service/launcher.h"

typedef struct {
    int64_t workers, cores, memory_bytes;
    double hang_seconds; /* a worker that is silent for so long is killed */
    double task_seconds;
    Launcher launcher;
} SupervisorSettings;

typedef struct Supervisor Supervisor;

/* It adds a listener to the store, so it is freed after all who write there. */
Supervisor *supervisor_create(Store *store, SupervisorSettings settings, Error *error);
void supervisor_start(Supervisor *supervisor);
/* Begins the shutdown: tasks are killed, and jobs write a checkpoint and go back into the queue. */
void supervisor_begin_shutdown(Supervisor *supervisor);
/* Waits until the shutdown is complete. */
void supervisor_join(Supervisor *supervisor);
void supervisor_free(Supervisor *supervisor);

/* The rest are for any thread. */

/* For a request's work: the cores that no job and no other request has, but at least one. It never waits. */
int64_t supervisor_take_cores(Supervisor *supervisor, int64_t most);
void supervisor_return_cores(Supervisor *supervisor, int64_t cores);
/* The same for a GPU's memory, but the grant is empty if there is no room. Taking waits for the first survey. */
bool supervisor_may_have_gpu(Supervisor *supervisor);
GpuGrant supervisor_take_gpu(Supervisor *supervisor, int64_t bytes);
void supervisor_return_gpu(Supervisor *supervisor, GpuGrant grant);
/* What ends a request's child process. */
TaskOptions supervisor_task_options(const Supervisor *supervisor, int client_socket);
/* Runs a task in a child process now, never behind a job: see Backend. */
json_t *supervisor_run_task(Supervisor *supervisor, const json_t *task, int client_socket,
                            const ServerLookup *server_lookup, Error *error);
/* {limit, busy, cores, busy_cores, memory_bytes, busy_memory_bytes} */
json_t *supervisor_describe(const Supervisor *supervisor);
/* See gpus_describe. NULL where jobs run on a cluster. */
json_t *supervisor_list_gpus(Supervisor *supervisor, bool is_for_job);
