/* For the tests of the optimizers: variables of every kind and a recipe for them, with no graph behind them. */
#pragma once

#include "engine/families/network/optim/recipe.h"
#include "tests/unit/data_support.h"
#include "tests/unit/draw.h"

enum { TOY_STEPS = 12, TOY_STEPS_PER_EPOCH = 2 };

typedef struct {
    Arena arena;
    VariableTable table;
    json_t *given; /* the spec's sections with their defaults */
    json_t *mistakes, *warnings;
    Recipe recipe;
    void *variables;
} ToyModel;

/* Its variables are dense_1/kernel, of that size, and dense_1/bias, both with regularizers; frozen/kernel;
 * norm/moving_mean; and dense_10/kernel. `sections` is the inside of a spec, with ' for ". */
void toy_open(ToyModel *toy, const char *sections, ElementType type, int64_t kernel_size);
void toy_close(ToyModel *toy);
/* Zeroed, and freed with the model. */
void *toy_allocate(ToyModel *toy, int64_t count, size_t size);
