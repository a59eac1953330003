/* A task in a child process, for which the calling thread waits. */
#pragma once

#include "api/api.h"

typedef struct {
    double seconds;             /* its limit */
    int stop_event;             /* the child is killed once this is readable, */
    int client_socket;          /* or the peer of this, which may be -1, hangs up */
    const Informant *informant; /* NULL for a task that asks nothing */
} Errand;

/* The task's value. It adds to the task, as child_start does. */
json_t *errand_run(const Store *store, json_t *task, Errand errand, Error *error);
