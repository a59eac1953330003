/* From a row of a model's outputs to its prediction and its loss, in float64. */
#pragma once

#include "engine/features/target.h"

typedef struct {
    const Target *target;
    LossKind loss;
    int64_t width; /* of the outputs; a lone logit is that of the second class */
} Link;

/* Probabilities in class order, or values in the target's own units. `offset` is the log exposure. */
void link_predict(const Link *link, const double *outputs, double offset, double *prediction);
double link_loss(const Link *link, const double *outputs, double offset, const double *label);
/* The outputs of the best constant predictor for these rows. */
void link_fit_constant(const Link *link, const Labels *labels, RowSet rows, double *outputs);

/* Of equals, the first. */
static inline int64_t likeliest_class(const double *probabilities, int64_t count) {
    int64_t likeliest = 0;
    for (int64_t i = 1; i < count; i++)
        if (probabilities[i] > probabilities[likeliest]) likeliest = i;
    return likeliest;
}
