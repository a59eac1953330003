#include "engine/prepare/spread.h"

#include "engine/base/random.h"

#include <float.h>
#include <math.h>

/* In long doubles, whose range holds the square of any double, and measured from the first value, so that a large
 * mean does not swamp a small deviation. */
SpreadSums spread_sums_of(const double *values, int64_t stride, RowSet rows) {
    long double origin = 0, sum = 0, squares = 0;
    int64_t count = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        double value = values[row_set_at(rows, i) * stride];
        if (isnan(value)) continue;
        if (count++ == 0) origin = value;
        sum += value - origin;
        squares += (value - origin) * (value - origin);
    }
    if (count == 0) return (SpreadSums){0};
    long double shift = sum / count;
    return (SpreadSums){count, origin + shift, fmaxl(0, squares / count - shift * shift)};
}

void spread_merge(SpreadSums *sums, SpreadSums more) {
    if (more.count == 0) return;
    sums->count += more.count;
    long double share = (long double)more.count / sums->count, gap = more.mean - sums->mean;
    sums->mean += share * gap;
    sums->variance = (1 - share) * (sums->variance + share * gap * gap) + share * more.variance;
}

Spread spread_from(SpreadSums sums) {
    double deviation = (double)sqrtl(sums.variance);
    return (Spread){(double)sums.mean, deviation >= DBL_MIN ? deviation : 1};
}

Spread spread_of(const double *values, int64_t stride, RowSet rows) {
    return spread_from(spread_sums_of(values, stride, rows));
}

int64_t row_set_sample(RowSet rows, int64_t count, int64_t index) {
    return row_set_at(rows, random_of_stretch(0, index, count, rows.count));
}
