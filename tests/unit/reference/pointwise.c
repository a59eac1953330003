#include "tests/unit/reference/reference.h"

/* Only for the random draws, which every device must share. */
#define REAL_BITS 64
#include "engine/graph/formulas.h"

static double activated(Activation activation, double x) {
    switch (activation) {
    case ACTIVATION_RELU: return x > 0 ? x : 0;
    case ACTIVATION_LEAKY_RELU: return x > 0 ? x : 0.2 * x;
    case ACTIVATION_ELU: return x > 0 ? x : expm1(x);
    case ACTIVATION_GELU: return 0.5 * x * (1 + erf(x / sqrt(2)));
    case ACTIVATION_SILU: return x * logistic(x);
    case ACTIVATION_TANH: return tanh(x);
    case ACTIVATION_SIGMOID: return logistic(x);
    case ACTIVATION_SOFTPLUS: return log1p(exp(x));
    default: return x;
    }
}

void reference_activation(const Operands *operands) {
    Activation activation = operands->op->attributes.activation;
    bool has_kink = activation == ACTIVATION_RELU || activation == ACTIVATION_LEAKY_RELU;
    int64_t width = last_axis(operands->op->inputs[0]), count = elements_of(operands, operands->op->inputs[0]);
    for (int64_t first = 0; first < count; first += width) {
        const double *x = operands->inputs[0] + first;
        double log_sum = activation == ACTIVATION_SOFTMAX ? log_sum_exp(x, width) : 0;
        for (int64_t i = 0; i < width; i++) {
            operands->y[first + i] =
                activation == ACTIVATION_SOFTMAX ? exp(x[i] - log_sum) : activated(activation, x[i]);
            /* An exact zero was put there by a mask or an earlier ReLU, and stays when the operands move. */
            if (has_kink && x[i] != 0) note_kink(operands, x[i]);
        }
    }
}

void reference_add(const Operands *operands) {
    for (int64_t i = 0, count = elements_of(operands, operands->op->inputs[0]); i < count; i++)
        operands->y[i] = operands->inputs[0][i] + operands->inputs[1][i];
}

void reference_multiply(const Operands *operands) {
    for (int64_t i = 0, count = elements_of(operands, operands->op->inputs[0]); i < count; i++)
        operands->y[i] = operands->inputs[0][i] * operands->inputs[1][i];
}

void reference_scale(const Operands *operands) {
    for (int64_t i = 0, count = elements_of(operands, operands->op->inputs[0]); i < count; i++)
        operands->y[i] = operands->op->attributes.factor * operands->inputs[0][i];
}

void reference_dropout(const Operands *operands) {
    const OpAttributes *attributes = &operands->op->attributes;
    int64_t width = value_count(operands->op->inputs[0], 1);
    for (int64_t row = 0; row < operands->evaluation->rows; row++) {
        uint64_t key = row_random_key(operands->evaluation->random_key, attributes->stream, row);
        for (int64_t i = 0; i < width; i++)
            if (dropout_keeps(key, (uint32_t)i, (uint32_t)ldexp(attributes->rate, 32)))
                operands->y[row * width + i] = operands->inputs[0][row * width + i] / (1 - attributes->rate);
    }
}
