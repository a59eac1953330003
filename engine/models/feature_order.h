/* Where a channels-first framework has the features that we have channels last.
 *
 * It flattens a feature map as (c·H + h)·W + w, and we as (h·W + w)·C + c. Every variable that then meets those
 * features has its first axis in another order there. */
#pragma once

#include "engine/models/design.h"

/* By variable: for each place along their first axis, its place along ours; NULL where the two are the same.
 * NULL, with an error, if two calls of a shared layer need different orders. */
const int64_t **feature_order_by_variable(const Design *design, Arena *arena, Error *error);
