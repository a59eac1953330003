/* The inside of a Review (see engine/review.h). */
#pragma once

#include "engine/job/held_out.h"
#include "engine/review.h"

/* The tensors and the metadata that a provenance file gains, in the arena. The target is the model's. */
bool review_pack(TensorFile *packed, const HeldOut *held, const Target *target, Arena *arena, Error *error);

struct Review {
    Arena arena;
    Target target;
    int64_t count;
    const Tensor *rows, *actual; /* the second is [count, target width]: a class's index, flags or values */
    const Tensor *weights;       /* may be NULL */
    const Tensor *predictions;   /* [count, kept] */
    const Tensor *classes;       /* the same: which those are. NULL if all are kept */
    int64_t kept;
    double *room; /* for a prediction */
};

/* The whole prediction at an index, until the next call. A class that was not kept has 0. */
const double *review_prediction(const Review *review, int64_t index);
/* {row, actual} with a prediction's fields. */
json_t *review_answer(const Review *review, int64_t index, PredictionDetail detail);

static inline double review_weight(const Review *review, int64_t index) {
    return review->weights ? tensor_get(review->weights, index) : 1;
}

static inline double review_actual(const Review *review, int64_t index, int64_t target) {
    return tensor_get(review->actual, index * review->target.width + target);
}

static inline int64_t review_class(const Review *review, int64_t index) {
    return (int64_t)tensor_get(review->actual, index);
}
