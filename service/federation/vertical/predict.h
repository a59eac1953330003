/* The part of a vertical model's prediction that its parties do. */
#pragma once

#include "engine/model.h"

typedef struct {
    const json_t *parties; /* [{url, token}], in the order of the model's job; NULL if they are not known */
    bool is_evaluation;    /* rows that are not shared then lose their target */
    int threads;
} ScoreRequest;

/* For a model that has a lookup: asks its parties for the rows' scores, and gives a view that has those as columns. */
const Dataset *vertical_add_scores(const Model *model, const Dataset *dataset, ScoreRequest request, Arena *arena,
                                   Error *error);
