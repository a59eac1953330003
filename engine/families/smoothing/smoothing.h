/* Forecasts one series by automatic exponential smoothing. It is fitted at each call, so there is nothing to store.
 *
 * The answer depends on the arguments alone, and any number of threads may call at once. */
#pragma once

#include <stdint.h>

typedef struct {
    const double *values; /* one for each step of the calendar, oldest first; NaN where there is none */
    int64_t count;
    const int *seasons; /* their lengths in steps, shortest first, such as 24 and 168 */
    int season_count;
} SmoothingInput;

/* The most steps, counted from the last, that a forecast with these seasons reads. */
int64_t smoothing_history(const int *seasons, int season_count);

/* Writes the `horizon` steps after the last of the values, which may itself be missing. They are finite, and not
 * negative unless a value is. If all the values are missing, they are 0. A season counts once it has been seen one and
 * a half times. */
void smoothing_forecast(const SmoothingInput *input, int horizon, double *forecast);
