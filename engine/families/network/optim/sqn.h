/* Stochastic quasi-Newton (Byrd, Hansen, Nocedal and Singer): curvature is measured between the averages of
 * successive windows of steps, and preconditions each step's gradient. */
#pragma once

#include "engine/families/network/optim/curvature.h"
#include "engine/families/network/optim/recipe.h"

typedef struct Sqn Sqn;

/* The float64 vectors, each as long as the trainable variables, that it allocates. */
int64_t sqn_vector_count(const Recipe *recipe);
Sqn *sqn_create(const Recipe *recipe, const VariableTable *variables, Objective objective, State *state, Arena *arena,
                Error *error);

/* Replaces a flat gradient g with H·g. */
void sqn_precondition(Sqn *sqn, void *gradient);
/* Takes note of the variables after a step. */
void sqn_observe(Sqn *sqn, int64_t step, const void *values);
