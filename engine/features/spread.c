#include "engine/features/spread.h"

#include <float.h>
#include <math.h>

/* In long doubles, whose range holds the square of any double, and measured from the first value, so that a large
 * mean does not swamp a small deviation. */
Spread spread_of(const double *values, int64_t stride, RowSet rows) {
    long double origin = 0, sum = 0, squares = 0;
    int64_t count = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        double value = values[row_set_at(rows, i) * stride];
        if (isnan(value)) continue;
        if (count++ == 0) origin = value;
        sum += value - origin;
        squares += (value - origin) * (value - origin);
    }
    if (count == 0) return (Spread){0, 1};
    long double shift = sum / count;
    double deviation = (double)sqrtl(fmaxl(0, squares / count - shift * shift));
    return (Spread){(double)(origin + shift), deviation >= DBL_MIN ? deviation : 1};
}
