#include "engine/base/weighted.h"

#include "engine/base/vectors.h"

#include <math.h>
#include <stdlib.h>

void weighted_sort(Weighted *sample, int64_t count) {
    qsort(sample, (size_t)count, sizeof *sample, compare_doubles); /* the value is the first member */
}

double weighted_quantile(const Weighted *sample, int64_t count, double share) {
    double total = 0, below = 0, previous = NAN;
    for (int64_t i = 0; i < count; i++)
        total += sample[i].weight;
    for (const Weighted *item = sample; item < sample + count; item++) {
        if (item->weight == 0) continue;
        if (below > 0 && below == share * total) return (previous + item->value) / 2;
        below += item->weight;
        previous = item->value;
        if (below > share * total) break;
    }
    return previous;
}
