/* Shapley values of any model's scores, by sampling orders (Štrumbelj and Kononenko, 2014).
 *
 * Each row of the background is turned into the row being explained, one column at a time, and a column is credited
 * with the change that it makes. The orders are random, and come in pairs of opposites, which cancels most of their
 * noise. Whatever the orders, the credits add up to the row's scores less the mean of the background's. */
#pragma once

#include "engine/model/explain/hybrids.h"

/* A member that is explained in this way. */
typedef struct {
    int member;
    const double *background_scores; /* [background row, score] */
    const double *row_scores;
    double *effects; /* [column, score]: the result */
} SampledMember;

typedef LIST_OF(SampledMember) SampledMembers;

/* The inference is bound to the hybrids, whose rows this overwrites. */
bool sample_effects(const Model *model, Inference *inference, Hybrids *hybrids, SampledMembers members, Error *error);
