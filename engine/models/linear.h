#pragma once

#include "engine/models/design.h"

/* Adds `coefficients` and `intercept` to a linear model's summary: each by its column and level, per unit of the
 * column and in the units of the target (or of the logit, or the log rate). */
void linear_describe(const Design *design, const void *values, json_t *summary);
