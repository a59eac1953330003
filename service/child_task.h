/* Runs one task of worker.h in a child process, and waits for its result. */
#pragma once

#include "api/api.h"
#include "service/child.h"
#include "service/timeout.h"

typedef struct {
    double seconds;                    /* the child is killed after so long, */
    int stop_event;                    /* or once this descriptor is readable, */
    int client_socket;                 /* or once the peer of this one hangs up; it may be -1 */
    const ServerLookup *server_lookup; /* answers the child's questions; NULL for a task that asks none */
    double unwatched_seconds;          /* for so long, a client's hanging up is overlooked */
} TaskOptions;

/* Returns the task's value. It adds fields to `task`, as child_start does. */
json_t *child_task_run(const Store *store, json_t *task, TaskOptions options, Error *error);

/* The same in parts, for a child that outlives its task. */
typedef struct {
    Child *child;
    TaskOptions options;
    Timeout timeout;
    double watches_client_at; /* by clock_seconds() */
} ChildWatch;

ChildWatch child_watch_start(Child *child, TaskOptions options);
/* Waits until the child's standard input, which is a socket, has these events of poll's. False if the child ends first,
 * and also, with an error, if it is to be killed. */
bool child_await(ChildWatch *watch, short events, Error *error);
/* Gives the error that it ends with, if any. The caller still frees it. */
void child_await_end(ChildWatch *watch, Error *error);
