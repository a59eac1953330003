/* The losses, each with its gradient in the same pass. */
#include "engine/devices/cpu/kernels/kernels.h"

#include "engine/graph/formulas.h"

/* The operands spread to one target and one share of the batch's weight for each output, or for each row where the
 * loss is a softmax. */
typedef struct {
    LossKind loss;
    int64_t rows, width;
    const real *z, *targets;
    const int32_t *classes; /* by row, in place of the targets */
    real *shares, *room;
    real quantile;
} Terms;

static Terms take_terms(Call *call) {
    const Value *z = call->op->inputs[0];
    Terms terms = {call->op->attributes.loss, tensors_of(call, z),        shape_count(z->shape),
                   call->inputs[0],           .targets = call->inputs[1], .classes = call->inputs[1]};
    terms.quantile = (real)call->op->attributes.quantile;
    int64_t repeats = terms.loss == LOSS_SOFTMAX ? 1 : terms.width;
    terms.shares = take_scratch(call, terms.rows * repeats, sizeof(real));
    terms.room = take_scratch(call, terms.rows * repeats, sizeof(real));
    if (is_sizing(call)) return terms;
    const real *weights = call->inputs[2];
    bool is_one_vs_rest = terms.loss == LOSS_ONE_VS_REST;
    real scale = (real)(call->chunk->loss_scale / (double)(is_one_vs_rest ? 1 : repeats));
    for (int64_t column = 0; column < repeats; column++) {
        for (int64_t row = 0; row < terms.rows; row++) {
            terms.shares[row * repeats + column] = weights ? scale * weights[row] : scale;
            if (is_one_vs_rest) terms.room[row * repeats + column] = terms.classes[row] == column;
        }
    }
    if (is_one_vs_rest) {
        terms.loss = LOSS_LOGISTIC;
        terms.targets = terms.room;
    }
    return terms;
}

INLINE real pointwise_loss(LossKind loss, const Terms *terms, real *dz) {
    const real *z = terms->z, *targets = terms->targets, *shares = terms->shares;
    int64_t count = terms->rows * terms->width;
    real sum = 0, quantile = terms->quantile;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; i++) {
        real share = shares[i] * loss_tilt(loss, quantile, z[i], targets[i]);
        sum += share * loss_value(loss, z[i], targets[i]);
        dz[i] = share * loss_slope(loss, z[i], targets[i]);
    }
    return sum;
}

static double softmax_loss(const Terms *terms, real *dz) {
    real *log_sums = terms->room;
    softmax_rows(terms->z, dz, terms->rows, terms->width, terms->shares, log_sums);
    double sum = 0;
    for (int64_t row = 0; row < terms->rows; row++) {
        int64_t truth = row * terms->width + terms->classes[row];
        sum += terms->shares[row] * (log_sums[row] - terms->z[truth]);
        dz[truth] -= terms->shares[row];
    }
    return sum;
}

KERNEL(loss) {
    Terms terms = take_terms(call);
    if (is_sizing(call)) return;
    double *sum = call->outputs[0];
    switch (terms.loss) {
#define AS_CASE(kind) \
    case kind: *sum = pointwise_loss(kind, &terms, call->outputs[1]); break;
        EACH_POINTWISE_LOSS(AS_CASE)
#undef AS_CASE
    default: *sum = softmax_loss(&terms, call->outputs[1]); break;
    }
}

KERNEL(curvature) {
    Terms terms = take_terms(call);
    if (is_sizing(call)) return;
    const real *u = call->inputs[3];
    real *bent = call->outputs[1];
    *(double *)call->outputs[0] = 0;
    if (terms.loss != LOSS_SOFTMAX) {
        for (int64_t i = 0; i < terms.rows * terms.width; i++)
            bent[i] = terms.shares[i] * loss_curvature(terms.loss, terms.z[i], terms.targets[i]) * u[i];
        return;
    }
    softmax_rows(terms.z, bent, terms.rows, terms.width, NULL, NULL);
    for (int64_t row = 0; row < terms.rows; row++, bent += terms.width, u += terms.width) {
        real mean = 0;
        for (int64_t i = 0; i < terms.width; i++)
            mean += bent[i] * u[i];
        for (int64_t i = 0; i < terms.width; i++)
            bent[i] *= terms.shares[row] * (u[i] - mean);
    }
}
