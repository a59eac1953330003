#include "engine/base/backoff.h"

#include <math.h>

/* Enough to forgive a few lost time slices, and little enough to notice a new neighbour soon. */
static const double MOST_BALANCE = 0.02;
/* A rest over its debt, by the failures before it. One stall may be chance. */
static const double REST_FACTORS[] = {2, 16, 64}, MOST_REST_SECONDS = 2;
enum { MOST_FAILURES = sizeof REST_FACTORS / sizeof *REST_FACTORS - 1 };
/* The system's chores take up to this share of any thread's time, in stretches of up to so long. */
static const double USUAL_LOST_SHARE = 0.1, USUAL_LOST_SECONDS = 0.008;

double backoff_rest_seconds(Backoff *backoff, double worked, double cost) {
    backoff->balance += BACKOFF_SAVED_SHARE * worked - cost;
    if (backoff->balance >= MOST_BALANCE) *backoff = (Backoff){MOST_BALANCE};
    if (backoff->balance >= 0) return 0;
    double rest = fmin(-backoff->balance * REST_FACTORS[backoff->failures], MOST_REST_SECONDS);
    backoff->balance = 0;
    if (backoff->failures < MOST_FAILURES) backoff->failures++;
    return rest;
}

/* A long period is mostly a pause between runs, so no more of it counts than one stretch. */
double backoff_unusual_loss(DriverLoss *loss, double period, double lost) {
    double recent = fmax(0, loss->tolerated + fmin(lost, USUAL_LOST_SECONDS) - USUAL_LOST_SHARE * period);
    loss->tolerated = fmin(recent, USUAL_LOST_SECONDS);
    return recent - loss->tolerated;
}
