/* Recurrent cells over whole sequences. The inputs come already projected, so a step is one product and the gates.
 *
 * Rows never meet, so for a small layer one launch does it all, each block taking a few rows through every step. A
 * large layer has enough work in each step for a product on the tensor cores, and a launch of its own. */
#pragma once

#include "engine/devices/cuda/module/kernels/product.cuh"
#include "engine/graph/cell_formulas.h"

namespace {

/* A block's rows of one element are 16 bytes, which it reads from shared memory at once. */
enum { BLOCK_ROWS = 16 / sizeof(real), SEQUENCE_THREADS = 512, MOST_GATES = 4 };

/* What is `saved` is an LSTM's cell state, or the part of a GRU's candidate that comes from h. */
__device__ real saved_before(const Sequences *all, const real *saved, int64_t row, int64_t step, int64_t unit) {
    return step > 0 ? saved[step_place(all, row, step - 1) * all->units + unit] : 0;
}

/* One unit's gates, which in an operand lie `units` apart. */
using UnitGates = Vector<MOST_GATES>;

__device__ UnitGates load_gates(const Sequences *all, Tensor gates, int64_t first) {
    return vector_of<MOST_GATES>(
        [&](int gate) { return gate * all->units < all->width ? gates[first + gate * all->units] : 0; });
}

__device__ void store_gates(const Sequences *all, Tensor gates, int64_t first, const UnitGates &own) {
#pragma unroll
    for (int gate = 0; gate < MOST_GATES; gate++)
        if (gate * all->units < all->width) gates.set(first + gate * all->units, own[gate]);
}

/* Both directions have this form. Turn t first multiplies what turn t − 1 left at `operand` by a matrix, [depth,
 * product_width]. Then each unit of each row is advanced, given its row of that product, which is NULL in turn 0. */
struct Forward : Sequences {
    int64_t depth = units, product_width = width;
    Tensor projected, y, gates, before;
    const real *bias;
    real *saved;

    explicit Forward(const Task &task)
        : Sequences(sequences_of(&task.op, task.tensors(task.op.inputs[0]), task.input(3))),
          projected(task.any_input(0)), y(task.any_output(0)), gates(task.any_output(1)), before(task.any_output(2)),
          bias(task.input(2)), saved(task.output(3)) {
    }

    __host__ __device__ Tensor operand(int64_t row, int64_t turn) const {
        return before + step_place(this, row, turn) * units;
    }

    __device__ real run_cell(int64_t row, int64_t step, int64_t unit, const real *product, real h) const {
        int64_t place = step_place(this, row, step), first = place * width + unit;
        UnitGates x = load_gates(this, projected, first), own = {};
        auto from_h = [&](int gate) {
            return (product ? product[gate * units + unit] : 0) + (bias ? bias[gate * units + unit] : 0);
        };
        auto sum = [&](int gate) { return x[gate] + from_h(gate); };
        if (how.cell == CELL_SIMPLE) {
            h = own[0] = real_tanh(sum(0));
        } else if (how.cell == CELL_LSTM) {
            real cell_before = saved_before(this, saved, row, step, unit);
            LstmGates active = lstm_activate({sum(0), sum(1), sum(2), sum(3)}, own.items, 1);
            h = lstm_hidden(active, saved[place * units + unit] = lstm_cell(active, cell_before));
        } else {
            own[0] = real_sigmoid(sum(0));
            own[1] = real_sigmoid(sum(1));
            h = gru_forward(own[0], own[1], x[2], saved[place * units + unit] = from_h(2), h, &own[2]);
        }
        store_gates(this, gates, first, own);
        return h;
    }

    __device__ void advance(int64_t row, int64_t step, int64_t unit, const real *product) const {
        int64_t at = step_place(this, row, step) * units + unit, offset = step_output_offset(this, row, step);
        if (step == 0) before.set(at, 0);
        real h = before[at];
        if (!step_is_masked(this, row, step))
            h = run_cell(row, step, unit, product, h);
        else if (saved)
            saved[at] = saved_before(this, saved, row, step, unit);
        if (step + 1 < steps) before.set(step_place(this, row, step + 1) * units + unit, h);
        if (offset >= 0) y.set(offset + unit, step_is_zeroed(this, row, step) ? 0 : h);
    }
};

/* The gates' gradient may take their place. */
struct Backward : Sequences {
    int64_t depth = width, product_width = units;
    Tensor gates, dy, before;
    Tensor dgates, dproduct; /* the same, but for a GRU */
    const real *saved;
    real *carried; /* for each unit, what bypasses the product: the gradients of h and of the cell state */

    explicit Backward(const Task &task)
        : Sequences(sequences_of(&task.op, task.tensors(task.op.inputs[0]), task.input(5))), gates(task.any_input(0)),
          dy(task.any_input(2)), before(task.any_input(3)), dgates(task.any_output(0)),
          dproduct(task.any_output(task.op.outputs[1] ? 1 : 0)), saved(task.input(4)),
          carried(take(task, 2 * rows * units)) {
    }

    __host__ __device__ Tensor operand(int64_t row, int64_t turn) const {
        return dproduct + step_place(this, row, steps - turn) * width;
    }

    __device__ void advance(int64_t row, int64_t turn, int64_t unit, const real *product) const {
        int64_t step = steps - 1 - turn, offset = step_output_offset(this, row, step),
                place = step_place(this, row, step);
        int64_t first = place * width + unit, at = place * units + unit;
        real *own = carried + 2 * (row * units + unit);
        real dh = product ? own[0] + product[unit] : 0, dcell = product ? own[1] : 0, bypass = 0;
        if (offset >= 0 && !step_is_zeroed(this, row, step)) dh += dy[offset + unit];
        UnitGates active = load_gates(this, gates, first), slopes = {}, product_slopes = {};
        if (step_is_masked(this, row, step)) {
            bypass = dh;
        } else if (how.cell == CELL_LSTM) {
            real cell_before = saved_before(this, saved, row, step, unit);
            dcell = lstm_backward(active.items, 1, cell_before, saved[at], dh, dcell, slopes.items);
        } else if (how.cell == CELL_GRU) {
            bypass = gru_backward(active.items, 1, saved[at], before[at], dh, slopes.items, product_slopes.items);
        } else {
            slopes[0] = simple_backward(active[0], dh);
        }
        store_gates(this, dgates, first, slopes);
        if (how.cell == CELL_GRU) store_gates(this, dproduct, first, product_slopes);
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
                                  real (*products)[MOST_GATES_IN_ONE_LAUNCH]) {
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
    __shared__ BlockColumn operands[MOST_GATES_IN_ONE_LAUNCH];
    __shared__ real products[BLOCK_ROWS][MOST_GATES_IN_ONE_LAUNCH];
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

template <class Direction> void run_at_once(const Task &task, Direction all, const real *matrix) {
    launch(task, sequence_kernel<Direction>, (unsigned)size_divide_up(all.rows, BLOCK_ROWS), SEQUENCE_THREADS, all,
           matrix);
}

template <class Direction> void run_by_steps(const Task &task, Direction all, Factor kernel) {
    int64_t width = all.product_width;
    real *products = take(task, all.rows * width);
    Divisor units = all.units;
    for (int64_t turn = 0; turn < all.steps; turn++) {
        if (turn > 0) {
            Factor operands = {all.operand(0, turn).elements, all.steps * all.depth};
            multiplier_run(
                task,
                {task.op.inputs[1]->type, REAL_TYPE, all.rows, width, all.depth, operands, kernel, {products, width}});
        }
        for_each(task, all.rows * all.units, [=] __device__(int64_t row) {
            int64_t unit = units.peel(row);
            all.advance(row, turn, unit, turn > 0 ? products + row * width : nullptr);
        });
    }
}

void recurrent(const Task &task) {
    Forward all(task);
    if (runs_step_by_step(&task.op, task.context.precision))
        return run_by_steps(task, all, {task.call.inputs[1], all.width});
    run_at_once(task, all, task.input(1));
}

void recurrent_grad(const Task &task) {
    Backward all(task);
    if (runs_step_by_step(&task.op, task.context.precision))
        return run_by_steps(task, all, transposed(task.call.inputs[1], all.width));
    const real *kernel = task.input(1);
    int64_t units = all.units, width = all.width;
    real *turned = take(task, units * width);
    auto read = [=] __device__(int64_t, int64_t unit, int64_t gate) { return kernel[unit * width + gate]; };
    auto write = [=] __device__(int64_t, int64_t unit, int64_t gate, real value) {
        turned[gate * units + unit] = value;
    };
    transpose(task, 1, units, width, read, write);
    run_at_once(task, all, turned);
}

} // namespace
