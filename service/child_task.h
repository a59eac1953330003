/* Runs one task of worker.h in a child process, and waits for its result. */
#pragma once

#include "api/api.h"

typedef struct {
    double seconds;                    /* the child is killed after so long, */
    int stop_event;                    /* or once this descriptor is readable, */
    int client_socket;                 /* or once the peer of this one hangs up; it may be -1 */
    const ServerLookup *server_lookup; /* answers the child's questions; NULL for a task that asks none */
} TaskOptions;

/* Returns the task's value. It adds fields to `task`, as child_start does. */
json_t *child_task_run(const Store *store, json_t *task, TaskOptions options, Error *error);
