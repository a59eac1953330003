#include "engine/prepare/effective_rows.h"

#include "engine/base/remote_shards.h"

#include <math.h>

/* Wide enough for the square of any double. */
typedef struct {
    long double sum, squares;
} WeightSums;

static void add_weight(WeightSums *sums, long double weight) {
    sums->sum += weight;
    sums->squares += weight * weight;
}

static bool is_enough(WeightSums sums) {
    static const double ROUNDING = 1e-9;
    return sums.sum > 0 && sums.sum * sums.sum >= (LEAST_SHARED_ROWS - ROUNDING) * sums.squares;
}

bool rows_are_enough_to_share(const Labels *labels, RowSet rows, const double *class_weights) {
    WeightSums alone = {0}, multiplied = {0};
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        long double weight = labels_weight(labels, row);
        add_weight(&alone, weight);
        if (labels->offsets) weight *= exp(labels->offsets[row]);
        if (class_weights) weight *= class_weights[(int64_t)labels->values[row]];
        add_weight(&multiplied, weight);
    }
    return is_enough(alone) && is_enough(multiplied);
}
