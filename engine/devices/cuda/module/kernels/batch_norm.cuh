/* Batch normalisation, with the activation after it and a residual branch. x is [places, channels].
 *
 * Each direction sums over the batch and then maps it. One launch does both, unless ranks add up their sums between. */
#pragma once

#include "engine/devices/cuda/module/kernels/elementwise.cuh"
#include "engine/graph/norm_formulas.h"

namespace {

/* [Σx, Σx²] for each channel, over the whole batch, of which this rank has so many places. */
struct BatchMoments {
    double *sums;
    int64_t places, channels;
    double per_place, epsilon;

    BatchMoments(const Task &task, const Value *x, const double *moments)
        : sums((double *)moments), places(task.height(x)), channels(width_of(x)),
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
    __device__ real scale(int64_t channel) const {
        return 1 / real_sqrt((real)(variance(channel) + epsilon));
    }
};

/* Some channels' map from x to y = (x − mean)·gain + shift, where gain = gamma·scale. Gamma and beta may be absent. */
template <int N> struct Standardisation {
    Vector<N> means, gains, shifts;

    __device__ Standardisation(Vector<N> centres, Vector<N> scales, Tensor gamma, Tensor beta, int64_t channel)
        : means(centres), gains(gamma.load_or<N>(channel, 1)), shifts(beta.load_or<N>(channel, 0)) {
#pragma unroll
        for (int i = 0; i < N; i++)
            gains[i] *= scales[i];
    }
    __device__ Standardisation(const BatchMoments &batch, Tensor gamma, Tensor beta, int64_t channel)
        : Standardisation(vector_of<N>([&](int i) { return batch.mean(channel + i); }),
                          vector_of<N>([&](int i) { return batch.scale(channel + i); }), gamma, beta, channel) {
    }
    __device__ real of(Vector<N> x, int i) const {
        return BATCH_NORM_OUTPUT(x[i], means[i], gains[i], shifts[i]);
    }
};

/* There are none if `means` is NULL. */
struct MovingAverages {
    real *means = nullptr, *variances = nullptr;
    const StreamState *state = nullptr;
    double momentum = 0;

    MovingAverages() = default;
    MovingAverages(const Task &task, int input)
        : means((real *)task.input(input)), variances((real *)task.input(input + 1)), state(task.context.state),
          momentum(task.op.attributes.momentum) {
    }
    __device__ void move(const BatchMoments &batch, int64_t channel) const {
        if (!means || !state->arguments->chunk.moves_statistics || state->has_diverged) return;
        means[channel] = (real)moving_average(means[channel], batch.mean(channel), momentum);
        variances[channel] = (real)moving_average(variances[channel], batch.variance(channel), momentum);
    }
};

/* A channel's origin is its first element. */
template <int N> struct MomentSum {
    Tensor x;
    BatchMoments batch;
    MovingAverages averages;

    __device__ Fetched<N> fetch(int64_t place, int64_t channel) const {
        return x.fetch<N>(place * batch.channels + channel);
    }
    __device__ auto terms(int64_t channel) const {
        Vector<N> origins = x.load<N>(channel);
        return [=](int64_t, const Fetched<N> &fetched) {
            Vector<N> own = x.decode(fetched);
            Vector<N> distances = vector_of<N>([&](int i) { return own[i] - origins[i]; });
            return Pair<Vector<N>>{distances, vector_of<N>([&](int i) { return distances[i] * distances[i]; })};
        };
    }
    __device__ void finish(int64_t channel, Pair<double> moved) const {
        double origin = x[channel], total = SUM_FROM_ORIGIN(origin, (double)batch.places, moved.first);
        batch.sums[channel] = total;
        batch.sums[batch.channels + channel] = SQUARES_FROM_ORIGIN(origin, moved.first, moved.second, total);
        averages.move(batch, channel);
    }
};

/* By the batch's moments, or by given statistics if there are `variances`. */
template <int N> struct Normalisation {
    Tensor x, residual, result;
    Activation activation;
    BatchMoments batch;
    Tensor gamma, beta, means, variances;

    Normalisation(const Task &task, const double *moments, int gamma_input)
        : x(task.any_input(0)), residual(task.any_input(5)), result(task.any_output(0)),
          activation(task.op.attributes.activation), batch(task, task.op.inputs[0], moments),
          gamma(task.input(gamma_input)), beta(task.input(gamma_input + 1)) {
    }

    __device__ Standardisation<N> standardisation(int64_t channel) const {
        if (!variances) return Standardisation<N>(batch, gamma, beta, channel);
        auto scale = [&](int i) { return 1 / real_sqrt(variances[channel + i] + (real)batch.epsilon); };
        return Standardisation<N>(means.load_or<N>(channel, 0), vector_of<N>(scale), gamma, beta, channel);
    }
    __device__ Pair<Fetched<N>> fetch(int64_t place, int64_t channel) const {
        int64_t at = place * batch.channels + channel;
        return {x.fetch<N>(at), residual.fetch_any<N>(at)};
    }
    __device__ auto filler(int64_t channel) const {
        Standardisation<N> map = standardisation(channel);
        return [=](const Pair<Fetched<N>> &fetched) {
            Vector<N> own = x.decode(fetched.first), branch = residual.decode(fetched.second);
            return vector_of<N>([&](int i) { return activate(activation, map.of(own, i) + branch[i]); });
        };
    }
};

template <int N> void moments_by(const Task &task) {
    BatchMoments batch(task, task.op.inputs[0], task.output<double>(0));
    sum_vectors<N>(task, batch.places, batch.channels, MomentSum<N>{task.any_input(0), batch});
}

void moments(const Task &task) {
    BY_VECTORS(width_of(task.op.inputs[0]), moments_by, task);
}

void track_moments(const Task &task) {
    BatchMoments batch(task, task.op.inputs[0], task.input<double>(1));
    MovingAverages averages(task, 2);
    for_each(task, batch.channels, [=] __device__(int64_t channel) { averages.move(batch, channel); });
}

template <int N> void normalize_by(const Task &task) {
    bool are_given = task.op.kind == OP_NORMALIZE;
    Normalisation<N> map(task, are_given ? nullptr : task.input<double>(1), are_given ? 3 : 2);
    if (are_given) map.means = task.input(1);
    if (are_given) map.variances = task.input(2);
    fill_vectors<N>(task, map.batch.places, map.batch.channels, map);
}

void normalize(const Task &task) {
    BY_VECTORS(width_of(task.op.inputs[0]), normalize_by, task);
    finish_activation(task);
}

constexpr auto batch_norm = normalize;

template <int N> void fused_batch_norm_by(const Task &task) {
    Normalisation<N> map(task, task.output<double>(1), 1);
    MomentSum<N> sum = {map.x, map.batch, MovingAverages(task, 3)};
    sum_then_fill<N>(task, map.batch.places, map.batch.channels, sum, map);
}

void fused_batch_norm(const Task &task) {
    BY_VECTORS(width_of(task.op.inputs[0]), fused_batch_norm_by, task);
    finish_activation(task);
}

template <int N> struct NormOperands { Fetched<N> dy, x, y, second_dy; };

/* What the backward pass has to go on. dz, the gradient by the norm's own output, is the sum of dy's terms, taken
 * through the activation. That needs y, or else beta with which to work y out. */
struct NormGradient {
    Tensor dy, x;
    BatchMoments batch;
    double *sums; /* [Σdz, Σdz·x̂] */
    Tensor gamma, beta, y, second_dy;
    Activation activation = ACTIVATION_LINEAR;

    NormGradient(const Task &task, const double *totals)
        : dy(task.any_input(0)), x(task.any_input(1)), batch(task, task.op.inputs[1], task.input<double>(2)),
          sums((double *)totals) {
    }

    template <int N> __device__ Vector<N> dz(const NormOperands<N> &fetched, const Standardisation<N> &map) const {
        Vector<N> first = dy.decode(fetched.dy), second = second_dy.decode(fetched.second_dy);
        Vector<N> own = x.decode(fetched.x), known = y.decode(fetched.y);
        return vector_of<N>(
            [&](int i) { return take_back(activation, beta ? map.of(own, i) : known[i], first[i] + second[i]); });
    }
};

template <int N> struct NormGradientSum {
    NormGradient of;
    Accumulator dgamma, dbeta;
    Tensor kept_dz; /* may be absent */

    __device__ NormOperands<N> fetch(int64_t place, int64_t channel) const {
        int64_t at = place * of.batch.channels + channel;
        return {of.dy.fetch<N>(at), of.x.fetch<N>(at), of.y.fetch_any<N>(at), of.second_dy.fetch_any<N>(at)};
    }
    __device__ auto terms(int64_t channel) const {
        Standardisation<N> map(of.batch, of.gamma, of.beta, channel);
        return [=](int64_t place, const NormOperands<N> &fetched) {
            Vector<N> own = of.x.decode(fetched.x), dz = of.dz(fetched, map);
            if (kept_dz) kept_dz.store(place * of.batch.channels + channel, dz);
            return Pair<Vector<N>>{dz, vector_of<N>([&](int i) { return dz[i] * (own[i] - map.means[i]); })};
        };
    }
    __device__ void finish(int64_t channel, Pair<double> totals) const {
        double along = totals.second * of.batch.scale(channel);
        of.sums[channel] = totals.first;
        of.sums[of.batch.channels + channel] = along;
        dgamma.put(channel, (real)along);
        dbeta.put(channel, (real)totals.first);
    }
};

/* It reads neither y nor a second dy. */
template <int N> struct NormInputGradient {
    NormGradient of;
    Tensor result;

    __device__ Pair<Fetched<N>> fetch(int64_t place, int64_t channel) const {
        int64_t at = place * of.batch.channels + channel;
        return {of.dy.fetch<N>(at), of.x.fetch<N>(at)};
    }
    __device__ auto filler(int64_t channel) const {
        const BatchMoments &batch = of.batch;
        Standardisation<N> map(batch, of.gamma, of.beta, channel);
        Vector<N> levels = vector_of<N>([&](int i) { return of.sums[channel + i] * batch.per_place; });
        Vector<N> slopes = vector_of<N>([&](int i) {
            return (real)(of.sums[batch.channels + channel + i] * batch.per_place) * batch.scale(channel + i);
        });
        return [=](const Pair<Fetched<N>> &fetched) {
            Vector<N> own = of.x.decode(fetched.second), dz = of.dz<N>({fetched.first, fetched.second}, map);
            return vector_of<N>([&](int i) {
                return BATCH_NORM_INPUT_GRAD(dz[i], own[i], map.means[i], map.gains[i], levels[i], slopes[i]);
            });
        };
    }
};

template <int N> void batch_norm_sums_by(const Task &task) {
    NormGradient of(task, task.output<double>(0));
    NormGradientSum<N> sum = {of, Accumulator(task, 1), Accumulator(task, 2)};
    sum_vectors<N>(task, of.batch.places, of.batch.channels, sum);
}

void batch_norm_sums(const Task &task) {
    BY_VECTORS(width_of(task.op.inputs[0]), batch_norm_sums_by, task);
}

template <int N> void batch_norm_grad_by(const Task &task) {
    NormGradient of(task, task.input<double>(3));
    of.gamma = task.input(4);
    fill_vectors<N>(task, of.batch.places, of.batch.channels, NormInputGradient<N>{of, task.any_output(0)});
}

void batch_norm_grad(const Task &task) {
    BY_VECTORS(width_of(task.op.inputs[0]), batch_norm_grad_by, task);
}

/* Where dz comes from several tensors the first pass keeps it, in dx if no residual branch wants it, so that the second
 * reads only that. */
template <int N> void fused_batch_norm_grad_by(const Task &task) {
    NormGradient of(task, take<double>(task, 2 * width_of(task.op.inputs[0])));
    const Value *known = task.op.inputs[4];
    of.gamma = task.input(3);
    of.second_dy = task.any_input(5);
    of.activation = task.op.attributes.activation;
    if (known && known->per_row) of.y = task.any_input(4);
    if (known && !known->per_row) of.beta = task.input(4);
    NormGradientSum<N> sum = {of, Accumulator(task, 1), Accumulator(task, 2), task.any_output(3)};
    NormInputGradient<N> map = {of, task.any_output(0)};
    if (!sum.kept_dz && (of.y || of.second_dy)) sum.kept_dz = map.result;
    if (sum.kept_dz) {
        map.of = NormGradient(task, of.sums);
        map.of.dy = sum.kept_dz;
        map.of.gamma = of.gamma;
    }
    sum_then_fill<N>(task, of.batch.places, of.batch.channels, sum, map);
}

void fused_batch_norm_grad(const Task &task) {
    BY_VECTORS(width_of(task.op.inputs[0]), fused_batch_norm_grad_by, task);
}

} // namespace
