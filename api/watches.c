#include "api/watches.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>
#include <poll.h>
#include <pthread.h>

struct Watches {
    pthread_mutex_t mutex; /* guards every Watch that has begun, and each suspend and resume of one */
    pthread_cond_t is_rescheduled;
    Watch *first;
    int64_t count, limit;
    double next_deadline, next_hangup_check;
    bool is_closed;
};

static void wake(Watch *watch) {
    if (watch->is_suspended) MHD_resume_connection(watch->connection);
    watch->has_update = !watch->is_suspended;
    watch->is_suspended = false;
}

static void on_job_change(void *context, const char *job, JobChange change) {
    Watches *watches = context;
    if (change != JOB_CHANGE_ENDED && change != JOB_CHANGE_PROGRESS) return;
    pthread_mutex_lock(&watches->mutex);
    for (Watch *watch = watches->first; watch; watch = watch->next)
        if ((change == JOB_CHANGE_ENDED || watch->wants_progress) && text_equals(watch->job.text, job)) wake(watch);
    pthread_mutex_unlock(&watches->mutex);
}

Watches *watches_create(Store *store, int64_t limit) {
    Watches *watches = memory_alloc(1, sizeof *watches);
    watches->limit = limit;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&watches->is_rescheduled, &monotonic);
    pthread_mutex_init(&watches->mutex, NULL);
    store_listen(store, on_job_change, watches);
    return watches;
}

/* libmicrohttpd does not look at a suspended connection, so it would never notice a hangup. */
static bool has_hung_up(const Watch *watch) {
    struct pollfd socket = {.fd = watch->socket, .events = POLLRDHUP};
    return watch->is_suspended && poll(&socket, 1, 0) > 0;
}

static void end_those_due(Watches *watches) {
    double now = clock_seconds();
    bool checks_hangups = now >= watches->next_hangup_check;
    if (checks_hangups) watches->next_hangup_check = now + 1;
    watches->next_deadline = watches->next_hangup_check;
    for (Watch *watch = watches->first; watch; watch = watch->next) {
        watch->is_over |= watches->is_closed || now >= watch->deadline || (checks_hangups && has_hung_up(watch));
        if (watch->is_over)
            wake(watch);
        else
            watches->next_deadline = fmin(watches->next_deadline, watch->deadline);
    }
}

bool watches_expire(Watches *watches) {
    pthread_mutex_lock(&watches->mutex);
    double whole, fraction = modf(watches->next_deadline, &whole);
    struct timespec until = {(time_t)whole, (long)(fraction * 1e9)};
    if (!watches->is_closed) pthread_cond_timedwait(&watches->is_rescheduled, &watches->mutex, &until);
    end_those_due(watches);
    bool is_open = !watches->is_closed;
    pthread_mutex_unlock(&watches->mutex);
    return is_open;
}

void watches_close(Watches *watches) {
    pthread_mutex_lock(&watches->mutex);
    watches->is_closed = true;
    end_those_due(watches);
    pthread_cond_signal(&watches->is_rescheduled);
    pthread_mutex_unlock(&watches->mutex);
}

int64_t watches_count(Watches *watches) {
    pthread_mutex_lock(&watches->mutex);
    int64_t count = watches->count;
    pthread_mutex_unlock(&watches->mutex);
    return count;
}

void watches_free(Watches *watches) {
    free(watches);
}

bool watch_begin(Watches *watches, Watch *watch, Error *error) {
    watch->socket = MHD_get_connection_info(watch->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    pthread_mutex_lock(&watches->mutex);
    watch->is_begun = watches->count < watches->limit;
    if (watch->is_begun) {
        watch->next = watches->first;
        if (watch->next) watch->next->previous = watch;
        watches->first = watch;
        watches->count++;
        if (watch->deadline < watches->next_deadline) {
            watches->next_deadline = watch->deadline;
            pthread_cond_signal(&watches->is_rescheduled);
        }
    }
    pthread_mutex_unlock(&watches->mutex);
    if (watch->is_begun) return true;
    return error_set(error, ERROR_BUSY, "too_many_waiting",
                     "%lld requests are waiting, which is the limit (--max-waiting): poll instead",
                     (long long)watches->limit);
}

WatchOutcome watch_suspend(Watches *watches, Watch *watch) {
    pthread_mutex_lock(&watches->mutex);
    bool is_over = watch->is_over || watches->is_closed;
    WatchOutcome outcome = watch->has_update ? WATCH_UPDATED : WATCH_SUSPENDED;
    if (is_over) outcome = WATCH_OVER;
    watch->has_update = false;
    watch->is_suspended = outcome == WATCH_SUSPENDED;
    if (watch->is_suspended) MHD_suspend_connection(watch->connection);
    pthread_mutex_unlock(&watches->mutex);
    return outcome;
}

void watch_end(Watches *watches, Watch *watch) {
    if (!watch->is_begun) return;
    pthread_mutex_lock(&watches->mutex);
    *(watch->previous ? &watch->previous->next : &watches->first) = watch->next;
    if (watch->next) watch->next->previous = watch->previous;
    watches->count--;
    watch->is_begun = false;
    pthread_mutex_unlock(&watches->mutex);
}
