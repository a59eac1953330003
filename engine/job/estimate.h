/* The scores that a model can be expected to have on new rows, and their standard errors.
 *
 * Its own scores on the validation rows flatter it, since those rows chose its epochs, its temperatures and the weights
 * of its blend. So each row is scored again by what would have been chosen without it; see tryout.h and blend.h. */
#pragma once

#include "engine/job/blend.h"

typedef struct {
    Metrics scores, standard_errors;
    Metrics uncorrected; /* none if they are the same */
    int64_t rows;
} Estimate;

/* The estimate comes with its rows, and with the model's own scores on all of them, which this corrects. */
bool estimate_scores(Estimate *estimate, const Tryout *tryout, const Blend *blend, Error *error);
