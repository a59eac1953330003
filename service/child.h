/* A worker process (worker.h), from the server's side. The thread that starts one must outlive it, since the kernel
 * ends it with that thread.
 *
 * It may run behind a wrapper (launcher.h), which is then the process that the server sees. A wrapper passes on the
 * worker's output and, once that is ready, SIGNAL_STOP and SIGNAL_SUSPEND. On SIGNAL_QUIT it ends the worker and
 * itself. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/job.h"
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
    int answers;          /* its standard input, which stays open only for a task that "asks" */
    const char *job;      /* for the log; may be NULL */
    Path task_file;
    double last_heard; /* by clock_seconds() */
    char log_tail[400];
    bool is_wrapped, is_ready;
    double kill_at; /* when a wrapper that was told to end is killed; 0 until it is told */

    /* How it ended: with a value, with an error, or else by dying. */
    json_t *value;
    Error error;
    int status;
} Child;

/* Adds to `task` the fields that every task has (see worker.h). `wrapper` may be NULL. */
bool child_start(Child *child, const Store *store, json_t *task, const char *job, const json_t *wrapper, Error *error);
/* What to wait for, before child_read. */
void child_fill_poll(const Child *child, struct pollfd polled[CHILD_PIPES]);
/* poll, until that time by clock_seconds(), or for a minute at most. */
void child_poll(struct pollfd *polled, nfds_t count, double until);

typedef void EventHandler(void *context, json_t *event);

/* Takes what has come, without waiting: events go to the handler, which may be NULL, and the rest to the log. Reaps the
 * child if it has ended. */
void child_read(Child *child, EventHandler *handler, void *context);
/* Answers its last "question" event; NULL is sent as null. */
void child_answer(const Child *child, const json_t *answer);
/* When to call child_read even if the pipes are silent, by clock_seconds(). */
double child_due(const Child *child);

/* Behind a wrapper, a worker that is not ready has done nothing yet: a suspension ends it, and a stop must be repeated
 * after its "ready" event. */
void child_command(Child *child, JobCommand command);
void child_kill(Child *child);

/* Whether a child that has been reaped ended with neither a value nor an error. */
bool child_has_died(const Child *child);
typedef struct {
    char text[600];
} DeathText;
/* "was killed by signal 11 (Segmentation fault); its log ends: …" */
DeathText child_describe_death(const Child *child);

/* Kills it if it is still running. */
void child_free(Child *child);
