/* One series up to an origin, as the families of forecasts read it. The known inputs' effects are taken out, so a
 * promotion last week does not look like a season. Steps count from its first value. */
#pragma once

#include "engine/families/forecast/effects.h"

typedef struct {
    const Panel *panel;
    int64_t column; /* of the target */
    int64_t first_row, count;
    double size;    /* the mean magnitude of its values */
    double *values; /* NaN in a gap, and where the series was closed */
    double *filled; /* there it has the value of a season before, or else the last */
    /* By step, and one more: the sums before it. They are of the filled values, of their magnitudes, and of those of
     * their changes over a season. */
    double *sums, *magnitudes, *changes;
    /* The same, of the values that are not 0, and of those among them that were not 0 a season before either. */
    double *nonzeros, *repeats;
} History;

/* Of the rows from `first_row` up to `end_row`, which are of one group. It may have no steps. */
History history_read(const Panel *panel, int64_t column, int64_t first_row, int64_t end_row);
void history_release(History *history);
#define SCOPED_HISTORY __attribute__((cleanup(history_release))) History

/* Exponential smoothing of values with the target's seasons, over its horizon. */
void history_smooth(const Target *target, const double *values, int64_t count, double *forecast);
/* The most steps that it reads. */
int64_t history_smoothed_steps(const Target *target);

/* The end of a group's rows that a fold may train on. */
int64_t history_training_end(const Examples *examples, int64_t group);

/* These are of the steps from `first` up to `end`, of which there must be some. */
static inline double history_mean(const History *history, int64_t first, int64_t end) {
    return (history->sums[end] - history->sums[first]) / (double)(end - first);
}

static inline double history_magnitude(const History *history, int64_t first, int64_t end) {
    return (history->magnitudes[end] - history->magnitudes[first]) / (double)(end - first);
}

/* The mean change over a season. It is positive, and at least a small share of the magnitude. */
double history_scale(const History *history, int64_t first, int64_t end);
/* Whether most values are 0, with no season to tell which. Their median is then 0, and of no use. */
bool history_is_intermittent(const History *history, int64_t first, int64_t end);
