/* Activations, arithmetic and dropout. Each may work in place. */
#pragma once

#include "engine/devices/cuda/module/kernels/sums.cuh"

namespace {

/* softmax(x)[i] = exp(x[i] − top) / sum */
struct Softmax {
    real top, sum;

    /* For a whole warp. */
    __device__ Softmax(const real *x, int64_t width, int thread) : top(x[0]), sum(0) {
        for (int64_t i = thread; i < width; i += WARP)
            top = x[i] > top ? x[i] : top;
        top = warp_max(top);
        for (int64_t i = thread; i < width; i += WARP)
            sum += real_exp(x[i] - top);
        sum = warp_sum(sum);
        __syncwarp();
    }
    __device__ real of(real x) const {
        return real_exp(x - top) / sum;
    }
};

void softmax_rows(const Task &task, const real *x) {
    real *y = task.output(0);
    int64_t width = width_of(task.op.outputs[0]);
    for_each_row(task, task.height(task.op.outputs[0]), [=] __device__(int64_t row, int thread) {
        Softmax softmax(x + row * width, width, thread);
        for (int64_t at = row * width + thread; at < (row + 1) * width; at += WARP)
            y[at] = softmax.of(x[at]);
    });
}

/* Ends a kernel that fuses the activation. */
void finish_activation(const Task &task) {
    if (task.op.attributes.activation == ACTIVATION_SOFTMAX) softmax_rows(task, task.output(0));
}

/* For a first output that a library has written. The bias may be NULL. */
void add_bias_and_activate(const Task &task, const real *bias, Activation activation) {
    real *y = task.output(0);
    if (!bias && (activation == ACTIVATION_LINEAR || activation == ACTIVATION_SOFTMAX)) return;
    fill_columns(task, y, task.height(task.op.outputs[0]), width_of(task.op.outputs[0]),
                 [=] __device__(int64_t column) {
                     real shift = bias ? bias[column] : 0;
                     return [=](int64_t at) { return activate(activation, y[at] + shift); };
                 });
}

void activation(const Task &task) {
    const real *x = task.input(0);
    Activation kind = task.op.attributes.activation;
    if (kind == ACTIVATION_SOFTMAX) return softmax_rows(task, x);
    fill(task, task.output(0), task.count(task.op.inputs[0]),
         [=] __device__(int64_t i) { return activate(kind, x[i]); });
}

void softmax_grad(const Task &task) {
    const real *dy = task.input(0), *y = task.input(1);
    real *dx = task.output(0);
    int64_t width = width_of(task.op.inputs[0]);
    for_each_row(task, task.height(task.op.inputs[0]), [=] __device__(int64_t row, int thread) {
        real mean = 0;
        for (int64_t at = row * width + thread; at < (row + 1) * width; at += WARP)
            mean += y[at] * dy[at];
        mean = warp_sum(mean);
        for (int64_t at = row * width + thread; at < (row + 1) * width; at += WARP)
            dx[at] = y[at] * (dy[at] - mean);
    });
}

void activation_grad(const Task &task) {
    const real *dy = task.input(0), *known = task.input(1);
    real *dx = task.output(0);
    int64_t count = task.count(task.op.inputs[0]);
    Activation kind = task.op.attributes.activation;
    if (kind == ACTIVATION_SOFTMAX) return softmax_grad(task);
    if (kind == ACTIVATION_RELU)
        return fill(task, dx, count,
                    [=] __device__(int64_t i) { return activation_backward(ACTIVATION_RELU, known[i], dy[i]); });
    for_each(task, count, [=] __device__(int64_t i) { dx[i] = activation_backward(kind, known[i], dy[i]); });
}

void accumulate(const Task &task) {
    const real *x = task.input(0);
    Accumulator total(task, 0);
    for_each(task, task.count(task.op.inputs[0]), [=] __device__(int64_t i) { total.put(i, x[i]); });
}

void add(const Task &task) {
    const real *a = task.input(0), *b = task.input(1);
    Activation kind = task.op.attributes.activation;
    fill(task, task.output(0), task.count(task.op.inputs[0]),
         [=] __device__(int64_t i) { return activate(kind, a[i] + b[i]); });
    finish_activation(task);
}

void multiply(const Task &task) {
    const real *a = task.input(0), *b = task.input(1);
    fill(task, task.output(0), task.count(task.op.inputs[0]), [=] __device__(int64_t i) { return a[i] * b[i]; });
}

void scale(const Task &task) {
    const real *x = task.input(0);
    real factor = (real)task.op.attributes.factor;
    fill(task, task.output(0), task.count(task.op.inputs[0]), [=] __device__(int64_t i) { return factor * x[i]; });
}

void dropout(const Task &task) {
    const real *x = task.input(0);
    const StreamState *state = task.context.state;
    real gain = (real)(1 / (1 - task.op.attributes.rate));
    uint32_t threshold = (uint32_t)(task.op.attributes.rate * 0x1p32);
    uint64_t stream = task.op.attributes.stream;
    int64_t count = task.count(task.op.inputs[0]);
    Divisor width = count / task.rows;
    fill(task, task.output(0), count, [=] __device__(int64_t i) {
        const Chunk &chunk = state->arguments->chunk;
        int64_t row = i, element = width.peel(row);
        uint64_t key = row_random_key(chunk.random_key, stream, chunk.place + row);
        return dropout_keeps(key, (uint32_t)element, threshold) ? gain * x[i] : 0;
    });
}

} // namespace
