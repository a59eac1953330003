/* Batch and layer normalisation. Sums over rows are kept in float64, from short runs in the kernel's own type. */
#include "engine/devices/cpu/kernels/kernels.h"

#include "engine/graph/norm_formulas.h"

typedef struct {
    double mean, variance;
} Moments;

/* The places that each channel has in the whole batch. */
static double batch_places(const Call *call, const Value *x) {
    return (double)value_count(x, call->chunk->batch_rows) / (double)width_of(x);
}

static Moments channel_moments(const double *sums, int64_t channels, int64_t channel, double places) {
    double mean = sums[channel] / places;
    return (Moments){mean, batch_variance(mean, sums[channels + channel] / places)};
}

typedef double WideVector __attribute__((vector_size(VECTOR_WIDTH * sizeof(double))));
#define WIDEN(vector) __builtin_convertvector(vector, WideVector)

INLINE void add_wide(double *sums, const WideVector *terms, int64_t part) {
    VECTORISE
    for (int64_t i = 0; i < VECTOR_WIDTH; i++)
        if (i < part) sums[i] += (*terms)[i];
}

/* Each strip's origin is its own first row. */
KERNEL(moments) {
    const real *x = call->inputs[0];
    int64_t channels = width_of(call->op->inputs[0]);
    double *sums = memset(call->outputs[0], 0, 2 * (size_t)channels * sizeof *sums);
    for_each_strip (strip, height_of(call, call->op->inputs[0]), channels) {
        Vector origin = vector_load_part(x + strip.first, strip.part), sum = vector_of(0), squares = vector_of(0);
        double count = 0;
        for (int64_t at = strip.first; at < strip.end; at += channels, count++) {
            Vector distance = vector_load_part(x + at, strip.part) - origin;
            sum += distance;
            squares += distance * distance;
        }
        WideVector shift = WIDEN(origin), moved = WIDEN(sum);
        WideVector total = SUM_FROM_ORIGIN(shift, count, moved);
        WideVector total_squares = SQUARES_FROM_ORIGIN(shift, moved, WIDEN(squares), total);
        add_wide(sums + strip.column, &total, strip.part);
        add_wide(sums + channels + strip.column, &total_squares, strip.part);
    }
}

KERNEL(track_moments) {
    if (!call->chunk->moves_statistics) return;
    const Value *x = call->op->inputs[0];
    real *means = (real *)call->inputs[2], *variances = (real *)call->inputs[3];
    double momentum = call->op->attributes.momentum, places = batch_places(call, x);
    for (int64_t channel = 0; channel < width_of(x); channel++) {
        Moments batch = channel_moments(call->inputs[1], width_of(x), channel, places);
        means[channel] = (real)moving_average(means[channel], batch.mean, momentum);
        variances[channel] = (real)moving_average(variances[channel], batch.variance, momentum);
    }
}

/* x̂ = (x − mean)·scale, for each channel. */
typedef struct {
    real *means, *scales;
} Standard;

static Standard take_standard(Call *call, int64_t channels) {
    real *means = take_scratch(call, channels, sizeof *means);
    return (Standard){means, take_scratch(call, channels, sizeof(real))};
}

static Standard batch_standard(Call *call, const Value *x, const double *sums) {
    Standard standard = take_standard(call, width_of(x));
    if (is_sizing(call)) return standard;
    double places = batch_places(call, x);
    for (int64_t channel = 0; channel < width_of(x); channel++) {
        Moments batch = channel_moments(sums, width_of(x), channel, places);
        standard.means[channel] = (real)batch.mean;
        standard.scales[channel] = (real)(1 / sqrt(batch.variance + call->op->attributes.epsilon));
    }
    return standard;
}

static void standardise(const Call *call, Standard standard, const real *gamma, const real *beta) {
    const real *x = call->inputs[0];
    real *y = call->outputs[0];
    Vector least = vector_of(fuses_relu(call) ? 0 : -INFINITY);
    for_each_strip (strip, height_of(call, call->op->inputs[0]), width_of(call->op->inputs[0])) {
        Vector mean = vector_load_part(standard.means + strip.column, strip.part);
        Vector scale = vector_load_part(standard.scales + strip.column, strip.part);
        if (gamma) scale *= vector_load_part(gamma + strip.column, strip.part);
        Vector shift = beta ? vector_load_part(beta + strip.column, strip.part) : vector_of(0);
        for (int64_t at = strip.first; at < strip.end; at += strip.width) {
            Vector output = BATCH_NORM_OUTPUT(vector_load_part(x + at, strip.part), mean, scale, shift);
            vector_store_part(y + at, vector_max(least, output), strip.part);
        }
    }
    finish_activation(call);
}

KERNEL(batch_norm) {
    Standard standard = batch_standard(call, call->op->inputs[0], call->inputs[1]);
    if (!is_sizing(call)) standardise(call, standard, call->inputs[2], call->inputs[3]);
}

KERNEL(normalize) {
    int64_t channels = width_of(call->op->inputs[0]);
    Standard standard = take_standard(call, channels);
    if (is_sizing(call)) return;
    const real *means = call->inputs[1], *variances = call->inputs[2];
    for (int64_t channel = 0; channel < channels; channel++) {
        standard.means[channel] = means ? means[channel] : 0;
        standard.scales[channel] = (real)(1 / sqrt(variances[channel] + call->op->attributes.epsilon));
    }
    standardise(call, standard, call->inputs[3], call->inputs[4]);
}

KERNEL(batch_norm_sums) {
    const Value *input = call->op->inputs[1];
    Standard standard = batch_standard(call, input, call->inputs[2]);
    if (is_sizing(call)) return;
    const real *dy = call->inputs[0], *x = call->inputs[1];
    int64_t channels = width_of(input);
    double *sums = memset(call->outputs[0], 0, 2 * (size_t)channels * sizeof *sums);
    for_each_strip (strip, height_of(call, input), channels) {
        Vector mean = vector_load_part(standard.means + strip.column, strip.part), sum = vector_of(0),
               along = vector_of(0);
        for (int64_t at = strip.first; at < strip.end; at += channels) {
            Vector gradient = vector_load_part(dy + at, strip.part);
            sum += gradient;
            along += gradient * (vector_load_part(x + at, strip.part) - mean);
        }
        along *= vector_load_part(standard.scales + strip.column, strip.part);
        WideVector wide_sum = WIDEN(sum), wide_along = WIDEN(along);
        add_wide(sums + strip.column, &wide_sum, strip.part);
        add_wide(sums + channels + strip.column, &wide_along, strip.part);
    }
    real *dgamma = begin_sum(call, 1), *dbeta = begin_sum(call, 2);
    for (int64_t channel = 0; channel < channels; channel++) {
        dgamma[channel] += (real)sums[channels + channel];
        dbeta[channel] += (real)sums[channel];
    }
}

KERNEL(batch_norm_grad) {
    const Value *input = call->op->inputs[1];
    int64_t channels = width_of(input);
    Standard standard = batch_standard(call, input, call->inputs[2]), drift = take_standard(call, channels);
    if (is_sizing(call)) return;
    const real *dy = call->inputs[0], *x = call->inputs[1], *gamma = call->inputs[4];
    const double *sums = call->inputs[3];
    double places = batch_places(call, input);
    for (int64_t channel = 0; channel < channels; channel++) {
        drift.means[channel] = (real)(sums[channel] / places);
        drift.scales[channel] = (real)(sums[channels + channel] / places) * standard.scales[channel];
        standard.scales[channel] *= gamma[channel];
    }
    real *dx = call->outputs[0];
    for_each_strip (strip, height_of(call, input), channels) {
        Vector mean = vector_load_part(standard.means + strip.column, strip.part);
        Vector scale = vector_load_part(standard.scales + strip.column, strip.part);
        Vector level = vector_load_part(drift.means + strip.column, strip.part);
        Vector slope = vector_load_part(drift.scales + strip.column, strip.part);
        for (int64_t at = strip.first; at < strip.end; at += channels) {
            Vector own_x = vector_load_part(x + at, strip.part), own_dy = vector_load_part(dy + at, strip.part);
            vector_store_part(dx + at, BATCH_NORM_INPUT_GRAD(own_dy, own_x, mean, scale, level, slope), strip.part);
        }
    }
}

/* Returns the row's scale. */
static real measure_row(const real *x, int64_t width, real epsilon, real *mean) {
    real sum = 0, squares = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < width; i++)
        sum += x[i];
    real centre = sum / (real)width;
#pragma omp simd reduction(+ : squares)
    for (int64_t i = 0; i < width; i++)
        squares += (x[i] - centre) * (x[i] - centre);
    *mean = centre;
    return 1 / real_sqrt(squares / (real)width + epsilon);
}

KERNEL(layer_norm) {
    const real *x = call->inputs[0], *gamma = call->inputs[1], *beta = call->inputs[2];
    real *y = call->outputs[0];
    int64_t width = width_of(call->op->inputs[0]);
    for (int64_t rows = height_of(call, call->op->inputs[0]); rows > 0; rows--, x += width, y += width) {
        real mean, scale = measure_row(x, width, (real)call->op->attributes.epsilon, &mean);
        VECTORISE
        for (int64_t i = 0; i < width; i++)
            y[i] = (x[i] - mean) * scale * gamma[i] + beta[i];
    }
}

KERNEL(layer_norm_grad) {
    const real *dy = call->inputs[0], *x = call->inputs[1], *gamma = call->inputs[2];
    real *dx = call->outputs[0], *dgamma = begin_sum(call, 1), *dbeta = begin_sum(call, 2);
    int64_t width = width_of(call->op->inputs[0]);
    for (int64_t rows = height_of(call, call->op->inputs[0]); rows > 0; rows--, x += width, dy += width, dx += width) {
        real mean, scale = measure_row(x, width, (real)call->op->attributes.epsilon, &mean), level = 0, slope = 0;
#pragma omp simd reduction(+ : level, slope)
        for (int64_t i = 0; i < width; i++) {
            real along = dy[i] * (x[i] - mean) * scale;
            dgamma[i] += along;
            dbeta[i] += dy[i];
            level += gamma[i] * dy[i];
            slope += gamma[i] * along;
        }
        level /= (real)width;
        slope *= scale / (real)width;
        VECTORISE
        for (int64_t i = 0; i < width; i++)
            dx[i] = scale * (gamma[i] * dy[i] - level - slope * (x[i] - mean));
    }
}
