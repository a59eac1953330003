/* A worker process (worker.h), from the server's side. The thread that starts one must outlive it, since the kernel
 * ends it with that thread. */
#pragma once

#include "engine/base/buffer.h"
#include "store/store.h"

#include <poll.h>
#include <sys/types.h>

enum { CHILD_PIPES = 2 };

/* A zeroed one is not running. */
typedef struct {
    pid_t pid; /* 0 once it has been reaped */
    struct ChildPipe {
        int descriptor;
        Buffer unread;
    } pipes[CHILD_PIPES]; /* its events and its log */
    const char *job;      /* for the log; may be NULL */
    Path task_file;
    double last_heard; /* by clock_seconds() */
    char log_tail[400];

    /* How it ended: with a value, with an error, or else by dying. */
    json_t *value;
    Error error;
    int status;
} Child;

/* Adds "protocol" and "scratch" to the task. */
bool child_start(Child *child, const Store *store, json_t *task, const char *job, Error *error);
/* What to wait for, before child_read. */
void child_fill_poll(const Child *child, struct pollfd polled[CHILD_PIPES]);

typedef void EventHandler(void *context, json_t *event);

/* Takes what has come, without waiting: events go to the handler, which may be NULL, and the rest to the log. Reaps the
 * child if it has ended. */
void child_read(Child *child, EventHandler *handler, void *context);
void child_signal(const Child *child, int signal_number);

/* Of one that has been reaped. */
bool child_has_died(const Child *child);
typedef struct {
    char text[600];
} DeathText;
/* "was killed by signal 11 (Segmentation fault); its log ends: …" */
DeathText child_describe_death(const Child *child);

/* Kills it if it is still running. */
void child_free(Child *child);
