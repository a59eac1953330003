/* A time limit that counts only the time in which its thread was running. While a whole machine is frozen, as in a
 * migration or a paused container, the clock goes on, but the process that is being timed cannot work either.
 *
 * The thread looks at it at least once a tick. A longer gap means that the thread was frozen, and counts as two ticks.
 */
#pragma once

#include "engine/base/clock.h"

#include <math.h>
#include <stdbool.h>

typedef struct {
    double remaining, tick; /* in seconds */
    double checked_at;      /* by clock_seconds() */
} Timeout;

static inline Timeout timeout_start(double seconds) {
    return (Timeout){seconds, fmin(fmax(seconds / 20, 0.01), 1), clock_seconds()};
}

/* When to call timeout_has_expired next, by clock_seconds(). */
static inline double timeout_due(const Timeout *timeout) {
    return timeout->checked_at + fmin(timeout->tick, timeout->remaining);
}

static inline bool timeout_has_expired(Timeout *timeout) {
    double now = clock_seconds();
    timeout->remaining -= fmin(now - timeout->checked_at, 2 * timeout->tick);
    timeout->checked_at = now;
    return timeout->remaining <= 0;
}
