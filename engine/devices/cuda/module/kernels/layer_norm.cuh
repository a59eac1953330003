/* Layer normalisation, with a warp for each row. */
#pragma once

#include "engine/devices/cuda/module/kernels/sums.cuh"

namespace {

/* x̂ = (x − mean)·scale */
struct Standard {
    real mean, scale;
};

/* For a whole warp. */
__device__ Standard measure_row(Tensor x, int64_t width, real epsilon, int thread) {
    real sum = 0, squares = 0;
    for (int64_t i = thread; i < width; i += WARP)
        sum += x[i];
    real mean = warp_sum(sum) / (real)width;
    for (int64_t i = thread; i < width; i += WARP)
        squares += (x[i] - mean) * (x[i] - mean);
    return {mean, 1 / real_sqrt(warp_sum(squares) / (real)width + epsilon)};
}

void layer_norm(const Task &task) {
    Tensor x = task.any_input(0), y = task.any_output(0);
    const real *gamma = task.input(1), *beta = task.input(2);
    real epsilon = (real)task.op.attributes.epsilon;
    int64_t width = width_of(task.op.inputs[0]);
    for_each_row(task, task.height(task.op.inputs[0]), [=] __device__(int64_t row, int thread) {
        Standard standard = measure_row(x + row * width, width, epsilon, thread);
        for (int64_t i = thread; i < width; i += WARP)
            y.set(row * width + i, (x[row * width + i] - standard.mean) * standard.scale * gamma[i] + beta[i]);
    });
}

/* dx may take dy's place, so it comes last. */
void layer_norm_grad(const Task &task) {
    Tensor dy = task.any_input(0), x = task.any_input(1), dx = task.any_output(0);
    const real *gamma = task.input(2);
    real epsilon = (real)task.op.attributes.epsilon;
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
            dx.set(at, standard.scale * (gamma[i] * dy[at] - level - slope * (x[at] - standard.mean)));
    });
}

} // namespace
