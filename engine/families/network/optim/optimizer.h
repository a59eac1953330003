/* Every rule but L-BFGS. It works out each step's settings, and the executor's device moves the variables. */
#pragma once

#include "engine/families/network/optim/curvature.h"
#include "engine/families/network/optim/recipe.h"
#include "engine/graph/executor.h"

typedef struct Optimizer Optimizer;

/* All are borrowed. */
typedef struct {
    const Recipe *recipe;
    const Plan *plan;
    Executor *executor;    /* of that plan */
    FlatBuffer *variables; /* the executor's, at their starting values */
    Objective objective;
    double weight_limit; /* a weight beyond it has diverged */
} OptimizerParts;

int64_t optimizer_memory_bytes(const Recipe *recipe, const VariableTable *variables);
Optimizer *optimizer_create(OptimizerParts parts, State *state, Arena *arena, Error *error);

/* How many steps to queue before the next wait. */
int64_t optimizer_queue_length(const Optimizer *optimizer);
/* Queues the update for the pass that the executor was last given. Steps count from 1. */
void optimizer_step(Optimizer *optimizer, int64_t step, int64_t finished_epochs);
/* An outcome for each step since the last wait; NULL if the device has failed. */
const StepOutcome *optimizer_wait(Optimizer *optimizer);
void optimizer_end_epoch(Optimizer *optimizer, int64_t finished_epochs);
