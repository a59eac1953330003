/* What activations, losses and dropout do to one element, on every device. */
#pragma once

#include "engine/base/random.h"
#include "engine/graph/op_kinds.h"
#include "engine/graph/real_math.h"

#define LEAKY_SLOPE REAL(0.2)

/* Those that work on one element; softmax does not. */
/* clang-format off */
#define EACH_POINTWISE_ACTIVATION(X) \
    X(ACTIVATION_RELU) \
    X(ACTIVATION_LEAKY_RELU) \
    X(ACTIVATION_ELU) \
    X(ACTIVATION_GELU) \
    X(ACTIVATION_SILU) \
    X(ACTIVATION_TANH) \
    X(ACTIVATION_SIGMOID) \
    X(ACTIVATION_SOFTPLUS)
/* clang-format on */

FORMULA real activation_value(Activation activation, real x) {
    switch (activation) {
    case ACTIVATION_RELU: return x < 0 ? 0 : x;
    case ACTIVATION_LEAKY_RELU: return x < 0 ? LEAKY_SLOPE * x : x;
    case ACTIVATION_ELU: return x < 0 ? real_expm1(x) : x;
    case ACTIVATION_GELU: return x * real_normal_cdf(x);
    case ACTIVATION_SILU: return x * real_sigmoid(x);
    case ACTIVATION_TANH: return real_tanh(x);
    case ACTIVATION_SIGMOID: return real_sigmoid(x);
    case ACTIVATION_SOFTPLUS: return real_softplus(x);
    default: return x;
    }
}

/* `known` is the input where activation_needs_input says so, and else the output. */
FORMULA real activation_backward(Activation activation, real known, real dy) {
    switch (activation) {
    case ACTIVATION_RELU: return known > 0 ? dy : 0;
    case ACTIVATION_LEAKY_RELU: return known > 0 ? dy : LEAKY_SLOPE * dy;
    case ACTIVATION_ELU: return known > 0 ? dy : dy * (known + 1);
    case ACTIVATION_GELU: return dy * (real_normal_cdf(known) + known * real_normal_density(known));
    case ACTIVATION_SILU: return dy * real_sigmoid(known) * (1 + known * (1 - real_sigmoid(known)));
    case ACTIVATION_TANH: return dy * (1 - known * known);
    case ACTIVATION_SIGMOID: return dy * known * (1 - known);
    case ACTIVATION_SOFTPLUS: return -dy * real_expm1(-known);
    default: return dy;
    }
}

/* Those that compare one output with one target. One-vs-rest is LOSS_LOGISTIC on each output. */
#define EACH_POINTWISE_LOSS(X) \
    X(LOSS_SQUARED) X(LOSS_ABSOLUTE) X(LOSS_HUBER) X(LOSS_QUANTILE) X(LOSS_POISSON) X(LOSS_LOGISTIC)

/* A factor of the value and the slope below: the quantile loss is the absolute one, weighed by the side of the miss. */
FORMULA real loss_tilt(LossKind loss, real quantile, real z, real y) {
    if (loss != LOSS_QUANTILE) return 1;
    return z < y ? quantile : 1 - quantile;
}

FORMULA real loss_value(LossKind loss, real z, real y) {
    real miss = real_abs(z - y);
    switch (loss) {
    case LOSS_QUANTILE:
    case LOSS_ABSOLUTE: return miss;
    case LOSS_HUBER: return miss > 1 ? miss - REAL(0.5) : REAL(0.5) * miss * miss;
    case LOSS_POISSON: return real_exp(z) - y * z;
    case LOSS_LOGISTIC: return real_softplus(y > 0 ? -z : z);
    default: return REAL(0.5) * miss * miss;
    }
}

FORMULA real loss_slope(LossKind loss, real z, real y) {
    switch (loss) {
    case LOSS_QUANTILE:
    case LOSS_ABSOLUTE: return real_sign(z - y);
    case LOSS_HUBER: return real_clamp(z - y, -1, 1);
    case LOSS_POISSON: return real_exp(z) - y;
    case LOSS_LOGISTIC: return real_sigmoid(z) - y;
    default: return z - y;
    }
}

FORMULA real loss_curvature(LossKind loss, real z, real y) {
    switch (loss) {
    case LOSS_QUANTILE:
    case LOSS_ABSOLUTE: return 0;
    case LOSS_HUBER: return real_abs(z - y) > 1 ? 0 : 1;
    case LOSS_POISSON: return real_exp(z);
    case LOSS_LOGISTIC: return real_sigmoid(z) * real_sigmoid(-z);
    default: return 1;
    }
}

/* A random op's key for one row, by its place in the whole batch, so that lanes and ranks do not matter. */
FORMULA uint64_t row_random_key(uint64_t step_key, uint64_t stream, int64_t place) {
    return random_bits(random_bits(step_key, stream), (uint64_t)place);
}

/* `threshold` is the rate times 2³². */
FORMULA bool dropout_keeps(uint64_t row_key, uint32_t element, uint32_t threshold) {
    return random_bits32(row_key, element) >= threshold;
}
