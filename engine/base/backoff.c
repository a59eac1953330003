#include "engine/base/backoff.h"

#include <math.h>

/* Sharing work makes it slower, as its data moves between cores, so a second of help saves less than one. */
static const double SAVED_SHARE = 0.5;
/* Enough to forgive a few lost time slices, and little enough to notice a new neighbour soon. */
static const double MOST_BALANCE = 0.02;
static const double MOST_REST_SECONDS = 1;
/* A rest over its debt, by the failures before it. One stall may be chance. */
static const double REST_FACTORS[] = {2, 16, 64};
enum { MOST_FAILURES = sizeof REST_FACTORS / sizeof *REST_FACTORS - 1 };

double backoff_rest_seconds(Backoff *backoff, double worked, double cost) {
    backoff->balance += SAVED_SHARE * worked - cost;
    if (backoff->balance >= MOST_BALANCE) *backoff = (Backoff){MOST_BALANCE};
    if (backoff->balance >= 0) return 0;
    double rest = fmin(-backoff->balance * REST_FACTORS[backoff->failures], MOST_REST_SECONDS);
    *backoff = (Backoff){0, backoff->failures + (backoff->failures < MOST_FAILURES)};
    return rest;
}
