/* Activations, arithmetic and dropout. Each may work in place. */
#include "engine/devices/cpu/kernels/kernels.h"

#include "engine/graph/formulas.h"

enum { NARROW_WIDTH = 24, TURNED_ROWS = 128 };

/* Rows of a few elements would leave vectors mostly empty, so they are turned into columns. */
static void softmax_narrow(const real *x, real *y, int64_t rows, int64_t width, const real *scales, real *log_sums) {
    real turned[NARROW_WIDTH][TURNED_ROWS], tops[TURNED_ROWS], sums[TURNED_ROWS];
    for (int64_t column = 0; column < width; column++)
        for (int64_t row = 0; row < rows; row++)
            turned[column][row] = x[row * width + column];
    copy_reals(tops, turned[0], rows);
    zero_reals(sums, rows);
    for (int64_t column = 1; column < width; column++) {
        VECTORISE
        for (int64_t row = 0; row < rows; row++)
            tops[row] = turned[column][row] > tops[row] ? turned[column][row] : tops[row];
    }
    for (int64_t column = 0; column < width; column++) {
        VECTORISE
        for (int64_t row = 0; row < rows; row++)
            sums[row] += turned[column][row] = real_exp(turned[column][row] - tops[row]);
    }
    VECTORISE
    for (int64_t row = 0; row < rows; row++) {
        tops[row] += real_log(sums[row]);
        sums[row] = (scales ? scales[row] : 1) / sums[row];
    }
    for (int64_t column = 0; column < width; column++)
        for (int64_t row = 0; row < rows; row++)
            y[row * width + column] = turned[column][row] * sums[row];
    if (log_sums) copy_reals(log_sums, tops, rows);
}

/* Returns log Σ exp x. */
static real softmax_wide(const real *x, real *y, int64_t width, real scale) {
    real top = x[0], sum = 0;
#pragma omp simd reduction(max : top)
    for (int64_t i = 0; i < width; i++)
        top = x[i] > top ? x[i] : top;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < width; i++)
        sum += y[i] = real_exp(x[i] - top);
    VECTORISE
    for (int64_t i = 0; i < width; i++)
        y[i] *= scale / sum;
    return top + real_log(sum);
}

void softmax_rows(const real *x, real *y, int64_t rows, int64_t width, const real *scales, real *log_sums) {
    for (int64_t row = 0; width <= NARROW_WIDTH && row < rows; row += TURNED_ROWS)
        softmax_narrow(x + row * width, y + row * width, size_min(TURNED_ROWS, rows - row), width,
                       scales ? scales + row : NULL, log_sums ? log_sums + row : NULL);
    for (int64_t row = 0; width > NARROW_WIDTH && row < rows; row++) {
        real log_sum = softmax_wide(x + row * width, y + row * width, width, scales ? scales[row] : 1);
        if (log_sums) log_sums[row] = log_sum;
    }
}

INLINE void activate_each(Activation activation, const real *x, real *y, int64_t count) {
    VECTORISE
    for (int64_t i = 0; i < count; i++)
        y[i] = activation_value(activation, x[i]);
}

void activate(Activation activation, const real *x, real *y, int64_t rows, int64_t width) {
    switch (activation) {
#define AS_CASE(kind) \
    case kind: activate_each(kind, x, y, rows *width); break;
        EACH_POINTWISE_ACTIVATION(AS_CASE)
#undef AS_CASE
    default: softmax_rows(x, y, rows, width, NULL, NULL); break;
    }
}

KERNEL(activation) {
    const Value *x = call->op->inputs[0];
    activate(call->op->attributes.activation, call->inputs[0], call->outputs[0], height_of(call, x), width_of(x));
}

INLINE void backward_each(Activation activation, const real *dy, const real *known, real *dx, int64_t count) {
    VECTORISE
    for (int64_t i = 0; i < count; i++)
        dx[i] = activation_backward(activation, known[i], dy[i]);
}

static void softmax_backward(const real *dy, const real *y, real *dx, int64_t count, int64_t width) {
    for (int64_t first = 0; first < count; first += width) {
        real mean = 0;
        for (int64_t i = first; i < first + width; i++)
            mean += y[i] * dy[i];
        for (int64_t i = first; i < first + width; i++)
            dx[i] = y[i] * (dy[i] - mean);
    }
}

KERNEL(activation_grad) {
    const real *dy = call->inputs[0], *known = call->inputs[1];
    int64_t count = count_of(call, call->op->inputs[0]);
    switch (call->op->attributes.activation) {
#define AS_CASE(kind) \
    case kind: backward_each(kind, dy, known, call->outputs[0], count); break;
        EACH_POINTWISE_ACTIVATION(AS_CASE)
#undef AS_CASE
    default: softmax_backward(dy, known, call->outputs[0], count, width_of(call->op->inputs[0])); break;
    }
}

KERNEL(accumulate) {
    add_scaled(begin_sum(call, 0), call->inputs[0], 1, count_of(call, call->op->inputs[0]));
}

KERNEL(add) {
    const real *a = call->inputs[0], *b = call->inputs[1];
    real *y = call->outputs[0], least = fuses_relu(call) ? 0 : -INFINITY;
    int64_t count = count_of(call, call->op->inputs[0]);
    VECTORISE
    for (int64_t i = 0; i < count; i++)
        y[i] = a[i] + b[i] < least ? least : a[i] + b[i];
    finish_activation(call);
}

KERNEL(multiply) {
    const real *a = call->inputs[0], *b = call->inputs[1];
    real *y = call->outputs[0];
    int64_t count = count_of(call, call->op->inputs[0]);
    VECTORISE
    for (int64_t i = 0; i < count; i++)
        y[i] = a[i] * b[i];
}

KERNEL(scale) {
    const real *x = call->inputs[0];
    real *y = call->outputs[0], factor = (real)call->op->attributes.factor;
    int64_t count = count_of(call, call->op->inputs[0]);
    VECTORISE
    for (int64_t i = 0; i < count; i++)
        y[i] = factor * x[i];
}

KERNEL(dropout) {
    const OpAttributes *attributes = &call->op->attributes;
    const real *x = call->inputs[0];
    real *y = call->outputs[0], gain = (real)(1 / (1 - attributes->rate));
    uint32_t threshold = (uint32_t)(attributes->rate * 0x1p32), origin = (uint32_t)call->op->inputs[0]->origin;
    int64_t width = value_count(call->op->inputs[0], 1);
    for (int64_t row = 0; row < call->chunk->rows.count; row++, x += width, y += width) {
        uint64_t key = row_random_key(call->chunk->random_key, attributes->stream, call->chunk->place + row);
        VECTORISE
        for (int32_t i = 0; i < (int32_t)width; i++) {
            real kept = gain * x[i];
            y[i] = dropout_keeps(key, origin + (uint32_t)i, threshold) ? kept : 0;
        }
    }
}
