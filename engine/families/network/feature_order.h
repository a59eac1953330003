/* Where a channels-first framework has the features that we have channels last.
 *
 * It flattens a feature map as (c·H + h)·W + w, and we as (h·W + w)·C + c. Every variable that then meets those
 * features runs along them in another order there. */
#pragma once

#include "engine/families/network/network.h"

/* By variable: for each of their features, its place among ours; NULL where the two are the same. The features are a
 * kernel's last axis but one, and a vector's only one. NULL, with an error, if no order serves some variable. */
const int64_t **feature_order_by_variable(const Design *design, Arena *arena, Error *error);
