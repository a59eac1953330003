/* How many rows a party's weighted sums stand on. */
#pragma once

#include "engine/prepare/labels.h"

/* Whether the rows count as LEAST_SHARED_ROWS, by Kish's effective sample size: under their sample weights, and under
 * those times their exposures or their classes' weights. `class_weights` may be NULL. */
bool rows_are_enough_to_share(const Labels *labels, RowSet rows, const double *class_weights);
