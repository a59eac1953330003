/* The exact Shapley values of a forest's outputs, in the game of TreeSHAP (Lundberg et al., 2020): where a split's
 * input is not known, a row goes both ways, in the shares that the training rows did. */
#pragma once

#include "engine/families/trees/forest.h"

/* A player is a set of inputs that become known together. */
typedef struct {
    const int32_t *by_input;
    int32_t count;
} Players;

/* The outputs when no input is known. */
void forest_expect(const Forest *forest, double *outputs);
/* For one row of inputs: adds to each player's number its Shapley value of direction·outputs. */
void forest_add_shapley_values(const Forest *forest, Players players, const float *inputs, const double *direction,
                               double *by_player);
