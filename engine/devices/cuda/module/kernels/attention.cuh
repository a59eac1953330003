/* Attention, as batches of products on the tensor cores.
 *
 * The operands are first copied head by head, in the products' type and padded to their liking, so that one product
 * serves all the heads of all the rows. The queries are taken a block at a time. Only that block's scores are ever
 * held, so the memory is linear in the length, and the gradient works them out again. Scores and results stay `real`.
 */
#pragma once

#include "engine/devices/cuda/module/kernels/product.cuh"

namespace {

enum { BLOCK_QUERIES = 512, AMPLE_SCORES = 1 << 26, FRAGMENT_BYTES = 16, MOST_HEAD_OPERANDS = 4 };

/* A matrix for each head of each tensor: `length` rows of `width`, of which the last may be padding. */
struct Stack {
    Tensor elements;
    int64_t length, width;

    Stack from_row(int64_t row) const {
        return {elements + row * width, length, width};
    }
    Factor factor(bool is_transposed = false) const {
        return {elements.elements, width, is_transposed, length * width};
    }
};

/* An operand of the op, [tensors, length, heads·size], and its stack. */
struct HeadOperand {
    Tensor whole, stacked;
    int64_t length;
    Divisor padded_length;
    int64_t end; /* of its elements in the stacks, counted on from the operands before it */
};

/* Several operands, which one launch copies. */
struct HeadCopy {
    HeadOperand operands[MOST_HEAD_OPERANDS];
    int count;
    Divisor heads, padded_size;
    int64_t size;
    bool stacks; /* else it takes the stacks apart */

    __device__ void operator()(int64_t at) const {
        HeadOperand own = operands[0];
        int64_t first = 0;
#pragma unroll
        for (int i = 1; i < MOST_HEAD_OPERANDS; i++) {
            if (at < own.end) break;
            first = own.end;
            own = operands[i];
        }
        int64_t tensor = at -= first, element = padded_size.peel(tensor), row = own.padded_length.peel(tensor);
        int64_t head = heads.peel(tensor), place = ((tensor * own.length + row) * heads.size + head) * size + element;
        bool is_padding = element >= size || row >= own.length;
        if (stacks) own.stacked.set(at, is_padding ? 0 : own.whole[place]);
        if (!stacks && !is_padding) own.whole.set(place, own.stacked[at]);
    }
};

struct Heads {
    const Task &task;
    ElementType type; /* of the factors */
    int64_t count, matrices, size, queries, keys, padded_size, padded_keys, block_queries;

    explicit Heads(const Task &work)
        : task(work), type(factor_type(work)), count(work.op.attributes.attention.heads),
          matrices(work.tensors(work.op.inputs[0]) * count), size(width_of(work.op.inputs[0]) / count),
          queries(work.op.inputs[0]->shape.sizes[0]), keys(work.op.inputs[1]->shape.sizes[0]) {
        int64_t multiple = FRAGMENT_BYTES / element_bytes(type);
        padded_size = size_round_up(size, multiple);
        padded_keys = size_round_up(keys, multiple);
        block_queries =
            size_max(1, size_min(size_min(queries, BLOCK_QUERIES), AMPLE_SCORES / (matrices * padded_keys)));
    }

    Stack take_stack(ElementType of, int64_t length, int64_t width) const {
        return {take_tensor(task, of, size_multiply(matrices, length * width)), length, width};
    }
    HeadCopy begin_copy(bool stacks) const {
        return {{}, 0, count, padded_size, size, stacks};
    }
    /* What is to be stacked is a factor, and what is to be taken apart a result. */
    Stack add_to(HeadCopy &copy, Tensor whole, bool is_by_key) const {
        Stack stack = take_stack(copy.stacks ? type : REAL_TYPE, is_by_key ? padded_keys : queries, padded_size);
        int64_t first = copy.count ? copy.operands[copy.count - 1].end : 0;
        copy.operands[copy.count++] = {whole, stack.elements, is_by_key ? keys : queries, stack.length,
                                       first + matrices * stack.length * padded_size};
        return stack;
    }
    void run(const HeadCopy &copy) const {
        for_each(task, copy.operands[copy.count - 1].end, copy);
    }

    /* So many rows of c = a·b, in each matrix. */
    void multiply(Stack c, int64_t height, Factor a, Factor b, int64_t depth, bool adds = false) const {
        Factor result = c.factor();
        multiplier_run(task.context, {type, REAL_TYPE, height, c.width, depth, a, b, result, adds, 1, matrices});
    }
};

/* A block of queries. Its weights say how much each query attends to each key. */
struct Block {
    Stack scores, weights;
    int64_t first = 0, keys;
    Divisor count = 1, heads;
    const real *mask;
    bool is_causal;
    real scale;

    explicit Block(const Heads &all)
        : scores(all.take_stack(REAL_TYPE, all.block_queries, all.padded_keys)), weights(narrowed(all, scores)),
          keys(all.keys), heads(all.count), mask(all.task.input(3)),
          is_causal(all.task.op.attributes.attention.is_causal), scale((real)(1 / sqrt((double)all.size))) {
    }
    /* Where a stack goes to be a factor, which may be its own place. */
    static Stack narrowed(const Heads &all, Stack stack) {
        return all.type == REAL_TYPE ? stack : all.take_stack(all.type, stack.length, stack.width);
    }

    /* For a whole warp. It leaves the row's weights in its scores, and returns where those start. */
    __device__ int64_t weigh_keys(int64_t row, int thread) const {
        int64_t matrix = row, query = count.peel(matrix), tensor = heads.quotient(matrix);
        int64_t start = (matrix * scores.length + query) * scores.width;
        real *own = (real *)scores.elements.elements + start, top = -INFINITY, sum = 0;
        auto is_seen = [&](int64_t key) {
            return key < keys && (!is_causal || key <= first + query) && (!mask || mask[tensor * keys + key] != 0);
        };
        for (int64_t key = thread; key < keys; key += WARP)
            if (is_seen(key) && own[key] > top) top = own[key];
        top = warp_max(top);
        for (int64_t key = thread; key < scores.width; key += WARP)
            sum += own[key] = is_seen(key) ? real_exp(scale * (own[key] - top)) : 0;
        sum = warp_sum(sum);
        for (int64_t key = thread; key < scores.width; key += WARP) {
            if (sum != 0) own[key] /= sum;
            if (weights.elements.is_narrow) weights.elements.set(start + key, own[key]);
        }
        return start;
    }
};

void attention(const Task &task) {
    Heads all(task);
    HeadCopy factors = all.begin_copy(true), results = all.begin_copy(false);
    Stack q = all.add_to(factors, task.any_input(0), false), k = all.add_to(factors, task.any_input(1), true);
    Stack v = all.add_to(factors, task.any_input(2), true), y = all.add_to(results, task.any_output(0), false);
    Block block(all);
    all.run(factors);
    for (; block.first < all.queries && !has_failed(task); block.first += all.block_queries) {
        int64_t count = size_min(all.block_queries, all.queries - block.first);
        block.count = count;
        all.multiply(block.scores, count, q.from_row(block.first).factor(), k.factor(true), all.padded_size);
        for_each_row(task, all.matrices * count,
                     [=] __device__(int64_t row, int thread) { block.weigh_keys(row, thread); });
        all.multiply(y.from_row(block.first), count, block.weights.factor(), v.factor(), all.padded_keys);
    }
    all.run(results);
}

/* Also goes from the gradient by the weights to that by the scores. */
void weigh_keys_and_back(const Heads &all, Block block, Tensor dweights, Tensor dscores) {
    for_each_row(all.task, all.matrices * block.count.size, [=] __device__(int64_t row, int thread) {
        int64_t start = block.weigh_keys(row, thread), end = start + block.scores.width;
        Tensor weights = block.scores.elements;
        real mean = 0;
        for (int64_t at = start + thread; at < end; at += WARP)
            mean += weights[at] * dweights[at];
        mean = warp_sum(mean);
        for (int64_t at = start + thread; at < end; at += WARP)
            dscores.set(at, block.scale * weights[at] * (dweights[at] - mean));
    });
}

void attention_grad(const Task &task) {
    Heads all(task);
    HeadCopy factors = all.begin_copy(true), results = all.begin_copy(false);
    Stack q = all.add_to(factors, task.any_input(0), false), dq = all.add_to(results, task.any_output(0), false);
    Stack k = all.add_to(factors, task.any_input(1), true), dk = all.add_to(results, task.any_output(1), true);
    Stack v = all.add_to(factors, task.any_input(2), true), dv = all.add_to(results, task.any_output(2), true);
    Stack dy = all.add_to(factors, task.any_input(4), false);
    Block block(all);
    Stack dweights = all.take_stack(REAL_TYPE, all.block_queries, all.padded_keys);
    Stack dscores = Block::narrowed(all, dweights);
    all.run(factors);
    for (; block.first < all.queries && !has_failed(task); block.first += all.block_queries) {
        int64_t count = size_min(all.block_queries, all.queries - block.first);
        block.count = count;
        Factor own_q = q.from_row(block.first).factor(), own_dy = dy.from_row(block.first).factor();
        all.multiply(block.scores, count, own_q, k.factor(true), all.padded_size);
        all.multiply(dweights, count, own_dy, v.factor(true), all.padded_size);
        weigh_keys_and_back(all, block, dweights.elements, dscores.elements);
        all.multiply(dq.from_row(block.first), count, dscores.factor(), k.factor(), all.padded_keys);
        all.multiply(dk, all.padded_keys, dscores.factor(true), own_q, count, block.first > 0);
        all.multiply(dv, all.padded_keys, block.weights.factor(true), own_dy, count, block.first > 0);
    }
    all.run(results);
}

} // namespace
