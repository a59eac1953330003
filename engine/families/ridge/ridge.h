/* A ridge classifier on random features, which is kernel ridge regression of the classes' indicators in a form that
 * keeps no training row (Rahimi and Recht, 2007). With a few examples of each class, that is more often right than a
 * model that is trained by cross-entropy, and it has a closed form.
 *
 *     features = [x, |x·projection + phase|]     scores = features·kernel + bias     logits = scores⊙scales + offsets
 */
#pragma once

#include "engine/families/network/network.h"
#include "engine/families/ridge/spec.h"

/* The variables. The kernel is [inputs + random features, outputs]. */
#define RIDGE_PROJECTION "projection"
#define RIDGE_PHASE "phase"
#define RIDGE_KERNEL "kernel"
#define RIDGE_BIAS "bias"
#define RIDGE_SCALES "scales"
#define RIDGE_OFFSETS "offsets"

static inline const RidgeClassifierSpec *ridge_spec(const Design *design) {
    return (const RidgeClassifierSpec *)design->model;
}

static inline int64_t ridge_input_count(const Design *design) {
    return shape_count(network_of(design)->nodes[0].output_shape);
}

/* solve.c */
/* Fits the weights to the fold's training rows. With `goes_on` they are init.from's: the kernel is then drawn towards
 * theirs, not towards 0, and the rest stays. Returns the mean squared error of the scores, or NaN after an error. */
double ridge_fit(Fit *fit, bool goes_on);
int64_t ridge_memory_bytes(const Design *design);

/* calibrate.c */
/* Rows, with the scores that each would have had if it had been left out of the fit. */
typedef struct {
    int64_t count, classes;
    const double *scores; /* [count, classes] */
    const int64_t *labels;
    const double *weights;
    const double *class_weights; /* the sums over all that was fitted */
} LeftOut;

/* Gives each class the scale and the offset that make its scores logits. */
void ridge_calibrate(const LeftOut *rows, double *scales, double *offsets);
