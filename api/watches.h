/* Long polls and streams, which wait for a job or a sweep to change. They cost no thread: their connections are
 * suspended.
 *
 * A request begins its watch, then reads the job, and then suspends. An update that comes in between is remembered, so
 * none is missed. */
#pragma once

#include "store/store.h"

#include <microhttpd.h>

/* Set the first four fields before watch_begin; the rest belong to the Watches. */
typedef struct Watch {
    struct MHD_Connection *connection;
    Id job;
    bool wants_progress; /* or only the end */
    double deadline;     /* by clock_seconds() */

    int socket;
    bool is_begun, is_suspended, has_update, is_over;
    struct Watch *previous, *next;
} Watch;

typedef struct Watches Watches;

Watches *watches_create(Store *store, int64_t limit);
/* Sleeps for up to a second, and ends the watches whose time is up or whose client is gone. False once closed. */
bool watches_expire(Watches *watches);
/* Ends all watches, present and future. */
void watches_close(Watches *watches);
int64_t watches_count(Watches *watches);
void watches_free(Watches *watches);

/* ERROR_BUSY at the limit. */
bool watch_begin(Watches *watches, Watch *watch, Error *error);

typedef enum { WATCH_SUSPENDED, WATCH_UPDATED, WATCH_OVER } WatchOutcome;

/* For the I/O thread. Suspends the connection until there is an update or the watch is over, unless that is so now. */
WatchOutcome watch_suspend(Watches *watches, Watch *watch);
/* It does nothing to a watch that has not begun. */
void watch_end(Watches *watches, Watch *watch);
