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

int32_t lags_count(const Design *design);
/* Writes the inputs, `stride` apart, for so many steps ahead, from 1. One that the past is too short for is NaN. */
Frame lags_write(Past past, int64_t ahead, float *inputs, int64_t stride);
/* That of a series which is mostly 0: its recent mean. */
double lags_usual_rate(Past past);
