/* Quantiles of numbers that have weights. */
#pragma once

#include <stdint.h>

typedef struct {
    double value, weight;
} Weighted;

/* By value, from the least. */
void weighted_sort(Weighted *sample, int64_t count);
/* Of a sorted sample: the value that has this share of the weight at or below it. Where the share falls just between
 * two values, it is their mean. NaN if nothing has weight. */
double weighted_quantile(const Weighted *sample, int64_t count, double share);
