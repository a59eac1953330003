/* What each forward op means: plain loops in float64 over a whole batch, with no thought for speed. */
#pragma once

#include "engine/graph/graph.h"

#include <math.h>

/* One run of a graph as ops.h built it, before any pass has rewritten it. */
typedef struct {
    Arena arena; /* owns the results; the caller frees it */
    int64_t rows;
    uint64_t random_key;
    double loss_scale;
    double *const *inputs;    /* by slot; a sparse one is spelt out with its zeros */
    double *const *variables; /* by index */

    double **values; /* by id; a statistic's are those after the run */
    double loss;
    double margin; /* how near the run came to a point where an op has no derivative */
} Evaluation;

void reference_evaluate(Evaluation *evaluation, const Graph *graph);

/* One op at work. An absent input is NULL, and `y`, the first output, starts as zeros. */
typedef struct {
    Evaluation *evaluation;
    const Op *op;
    double *inputs[OP_MAX_INPUTS];
    double *y;
} Operands;

typedef void Reference(const Operands *operands);

Reference reference_matmul, reference_densify, reference_embed;
Reference reference_activation, reference_add, reference_multiply, reference_scale, reference_dropout;
Reference reference_copy, reference_concatenate, reference_slice, reference_broadcast, reference_augment;
Reference reference_convolve, reference_convolve_transpose, reference_max_pool, reference_average_pool;
Reference reference_moments, reference_track_moments, reference_batch_norm, reference_normalize, reference_layer_norm;
Reference reference_recurrent, reference_loss, reference_loss_curvature;
Reference reference_warp, reference_attention, reference_repeat, reference_unit_norm;
Reference reference_covariance, reference_cholesky, reference_triangular_solve, reference_marginals;
Reference reference_divergence, reference_expected_loss;

static inline int64_t elements_of(const Operands *operands, const Value *value) {
    return value_count(value, operands->evaluation->rows);
}

static inline int64_t tensors_in(const Operands *operands, const Value *value) {
    return operands->evaluation->rows * value->per_row;
}

static inline int64_t last_axis(const Value *value) {
    return shape_last(value->shape);
}

static inline void note_kink(const Operands *operands, double distance) {
    if (fabs(distance) < operands->evaluation->margin) operands->evaluation->margin = fabs(distance);
}

static inline double logistic(double x) {
    return 1 / (1 + exp(-x));
}

static inline double log_sum_exp(const double *x, int64_t count) {
    double top = x[0], sum = 0;
    for (int64_t i = 0; i < count; i++)
        top = fmax(top, x[i]);
    for (int64_t i = 0; i < count; i++)
        sum += exp(x[i] - top);
    return top + log(sum);
}
