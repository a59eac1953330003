/* Exponential smoothing with many settings at once, averaged by how well each has predicted the series. */
#pragma once

#include <stdbool.h>

enum { FILTER_SEASONS = 2 };

typedef struct {
    const double *values; /* less their seasonal patterns; the first and the last are known, and others may be NaN */
    int count;            /* at least 2 */
    int periods[FILTER_SEASONS]; /* of the seasons whose changes are followed; 0 for none */
    bool is_intermittent;        /* most are zeros, so the others are no outliers */
} FilterInput;

/* The forecast is the sum of `level` and `trend`, which each get `horizon` values. Returns the logarithm of the
 * evidence: the mean of the filters' weights. */
double filters_forecast(const FilterInput *input, int horizon, double *level, double *trend);

/* How much the error at step t counts. The latest count most. */
static inline double filters_step_weight(int t, int count) {
    double position = (t + 1.0) / count;
    return position * position;
}

/* A filter's weight is its mean error to the power of minus this. A likelihood would have the number of errors there,
 * but they are not independent, and no filter is the true model. */
double filters_confidence(int errors);
