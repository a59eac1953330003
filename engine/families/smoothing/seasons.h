/* The part of a series that repeats. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Half of the phases must have come twice, or nothing tells a pattern from noise. */
static inline bool seasons_are_seen(int64_t count, int64_t period) {
    return 2 * count >= 3 * period;
}

/* Takes the pattern that repeats every `period` steps out of the `count` values, of which some may be NaN, and adds
 * its next `horizon` steps to `future`. The period is at least 2, and less than the count. */
void seasons_remove(double *values, int count, int period, double *future, int horizon);

/* Takes out of values that have no fixed pattern left the one that they have had of late, and adds its next steps to
 * `future`. Their level is the mean over `level_period`, a shorter season. */
void seasons_remove_changes(double *values, int count, int period, int level_period, double *future, int horizon);

enum { ZEROS_TO_CLOSE = 3 }; /* the fewest at a phase */

/* Marks the phases at which all the values are 0, as a shop's are on Sundays or at night, by steps after the last
 * value. It marks none where the other phases have many zeros too, since that could be chance. */
void seasons_find_closed(const double *values, int count, int period, bool *is_closed);
