/* Recurrent cells over whole sequences. The inputs come already projected, so a step is one product and the gates.
 *
 * Rows never meet, so for a narrow layer one launch does it all, each block taking a few rows through every step. A
 * wide layer has enough work in each step for cuBLAS and a launch of its own. */
#pragma once

#include "engine/devices/cuda/module/kernels/product.cuh"

namespace {

/* A block's rows of one element are 16 bytes, which it reads from shared memory at once. */
enum { BLOCK_ROWS = 16 / sizeof(real), SEQUENCE_THREADS = 512, MOST_NARROW_WIDTH = 1024 };

/* An LSTM's memo is its cell state; a GRU's is the recurrent half of its candidate. */
struct Sequences {
    Recurrence how;
    int64_t rows, steps, units, width;
    const real *mask;

    Sequences(const Task &task, int mask_input)
        : how(task.op.attributes.recurrence), rows(task.tensors(task.op.inputs[0])),
          steps(task.op.inputs[0]->shape.sizes[0]), units(width_of(task.op.inputs[0]) / cell_gate_count(how.cell)),
          width(width_of(task.op.inputs[0])), mask(task.input(mask_input)) {
    }

    __host__ __device__ int64_t place(int64_t row, int64_t step) const {
        return row * steps + (how.runs_backwards ? steps - 1 - step : step);
    }
    __device__ bool is_masked(int64_t row, int64_t step) const {
        return mask && mask[place(row, step)] == 0;
    }
    /* Where a step's h is in the output; -1 if it is not there. */
    __device__ int64_t output_offset(int64_t row, int64_t step) const {
        if (!how.returns_sequences) return step == steps - 1 ? row * units : -1;
        return (how.keeps_time_order ? place(row, step) : row * steps + step) * units;
    }
    __device__ bool is_zeroed(int64_t row, int64_t step) const {
        return how.returns_sequences && how.zeroes_masked && is_masked(row, step);
    }
    __device__ real memo_before(const real *memo, int64_t row, int64_t step, int64_t unit) const {
        return memo && step > 0 ? memo[place(row, step - 1) * units + unit] : 0;
    }
};

/* Both directions have this form. Turn t first multiplies what turn t − 1 left at `operand` by a matrix, and then each
 * unit of each row is advanced, given its row of that product, which is NULL in the first turn. */
struct Forward : Sequences {
    const real *projected, *bias;
    real *y, *gates, *before, *memo;

    explicit Forward(const Task &task)
        : Sequences(task, 3), projected(task.input(0)), bias(task.input(2)), y(task.output(0)), gates(task.output(1)),
          before(task.output(2)), memo(task.output(3)) {
    }

    __host__ __device__ int64_t depth() const {
        return units;
    }
    __host__ __device__ int64_t product_width() const {
        return width;
    }
    __host__ __device__ const real *operand(int64_t row, int64_t turn) const {
        return before + place(row, turn) * units;
    }

    __device__ real run_cell(int64_t row, int64_t step, int64_t unit, const real *product, real h) const {
        const real *x = projected + place(row, step) * width + unit;
        real *gate = gates + place(row, step) * width + unit;
        auto recurrent = [&](int number) {
            return (product ? product[number * units + unit] : 0) + (bias ? bias[number * units + unit] : 0);
        };
        if (how.cell == CELL_SIMPLE) return gate[0] = real_tanh(x[0] + recurrent(0));
        real first = real_sigmoid(x[0] + recurrent(0)), second = real_sigmoid(x[units] + recurrent(1));
        real &kept = memo[place(row, step) * units + unit], third = recurrent(2);
        real candidate = real_tanh(x[2 * units] + (how.cell == CELL_GRU ? second * third : third));
        real out = how.cell == CELL_GRU ? 0 : real_sigmoid(x[3 * units] + recurrent(3));
        gate[0] = first;
        gate[units] = second;
        gate[2 * units] = candidate;
        if (how.cell == CELL_GRU) {
            kept = third;
            return candidate + first * (h - candidate);
        }
        real cell = second * memo_before(memo, row, step, unit) + first * candidate;
        gate[3 * units] = out;
        kept = cell;
        return out * real_tanh(cell);
    }

    __device__ void advance(int64_t row, int64_t step, int64_t unit, const real *product) const {
        int64_t at = place(row, step) * units + unit, offset = output_offset(row, step);
        if (step == 0) before[at] = 0;
        real h = before[at];
        if (!is_masked(row, step))
            h = run_cell(row, step, unit, product, h);
        else if (memo)
            memo[at] = memo_before(memo, row, step, unit);
        if (step + 1 < steps) before[place(row, step + 1) * units + unit] = h;
        if (offset >= 0) y[offset + unit] = is_zeroed(row, step) ? 0 : h;
    }
};

/* The gates' gradient may take their place. */
struct Backward : Sequences {
    const real *gates, *dy, *before, *memo;
    real *dgates, *dproduct; /* the same, but for a GRU */
    real *carried;           /* for each unit, what bypasses the product: the gradients of h and of the cell state */

    explicit Backward(const Task &task)
        : Sequences(task, 5), gates(task.input(0)), dy(task.input(2)), before(task.input(3)), memo(task.input(4)),
          dgates(task.output(0)), dproduct(task.output(task.op.outputs[1] ? 1 : 0)),
          carried(take(task, 2 * rows * units)) {
    }

    __host__ __device__ int64_t depth() const {
        return width;
    }
    __host__ __device__ int64_t product_width() const {
        return units;
    }
    __host__ __device__ const real *operand(int64_t row, int64_t turn) const {
        return dproduct + place(row, steps - turn) * width;
    }

    __device__ void reverse_cell(int64_t row, int64_t step, int64_t unit, real &dh, real &dcell) const {
        int64_t at = place(row, step) * width + unit, own = place(row, step) * units + unit;
        real first = gates[at], incoming = dh;
        dh = 0;
        if (how.cell == CELL_SIMPLE) {
            dgates[at] = incoming * (1 - first * first);
            return;
        }
        real second = gates[at + units], candidate = gates[at + 2 * units];
        if (how.cell == CELL_GRU) {
            real dcandidate = incoming * (1 - first) * (1 - candidate * candidate);
            dproduct[at] = dgates[at] = incoming * (before[own] - candidate) * first * (1 - first);
            dproduct[at + units] = dgates[at + units] = dcandidate * memo[own] * second * (1 - second);
            dproduct[at + 2 * units] = dcandidate * second;
            dgates[at + 2 * units] = dcandidate;
            dh = incoming * first;
            return;
        }
        real out = gates[at + 3 * units], squashed = real_tanh(memo[own]), earlier = memo_before(memo, row, step, unit);
        dcell += incoming * out * (1 - squashed * squashed);
        dgates[at] = dcell * candidate * first * (1 - first);
        dgates[at + units] = dcell * earlier * second * (1 - second);
        dgates[at + 2 * units] = dcell * first * (1 - candidate * candidate);
        dgates[at + 3 * units] = incoming * squashed * out * (1 - out);
        dcell *= second;
    }

    __device__ void advance(int64_t row, int64_t turn, int64_t unit, const real *product) const {
        int64_t step = steps - 1 - turn, offset = output_offset(row, step);
        real *own = carried + 2 * (row * units + unit);
        real dh = product ? own[0] + product[unit] : 0, dcell = product ? own[1] : 0;
        if (offset >= 0 && !is_zeroed(row, step)) dh += dy[offset + unit];
        if (!is_masked(row, step))
            reverse_cell(row, step, unit, dh, dcell);
        else
            for (int64_t at = place(row, step) * width + unit; at < (place(row, step) + 1) * width; at += units)
                dproduct[at] = dgates[at] = 0;
        own[0] = dh;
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
    int rows = (int)lesser(BLOCK_ROWS, all.rows - first), depth = (int)all.depth(), units = (int)all.units;
    for (int64_t turn = 0; turn < all.steps; turn++) {
        if (turn > 0) {
            __syncthreads();
            for (int item = threadIdx.x; item < BLOCK_ROWS * depth; item += SEQUENCE_THREADS) {
                int row = item / depth, k = item % depth;
                operands[k].rows[row] = row < rows ? all.operand(first + row, turn)[k] : 0;
            }
            __syncthreads();
            multiply_in_block(operands, matrix, depth, (int)all.product_width(), products);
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
    int64_t width = all.product_width();
    real *products = take(task, all.rows * width);
    Divisor units = all.units;
    for (int64_t turn = 0; turn < all.steps; turn++) {
        if (turn > 0)
            multiply_matrices(task, {products, all.rows, width, width}, {all.operand(0, turn), all.steps * all.depth()},
                              matrix, all.depth());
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
