/* Batch and layer normalisation. A GPU has the whole of such a batch in one chunk. */
#pragma once

#include "engine/devices/cuda/module/kernels/elementwise.cuh"
#include "engine/graph/norm_formulas.h"

namespace {

/* x̂ = (x − mean)·scale */
struct Standard {
    real mean, scale;
};

/* [Σx, Σx²] for each channel, over the whole batch, of which this rank has so many places. */
struct BatchMoments {
    const double *sums;
    int64_t places, channels;
    double per_place, epsilon;

    BatchMoments(const Task &task, const Value *x, int input)
        : sums(task.input<double>(input)), places(task.height(x)), channels(width_of(x)),
          per_place(1 / (double)(places / task.rows * task.call.chunk->batch_rows)),
          epsilon(task.op.attributes.epsilon) {
    }
    __device__ double mean(int64_t channel) const {
        return sums[channel] * per_place;
    }
    __device__ double variance(int64_t channel) const {
        return batch_variance(mean(channel), sums[channels + channel] * per_place);
    }
    /* Every thread asks, and most GPUs are slow at float64's roots. */
    __device__ Standard standard(int64_t channel) const {
        return {(real)mean(channel), 1 / real_sqrt((real)(variance(channel) + epsilon))};
    }
};

/* A channel's origin is its first element. */
void moments(const Task &task) {
    const real *x = task.input(0);
    double *sums = task.output<double>(0);
    int64_t places = task.height(task.op.inputs[0]), channels = width_of(task.op.inputs[0]);
    auto distances = [=] __device__(int64_t channel) {
        real origin = x[channel];
        return [=](int64_t place) {
            real distance = x[place * channels + channel] - origin;
            return Pair<real>{distance, distance * distance};
        };
    };
    sum_columns(task, places, channels, distances, [=] __device__(int64_t channel, Pair<double> moved) {
        double origin = x[channel], total = SUM_FROM_ORIGIN(origin, (double)places, moved.first);
        sums[channel] = total;
        sums[channels + channel] = SQUARES_FROM_ORIGIN(origin, moved.first, moved.second, total);
    });
}

void track_moments(const Task &task) {
    BatchMoments batch(task, task.op.inputs[0], 1);
    real *means = (real *)task.input(2), *variances = (real *)task.input(3);
    const StreamState *state = task.context.state;
    double momentum = task.op.attributes.momentum;
    for_each(task, batch.channels, [=] __device__(int64_t channel) {
        if (!state->arguments->chunk.moves_statistics || state->has_diverged) return;
        means[channel] = (real)moving_average(means[channel], batch.mean(channel), momentum);
        variances[channel] = (real)moving_average(variances[channel], batch.variance(channel), momentum);
    });
}

/* One channel's map from x to y. Gamma and beta may be NULL. */
struct Standardise {
    const real *x;
    Standard standard;
    real shift;
    Activation activation;

    __device__ Standardise(const real *input, Standard by, const real *gamma, const real *beta, int64_t channel,
                           Activation kind)
        : x(input), standard{by.mean, gamma ? by.scale * gamma[channel] : by.scale}, shift(beta ? beta[channel] : 0),
          activation(kind) {
    }
    __device__ real operator()(int64_t at) const {
        return activate(activation, BATCH_NORM_OUTPUT(x[at], standard.mean, standard.scale, shift));
    }
};

void batch_norm(const Task &task) {
    const real *x = task.input(0), *gamma = task.input(2), *beta = task.input(3);
    BatchMoments batch(task, task.op.inputs[0], 1);
    Activation kind = task.op.attributes.activation;
    fill_columns(task, task.output(0), batch.places, batch.channels, [=] __device__(int64_t channel) {
        return Standardise(x, batch.standard(channel), gamma, beta, channel, kind);
    });
    finish_activation(task);
}

void normalize(const Task &task) {
    const real *x = task.input(0), *means = task.input(1), *variances = task.input(2), *gamma = task.input(3),
               *beta = task.input(4);
    real epsilon = (real)task.op.attributes.epsilon;
    Activation kind = task.op.attributes.activation;
    fill_columns(task, task.output(0), task.height(task.op.inputs[0]), width_of(task.op.inputs[0]),
                 [=] __device__(int64_t channel) {
                     Standard standard = {means ? means[channel] : 0, 1 / real_sqrt(variances[channel] + epsilon)};
                     return Standardise(x, standard, gamma, beta, channel, kind);
                 });
    finish_activation(task);
}

void batch_norm_sums(const Task &task) {
    const real *dy = task.input(0), *x = task.input(1);
    BatchMoments batch(task, task.op.inputs[1], 2);
    double *sums = task.output<double>(0);
    Accumulator dgamma(task, 1), dbeta(task, 2);
    auto terms = [=] __device__(int64_t channel) {
        real mean = (real)batch.mean(channel);
        return [=](int64_t place) {
            int64_t at = place * batch.channels + channel;
            return Pair<real>{dy[at], dy[at] * (x[at] - mean)};
        };
    };
    sum_columns(task, batch.places, batch.channels, terms, [=] __device__(int64_t channel, Pair<double> totals) {
        double along = totals.second * batch.standard(channel).scale;
        sums[channel] = totals.first;
        sums[batch.channels + channel] = along;
        dgamma.put(channel, (real)along);
        dbeta.put(channel, (real)totals.first);
    });
}

void batch_norm_grad(const Task &task) {
    const real *dy = task.input(0), *x = task.input(1), *gamma = task.input(4);
    const double *sums = task.input<double>(3);
    BatchMoments batch(task, task.op.inputs[1], 2);
    fill_columns(task, task.output(0), batch.places, batch.channels, [=] __device__(int64_t channel) {
        Standard standard = batch.standard(channel);
        real level = (real)(sums[channel] * batch.per_place), gain = gamma[channel] * standard.scale;
        real slope = (real)(sums[batch.channels + channel] * batch.per_place) * standard.scale;
        return [=](int64_t at) { return BATCH_NORM_INPUT_GRAD(dy[at], x[at], standard.mean, gain, level, slope); };
    });
}

/* For a whole warp. */
__device__ Standard measure_row(const real *x, int64_t width, real epsilon, int thread) {
    real sum = 0, squares = 0;
    for (int64_t i = thread; i < width; i += WARP)
        sum += x[i];
    real mean = warp_sum(sum) / (real)width;
    for (int64_t i = thread; i < width; i += WARP)
        squares += (x[i] - mean) * (x[i] - mean);
    return {mean, 1 / real_sqrt(warp_sum(squares) / (real)width + epsilon)};
}

void layer_norm(const Task &task) {
    const real *x = task.input(0), *gamma = task.input(1), *beta = task.input(2);
    real *y = task.output(0), epsilon = (real)task.op.attributes.epsilon;
    int64_t width = width_of(task.op.inputs[0]);
    for_each_row(task, task.height(task.op.inputs[0]), [=] __device__(int64_t row, int thread) {
        Standard standard = measure_row(x + row * width, width, epsilon, thread);
        for (int64_t i = thread; i < width; i += WARP)
            y[row * width + i] = (x[row * width + i] - standard.mean) * standard.scale * gamma[i] + beta[i];
    });
}

/* dx may take dy's place, so it comes last. */
void layer_norm_grad(const Task &task) {
    const real *dy = task.input(0), *x = task.input(1), *gamma = task.input(2);
    real *dx = task.output(0), epsilon = (real)task.op.attributes.epsilon;
    int64_t height = task.height(task.op.inputs[0]), width = width_of(task.op.inputs[0]);
    Standard *standards = take<Standard>(task, height);
    for_each_row(task, height, [=] __device__(int64_t row, int thread) {
        Standard standard = measure_row(x + row * width, width, epsilon, thread);
        if (thread == 0) standards[row] = standard;
    });
    Accumulator dgamma(task, 1), dbeta(task, 2);
    auto terms = [=] __device__(int64_t column) {
        return [=](int64_t row) {
            int64_t at = row * width + column;
            return Pair<real>{dy[at] * (x[at] - standards[row].mean) * standards[row].scale, dy[at]};
        };
    };
    sum_columns(task, height, width, terms, [=] __device__(int64_t column, Pair<double> sums) {
        dgamma.put(column, (real)sums.first);
        dbeta.put(column, (real)sums.second);
    });
    for_each_row(task, height, [=] __device__(int64_t row, int thread) {
        Standard standard = standards[row];
        real level = 0, slope = 0;
        for (int64_t i = thread, at = row * width + i; i < width; i += WARP, at += WARP) {
            level += gamma[i] * dy[at];
            slope += gamma[i] * dy[at] * (x[at] - standard.mean) * standard.scale;
        }
        level = warp_sum(level) / (real)width;
        slope = warp_sum(slope) * standard.scale / (real)width;
        for (int64_t i = thread, at = row * width + i; i < width; i += WARP, at += WARP)
            dx[at] = standard.scale * (gamma[i] * dy[at] - level - slope * (x[at] - standard.mean));
    });
}

} // namespace
