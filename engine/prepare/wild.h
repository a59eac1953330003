/* Wild targets in the history that a forecast is asked to go on from. */
#pragma once

#include "engine/prepare/target.h"

/* The least and the greatest value of a target in training. */
typedef struct {
    double low, high;
} TrainedRange;

/* The dataset, or a copy in which the column's wild values are missing, with a warning. One in the range stays, since
 * the model has trained on its like. NULL after an error. */
const Dataset *wild_drop_from_history(const Dataset *dataset, const Column *column, TrainedRange range, Arena *arena,
                                      json_t *warnings, Error *error);
