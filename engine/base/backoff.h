/* Decides when a thread that helps another should stand aside, because its core is shared.
 *
 * A helper that loses its core in the middle of a piece holds up the whole team for a time slice: milliseconds, where a
 * piece may take microseconds. So each helper keeps a balance of the time that it has saved and the time that it has
 * cost. In debt, it rests for many times that debt, which bounds what its next try can lose. */
#pragma once

#include <stdbool.h>

/* Zeroed at first. */
typedef struct {
    double balance; /* seconds */
    int failures;   /* the rests since the balance was last full */
} Backoff;

/* Enters the seconds that the helper has worked and has cost, and returns those for which it should now rest. */
double backoff_rest_seconds(Backoff *backoff, double worked, double cost);
