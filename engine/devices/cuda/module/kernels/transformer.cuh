/* Attention, and the small ops that go with it.
 *
 * The queries of one head are taken a block at a time, in all the rows at once. Only that block's scores are ever
 * held, so the memory is linear in the length, and the gradient works them out again. */
#pragma once

#include "engine/devices/cuda/module/kernels/product.cuh"

extern "C" {
#include "engine/graph/transformer_ops.h"
}

namespace {

enum { BLOCK_QUERIES = 512 };

/* A matrix in each of an op's tensors, `step` elements apart. */
struct Stack {
    const real *elements;
    int64_t stride, step;
    cublasOperation_t form = CUBLAS_OP_N;

    Stack turned() const {
        return {elements, stride, step, CUBLAS_OP_T};
    }
};

/* One block of one head's queries. */
struct Block {
    const Task &task;
    int64_t tensors, queries, keys, width, size; /* the last is a head's share of the width */
    int64_t column = 0, first = 0, count = 0;

    explicit Block(const Task &work)
        : task(work), tensors(work.tensors(work.op.inputs[0])), queries(work.op.inputs[0]->shape.sizes[0]),
          keys(work.op.inputs[1]->shape.sizes[0]), width(width_of(work.op.inputs[0])),
          size(width / work.op.attributes.attention.heads) {
    }
    /* Goes to the first block, and then to each of the others. */
    bool next() {
        first += count;
        if (first == queries) first = 0, column += size;
        count = size_min(BLOCK_QUERIES, queries - first);
        return column < width;
    }
    real scale() const {
        return (real)(1 / sqrt((double)size));
    }
    real *take_scores() const {
        return take(task, size_multiply(tensors, size_min(BLOCK_QUERIES, queries) * keys));
    }
    Stack by_query(const real *operand) const {
        return {operand + first * width + column, width, queries * width};
    }
    Stack by_key(const real *operand) const {
        return {operand + column, width, keys * width};
    }
    Stack by_pair(const real *scores) const {
        return {scores, keys, count * keys};
    }

    /* c = a·b in each tensor, where c is [height, columns]. cuBLAS gets it as cᵀ = bᵀ·aᵀ. */
    void multiply(Stack c, Stack a, Stack b, int64_t height, int64_t columns, int64_t depth, bool adds = false) const {
        cublasHandle_t blas = blas_of(task);
        const real one = 1, kept = adds;
        for (int64_t length : {tensors, keys, width})
            if (!check_side(task, length)) return;
        check(task,
              CUBLAS(gemmStridedBatched)(blas, b.form, a.form, (int)columns, (int)height, (int)depth, &one, b.elements,
                                         (int)b.stride, b.step, a.elements, (int)a.stride, a.step, &kept,
                                         const_cast<real *>(c.elements), (int)c.stride, c.step, (int)tensors),
              "multiplying matrices");
    }
};

/* Leaves in the scores how much each query of the block attends to each key. */
void weigh_keys(const Block &block, real *scores) {
    const Task &task = block.task;
    block.multiply(block.by_pair(scores), block.by_query(task.input(0)), block.by_key(task.input(1)).turned(),
                   block.count, block.keys, block.size);
    const real *mask = task.input(3);
    bool is_causal = task.op.attributes.attention.is_causal;
    int64_t keys = block.keys, first = block.first;
    Divisor count = block.count;
    real scale = block.scale();
    for_each_row(task, block.tensors * block.count, [=] __device__(int64_t row, int thread) {
        int64_t tensor = row, query = first + count.peel(tensor);
        real *own = scores + row * keys, top = -INFINITY, sum = 0;
        auto is_seen = [=](int64_t key) {
            return (!is_causal || key <= query) && (!mask || mask[tensor * keys + key] != 0);
        };
        for (int64_t key = thread; key < keys; key += WARP)
            if (is_seen(key) && own[key] > top) top = own[key];
        top = warp_max(top);
        for (int64_t key = thread; key < keys; key += WARP)
            sum += own[key] = is_seen(key) ? real_exp(scale * (own[key] - top)) : 0;
        sum = warp_sum(sum);
        for (int64_t key = thread; sum != 0 && key < keys; key += WARP)
            own[key] /= sum;
    });
}

void attention(const Task &task) {
    Block block(task);
    real *scores = block.take_scores();
    while (block.next()) {
        weigh_keys(block, scores);
        block.multiply(block.by_query(task.output(0)), block.by_pair(scores), block.by_key(task.input(2)), block.count,
                       block.size, block.keys);
    }
}

/* From the gradient of the softmax's results to that of the products before it, in place. */
void unweigh_keys(const Block &block, const real *weights, real *slopes) {
    int64_t keys = block.keys;
    real scale = block.scale();
    for_each_row(block.task, block.tensors * block.count, [=] __device__(int64_t row, int thread) {
        real mean = 0;
        for (int64_t at = row * keys + thread; at < (row + 1) * keys; at += WARP)
            mean += weights[at] * slopes[at];
        mean = warp_sum(mean);
        for (int64_t at = row * keys + thread; at < (row + 1) * keys; at += WARP)
            slopes[at] = scale * weights[at] * (slopes[at] - mean);
    });
}

void attention_grad(const Task &task) {
    Block block(task);
    real *scores = block.take_scores(), *slopes = block.take_scores();
    while (block.next()) {
        Stack q = block.by_query(task.input(0)), k = block.by_key(task.input(1)), v = block.by_key(task.input(2));
        Stack dy = block.by_query(task.input(4)), weights = block.by_pair(scores), dscores = block.by_pair(slopes);
        bool adds = block.first > 0;
        weigh_keys(block, scores);
        block.multiply(block.by_key(task.output(2)), weights.turned(), dy, block.keys, block.size, block.count, adds);
        block.multiply(dscores, dy, v.turned(), block.count, block.keys, block.size);
        unweigh_keys(block, scores, slopes);
        block.multiply(block.by_query(task.output(0)), dscores, k, block.count, block.size, block.keys);
        block.multiply(block.by_key(task.output(1)), dscores.turned(), q, block.keys, block.size, block.count, adds);
    }
}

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
    const real *dy = task.input(0);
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
