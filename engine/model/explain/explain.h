/* Why a model predicts what it does: a base, and a contribution from each column, which add up to the prediction's
 * value or logit.
 *
 * A member's contributions are the Shapley values of its scores (rescale.h), which are its outputs before the link.
 * A family that can work those out does so itself, and for any other they are sampled (sampling.h). Each row is
 * explained alone and with the same random numbers, so the rest of a request has no bearing on it. */
#pragma once

#include "engine/model/model.h"

typedef struct Explainer Explainer;

typedef struct {
    const Column *exposures; /* may be NULL */
    int threads;
    double most_operations; /* for all the rows */
} ExplainerOptions;

/* It lives in the arena. NULL, with an error, if the model cannot be explained or the work is beyond the limit. */
Explainer *explainer_open(const Model *model, const Dataset *dataset, ExplainerOptions options, Arena *arena,
                          Error *error);
/* Adds `explanation` to a row's prediction or, for several values or labels, `explanations`. The rows must ascend. */
bool explainer_add_to(Explainer *explainer, int64_t row, json_t *prediction, Error *error);
