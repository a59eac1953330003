/* L-BFGS on the whole penalised loss. With L1 it is orthant-wise (Andrew and Gao), and gives exact zeros. */
#pragma once

#include "engine/families/network/optim/curvature.h"
#include "engine/families/network/optim/recipe.h"
#include "engine/graph/flat_buffer.h"

typedef struct Lbfgs Lbfgs;

typedef struct {
    double loss; /* penalised, before the iteration */
    double step_length;
    bool has_converged;
} Iteration;

/* The float64 vectors, each as long as the trainable variables, that it allocates. */
int64_t lbfgs_vector_count(const Recipe *recipe);
Lbfgs *lbfgs_create(const Recipe *recipe, const VariableTable *variables, Objective objective, State *state,
                    Arena *arena, Error *error);

/* One search along a line, which moves the flat variables. Iterations count from 1. */
Iteration lbfgs_iterate(Lbfgs *lbfgs, int64_t iteration, FlatBuffer *values);
