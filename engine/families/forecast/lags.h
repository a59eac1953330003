/* What the trees are told of one step after one origin: lags, means, the calendar and the other columns. */
#pragma once

#include "engine/families/forecast/history.h"
#include "engine/families/forecast/spec.h"

/* The steps of a history from `first` up to `end`, whose last is the origin. */
typedef struct {
    const History *history;
    int64_t first, end;
} Past;

/* The trees learn (value − base)/scale. */
typedef struct {
    double base, scale;
} Frame;

static inline bool lags_correct_smoothing(const SeriesTreesSpec *settings) {
    return settings->start == START_AT_SMOOTHING;
}

/* Where the steps start that show how large a series is now, and how much it changes. */
int64_t lags_first_recent(Past past);

int32_t lags_count(const Design *design);
/* Writes the inputs, `stride` apart, for so many steps ahead, from 1. One that the past is too short for is NaN.
 * `smoothed` is the forecast of that step, for trees that correct smoothing. */
Frame lags_write(Past past, int64_t ahead, double smoothed, float *inputs, int64_t stride);
