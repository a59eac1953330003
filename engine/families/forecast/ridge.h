/* Ridge regression for several outputs at once, by its normal equations. */
#pragma once

#include "engine/base/arena.h"

typedef struct Ridge Ridge;

Ridge *ridge_create(int64_t inputs, int64_t outputs, Arena *arena);
void ridge_add(Ridge *ridge, const double *inputs, const double *outputs, double weight);
/* Draws an input's coefficients towards these, one for each output, or with NULL towards 0. Every input needs some. */
void ridge_penalise(Ridge *ridge, int64_t input, double penalty, const double *towards);
/* Writes the coefficients, [output, input], and is then spent. They are zeros if a row overflowed. */
void ridge_solve(Ridge *ridge, double *coefficients);
