/* The small ops that go with attention. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"

extern "C" {
#include "engine/graph/transformer_ops.h"
}

namespace {

void repeat(const Task &task) {
    const real *x = task.input(0);
    Divisor period = task.count(task.op.inputs[0]), size = value_run_length(task.op.outputs[0], 0);
    fill(task, task.output(0), task.count(task.op.outputs[0]), [=] __device__(int64_t i) {
        int64_t inside = size.peel(i);
        return x[period.peel(inside)];
    });
}

/* A warp for each element of x, whose threads share the places at which it stands. */
void repeat_grad(const Task &task) {
    Tensor dy = task.any_input(0);
    Accumulator dx(task, 0);
    int64_t period = task.count(task.op.outputs[0]), size = value_run_length(task.op.inputs[0], 0);
    Divisor repeats = size_divide_up(size, period);
    int64_t places = task.tensors(task.op.inputs[0]) * repeats.size;
    for_each_row(task, period, [=] __device__(int64_t element, int thread) {
        real sum = 0;
        for (int64_t place = thread; place < places; place += WARP) {
            int64_t tensor = place, at = repeats.peel(tensor) * period + element;
            if (at < size) sum += dy[tensor * size + at];
        }
        sum = warp_sum(sum);
        if (thread == 0) dx.put(element, sum);
    });
}

/* For a whole warp. */
__device__ real warp_dot(const real *a, const real *b, int64_t count, int thread) {
    real sum = 0;
    for (int64_t i = thread; i < count; i += WARP)
        sum += a[i] * b[i];
    return warp_sum(sum);
}

__device__ real floored_length(const real *x, int64_t width, int thread) {
    return real_clamp(real_sqrt(warp_dot(x, x, width, thread)), REAL(UNIT_NORM_FLOOR), INFINITY);
}

void unit_norm(const Task &task) {
    const real *x = task.input(0);
    real *y = task.output(0);
    int64_t width = width_of(task.op.inputs[0]);
    for_each_row(task, task.height(task.op.inputs[0]), [=] __device__(int64_t row, int thread) {
        real length = floored_length(x + row * width, width, thread);
        for (int64_t at = row * width + thread; at < (row + 1) * width; at += WARP)
            y[at] = x[at] / length;
    });
}

void unit_norm_grad(const Task &task) {
    const real *dy = task.input(0), *x = task.input(1);
    real *dx = task.output(0);
    int64_t width = width_of(task.op.inputs[0]);
    for_each_row(task, task.height(task.op.inputs[0]), [=] __device__(int64_t row, int thread) {
        real length = floored_length(x + row * width, width, thread);
        real along = warp_dot(x + row * width, dy + row * width, width, thread) / length / length;
        for (int64_t at = row * width + thread; at < (row + 1) * width; at += WARP)
            dx[at] = (dy[at] - along * x[at]) / length;
    });
}

} // namespace
