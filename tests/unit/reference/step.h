/* One step of the optimizer, stage by stage as docs/optimizers.md gives it, read straight from the spec. */
#pragma once

#include "engine/graph/variables.h"

typedef struct {
    double first, second, largest_second, anchor;
} ElementState;

typedef struct {
    const json_t *spec; /* decoded, with its optimizer, schedule and regularization */
    const VariableTable *table;
    int64_t total_steps, steps_per_epoch;
    ElementState *states; /* in the table's layout, like the weights and the gradient; zeroed */
    /* For SQN: turns the clipped gradient into H·g. */
    void (*bend)(void *context, double *gradient);
    void *context;

    int64_t step;         /* finished */
    double rate, penalty; /* of the last */
} PlainOptimizer;

/* It overwrites the gradient. */
void reference_step(PlainOptimizer *plain, double *weights, double *gradient);
