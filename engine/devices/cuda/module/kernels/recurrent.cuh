/* Recurrent cells over whole sequences. The inputs come already projected, so a step is one product and the gates.
 *
 * Rows never meet, so for a narrow layer one launch does it all, each block taking a few rows through every step. A
 * wide layer has enough work in each step for cuBLAS and a launch of its own. */
#pragma once

#include "engine/devices/cuda/module/kernels/product.cuh"
#include "engine/graph/cell_formulas.h"

namespace {

/* A block's rows of one element are 16 bytes, which it reads from shared memory at once. */
enum { BLOCK_ROWS = 16 / sizeof(real), SEQUENCE_THREADS = 512, MOST_NARROW_WIDTH = 1024 };

/* What is `saved` is an LSTM's cell state, or the part of a GRU's candidate that comes from h. */
__device__ real saved_before(const Sequences *all, const real *saved, int64_t row, int64_t step, int64_t unit) {
    return step > 0 ? saved[step_place(all, row, step - 1) * all->units + unit] : 0;
}

/* Both directions have this form. Turn t first multiplies what turn t − 1 left at `operand` by a matrix, [depth,
 * product_width]. Then each unit of each row is advanced, given its row of that product, which is NULL in turn 0. */
struct Forward : Sequences {
    int64_t depth = units, product_width = width;
    const real *projected, *bias;
    real *y, *gates, *before, *saved;

    explicit Forward(const Task &task)
        : Sequences(sequences_of(&task.op, task.tensors(task.op.inputs[0]), task.input(3))), projected(task.input(0)),
          bias(task.input(2)), y(task.output(0)), gates(task.output(1)), before(task.output(2)), saved(task.output(3)) {
    }

    __host__ __device__ const real *operand(int64_t row, int64_t turn) const {
        return before + step_place(this, row, turn) * units;
    }

    __device__ real run_cell(int64_t row, int64_t step, int64_t unit, const real *product, real h) const {
        int64_t place = step_place(this, row, step);
        const real *x = projected + place * width + unit;
        real *own = gates + place * width + unit;
        auto from_h = [&](int gate) {
            return (product ? product[gate * units + unit] : 0) + (bias ? bias[gate * units + unit] : 0);
        };
        auto sum = [&](int gate) { return x[gate * units] + from_h(gate); };
        if (how.cell == CELL_SIMPLE) return own[0] = real_tanh(sum(0));
        real &kept = saved[place * units + unit];
        if (how.cell == CELL_LSTM) {
            real cell_before = saved_before(this, saved, row, step, unit);
            LstmGates active = lstm_activate({sum(0), sum(1), sum(2), sum(3)}, own, units);
            return lstm_hidden(active, kept = lstm_cell(active, cell_before));
        }
        real update = real_sigmoid(sum(0)), reset = real_sigmoid(sum(1)), recurrent = from_h(2);
        h = gru_forward(update, reset, x[2 * units], recurrent, h, own + 2 * units);
        own[0] = update;
        own[units] = reset;
        kept = recurrent;
        return h;
    }

    __device__ void advance(int64_t row, int64_t step, int64_t unit, const real *product) const {
        int64_t at = step_place(this, row, step) * units + unit, offset = step_output_offset(this, row, step);
        if (step == 0) before[at] = 0;
        real h = before[at];
        if (!step_is_masked(this, row, step))
            h = run_cell(row, step, unit, product, h);
        else if (saved)
            saved[at] = saved_before(this, saved, row, step, unit);
        if (step + 1 < steps) before[step_place(this, row, step + 1) * units + unit] = h;
        if (offset >= 0) y[offset + unit] = step_is_zeroed(this, row, step) ? 0 : h;
    }
};

/* The gates' gradient may take their place. */
struct Backward : Sequences {
    int64_t depth = width, product_width = units;
    const real *gates, *dy, *before, *saved;
    real *dgates, *dproduct; /* the same, but for a GRU */
    real *carried;           /* for each unit, what bypasses the product: the gradients of h and of the cell state */

    explicit Backward(const Task &task)
        : Sequences(sequences_of(&task.op, task.tensors(task.op.inputs[0]), task.input(5))), gates(task.input(0)),
          dy(task.input(2)), before(task.input(3)), saved(task.input(4)), dgates(task.output(0)),
          dproduct(task.output(task.op.outputs[1] ? 1 : 0)), carried(take(task, 2 * rows * units)) {
    }

    __host__ __device__ const real *operand(int64_t row, int64_t turn) const {
        return dproduct + step_place(this, row, steps - turn) * width;
    }

    __device__ void advance(int64_t row, int64_t turn, int64_t unit, const real *product) const {
        int64_t step = steps - 1 - turn, offset = step_output_offset(this, row, step),
                place = step_place(this, row, step);
        int64_t gate = place * width + unit, at = place * units + unit;
        real *own = carried + 2 * (row * units + unit);
        real dh = product ? own[0] + product[unit] : 0, dcell = product ? own[1] : 0, bypass = 0;
        if (offset >= 0 && !step_is_zeroed(this, row, step)) dh += dy[offset + unit];
        if (step_is_masked(this, row, step)) {
            for (; gate < (place + 1) * width; gate += units)
                dproduct[gate] = dgates[gate] = 0;
            bypass = dh;
        } else if (how.cell == CELL_LSTM) {
            real cell_before = saved_before(this, saved, row, step, unit);
            dcell = lstm_backward(gates + gate, units, cell_before, saved[at], dh, dcell, dgates + gate);
        } else if (how.cell == CELL_GRU) {
            bypass = gru_backward(gates + gate, units, saved[at], before[at], dh, dgates + gate, dproduct + gate);
        } else {
            dgates[gate] = simple_backward(gates[gate], dh);
        }
        own[0] = bypass;
        own[1] = dcell;
    }
};

struct alignas(16) BlockColumn {
    real rows[BLOCK_ROWS];
};

/* products[row][column] = Σ operands[k].rows[row]·matrix[k][column]. With fewer columns than threads, several threads
 * share a column's depth, and their parts are then added in order. */
__device__ void multiply_in_block(const BlockColumn *operands, const real *__restrict__ matrix, int depth, int width,
                                  real (*products)[MOST_NARROW_WIDTH]) {
    int parts = width < SEQUENCE_THREADS ? (int)lesser(SEQUENCE_THREADS / width, (depth + WARP - 1) / WARP) : 1;
    for (int item = threadIdx.x; item < parts * width; item += SEQUENCE_THREADS) {
        int part = item / width, column = item - part * width, end = depth * (part + 1) / parts;
        BlockColumn sums = {};
#pragma unroll 16
        for (int k = depth * part / parts; k < end; k++) {
            real weight = matrix[k * width + column];
            BlockColumn operand = operands[k];
            for (int row = 0; row < BLOCK_ROWS; row++)
                sums.rows[row] += operand.rows[row] * weight;
        }
        for (int row = 0; row < BLOCK_ROWS; row++)
            products[row][item] = sums.rows[row];
    }
    __syncthreads();
    for (int item = threadIdx.x; parts > 1 && item < BLOCK_ROWS * width; item += SEQUENCE_THREADS)
        for (int part = 1; part < parts; part++)
            products[item / width][item % width] += products[item / width][part * width + item % width];
    __syncthreads();
}

template <class Direction>
__global__ void __launch_bounds__(SEQUENCE_THREADS) sequence_kernel(Direction all, const real *__restrict__ matrix) {
    __shared__ BlockColumn operands[MOST_NARROW_WIDTH];
    __shared__ real products[BLOCK_ROWS][MOST_NARROW_WIDTH];
    int64_t first = (int64_t)blockIdx.x * BLOCK_ROWS;
    int rows = (int)lesser(BLOCK_ROWS, all.rows - first), depth = (int)all.depth, units = (int)all.units;
    for (int64_t turn = 0; turn < all.steps; turn++) {
        if (turn > 0) {
            __syncthreads();
            for (int item = threadIdx.x; item < BLOCK_ROWS * depth; item += SEQUENCE_THREADS) {
                int row = item / depth, k = item % depth;
                operands[k].rows[row] = row < rows ? all.operand(first + row, turn)[k] : 0;
            }
            __syncthreads();
            multiply_in_block(operands, matrix, depth, (int)all.product_width, products);
        }
        for (int item = threadIdx.x; item < rows * units; item += SEQUENCE_THREADS)
            all.advance(first + item / units, turn, item % units, turn > 0 ? products[item / units] : nullptr);
    }
}

template <class Direction> void run_narrow(const Task &task, Direction all, const real *matrix) {
    launch(task, sequence_kernel<Direction>, (unsigned)size_divide_up(all.rows, BLOCK_ROWS), SEQUENCE_THREADS, all,
           matrix);
}

template <class Direction> void run_wide(const Task &task, Direction all, Matrix matrix) {
    int64_t width = all.product_width;
    real *products = take(task, all.rows * width);
    Divisor units = all.units;
    for (int64_t turn = 0; turn < all.steps; turn++) {
        if (turn > 0)
            multiply_matrices(task, {products, all.rows, width, width}, {all.operand(0, turn), all.steps * all.depth},
                              matrix, all.depth);
        for_each(task, all.rows * all.units, [=] __device__(int64_t row) {
            int64_t unit = units.peel(row);
            all.advance(row, turn, unit, turn > 0 ? products + row * width : nullptr);
        });
    }
}

void recurrent(const Task &task) {
    Forward all(task);
    if (all.width > MOST_NARROW_WIDTH) return run_wide(task, all, {task.input(1), all.width});
    run_narrow(task, all, task.input(1));
}

void recurrent_grad(const Task &task) {
    Backward all(task);
    const real *kernel = task.input(1);
    if (all.width > MOST_NARROW_WIDTH) return run_wide(task, all, transposed(kernel, all.width));
    int64_t units = all.units, width = all.width;
    real *turned = take(task, units * width);
    auto read = [=] __device__(int64_t, int64_t unit, int64_t gate) { return kernel[unit * width + gate]; };
    auto write = [=] __device__(int64_t, int64_t unit, int64_t gate, real value) {
        turned[gate * units + unit] = value;
    };
    transpose(task, 1, units, width, read, write);
    run_narrow(task, all, turned);
}

} // namespace
