/* The arithmetic of leaves' values, beyond a Newton step. */
#pragma once

#include "engine/families/trees/forest.h"

/* A target less its output. The weights are integers, so that their sums do not depend on the order. */
typedef struct {
    float value;
    uint32_t weight;
} Miss;

/* The value below which this share of the weight lies, and halfway between two if the share ends between them. It
 * reorders them, and gives 0 for no weight. */
double select_quantile(Miss *items, int64_t count, double share);

/* Moves a tree's values, one for each leaf, until its output only rises or only falls with each input that has a
 * direction. `masses` says, by leaf, how much it costs to move one. */
void leaves_make_monotone(Tree tree, const int8_t *directions, const double *masses, float *values);
