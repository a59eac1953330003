#include "tests/unit/reference/reference.h"

typedef struct {
    double mean, variance; /* the biased one */
} Moments;

/* Of x[first], x[first + step], … up to x[end]. */
static Moments moments_of(const double *x, int64_t first, int64_t step, int64_t end) {
    double sum = 0, squares = 0, count = 0;
    for (int64_t i = first; i < end; i += step, count++)
        sum += x[i];
    for (int64_t i = first; i < end; i += step)
        squares += (x[i] - sum / count) * (x[i] - sum / count);
    return (Moments){sum / count, squares / count};
}

static Moments channel_moments(const Operands *operands, int64_t channel) {
    const Value *x = operands->op->inputs[0];
    return moments_of(operands->inputs[0], channel, last_axis(x), elements_of(operands, x));
}

static double standardised(const Operands *operands, int64_t index, Moments moments) {
    return (operands->inputs[0][index] - moments.mean) / sqrt(moments.variance + operands->op->attributes.epsilon);
}

void reference_moments(const Operands *operands) {
    const double *x = operands->inputs[0];
    int64_t channels = last_axis(operands->op->inputs[0]);
    for (int64_t i = 0, count = elements_of(operands, operands->op->inputs[0]); i < count; i++) {
        operands->y[i % channels] += x[i];
        operands->y[channels + i % channels] += x[i] * x[i];
    }
}

void reference_track_moments(const Operands *operands) {
    double *means = operands->inputs[2], *variances = operands->inputs[3], momentum = operands->op->attributes.momentum;
    for (int64_t channel = 0; channel < last_axis(operands->op->inputs[0]); channel++) {
        Moments batch = channel_moments(operands, channel);
        means[channel] += (1 - momentum) * (batch.mean - means[channel]);
        variances[channel] += (1 - momentum) * (batch.variance - variances[channel]);
    }
}

void reference_batch_norm(const Operands *operands) {
    const double *gamma = operands->inputs[2], *beta = operands->inputs[3];
    int64_t channels = last_axis(operands->op->inputs[0]), count = elements_of(operands, operands->op->inputs[0]);
    for (int64_t channel = 0; channel < channels; channel++) {
        Moments batch = channel_moments(operands, channel);
        for (int64_t i = channel; i < count; i += channels)
            operands->y[i] = gamma[channel] * standardised(operands, i, batch) + beta[channel];
    }
}

void reference_normalize(const Operands *operands) {
    const double *means = operands->inputs[1], *variances = operands->inputs[2];
    const double *gamma = operands->inputs[3], *beta = operands->inputs[4];
    for (int64_t i = 0, count = elements_of(operands, operands->op->inputs[0]); i < count; i++) {
        int64_t channel = i % last_axis(operands->op->inputs[0]);
        double standard = standardised(operands, i, (Moments){means ? means[channel] : 0, variances[channel]});
        operands->y[i] = (gamma ? gamma[channel] : 1) * standard + (beta ? beta[channel] : 0);
    }
}

void reference_layer_norm(const Operands *operands) {
    const double *gamma = operands->inputs[1], *beta = operands->inputs[2];
    int64_t width = last_axis(operands->op->inputs[0]), count = elements_of(operands, operands->op->inputs[0]);
    for (int64_t first = 0; first < count; first += width) {
        Moments row = moments_of(operands->inputs[0], first, 1, first + width);
        for (int64_t i = 0; i < width; i++)
            operands->y[first + i] = gamma[i] * standardised(operands, first + i, row) + beta[i];
    }
}
