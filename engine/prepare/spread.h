/* The mean and the standard deviation of a column, over one dataset or several. */
#pragma once

#include "engine/base/rows.h"

typedef struct {
    double mean;      /* 0 if there are no values */
    double deviation; /* 1 if they do not vary, so that it is safe to divide by */
} Spread;

/* All that a spread needs of some values, so that several sets can be pooled. Zeroed, it is of none. */
typedef struct {
    int64_t count;
    long double mean, variance;
} SpreadSums;

/* Both are of values[row·stride] over the rows, NaNs left out. */
Spread spread_of(const double *values, int64_t stride, RowSet rows);
SpreadSums spread_sums_of(const double *values, int64_t stride, RowSet rows);
void spread_merge(SpreadSums *sums, SpreadSums more);
Spread spread_from(SpreadSums sums);

/* Of a sample of `count` rows, which takes one from each of equal stretches. It is at a scattered place in its stretch,
 * so that no rhythm in the rows falls in step with the sample. */
int64_t row_set_sample(RowSet rows, int64_t count, int64_t index);
