/* Products with a kernel, for dense and sparse rows, and embeddings. */
#pragma once

#include "engine/devices/cuda/module/kernels/elementwise.cuh"
#include "engine/devices/cuda/module/kernels/product.cuh"

namespace {

struct Range {
    int64_t first, end;
};

__device__ Range sparse_entries(const GpuInput &sparse, int64_t row) {
    const int64_t *start = sparse.source.starts + row_set_at(sparse.rows, row);
    return {start[0], start[1]};
}

__device__ real sparse_value(const GpuInput &sparse, int64_t entry) {
    return ((const real *)sparse.source.elements)[entry];
}

/* Adds `factor` times a row of a gradient to a row of a table. A negative `to` adds nothing. */
struct Transfer {
    int64_t to, from;
    real factor;
};

/* Transfers come in groups, and the groups are cut into runs, each with a copy of the table to itself. */
struct Scatter {
    int64_t groups, table_rows, width;
    Tensor gradient;
    real *copies;
    int64_t runs, owners;
};

/* One warp owns every so-manyth row of one copy. It looks at 32 transfers at once, and makes those that are its own. */
template <class Entries, class Describe> struct ScatterWork {
    Scatter all;
    Entries entries_of;
    Describe describe;

    __device__ void operator()(int64_t warp, int thread) const {
        int64_t run = warp / all.owners, owner = warp % all.owners;
        for (int64_t group = all.groups * run / all.runs; group < all.groups * (run + 1) / all.runs; group++) {
            Range entries = entries_of(group);
            for (int64_t first = entries.first; first < entries.end; first += WARP) {
                Transfer seen = first + thread < entries.end ? describe(group, first + thread) : Transfer{-1, 0, 0};
                bool is_own = seen.to >= 0 && (seen.to & (all.owners - 1)) == owner;
                for (unsigned own = __ballot_sync(WHOLE_WARP, is_own); own; own &= own - 1)
                    make(seen, __ffs((int)own) - 1, run, thread);
            }
        }
    }

    __device__ void make(Transfer seen, int seer, int64_t run, int thread) const {
        real *to = all.copies + (run * all.table_rows + __shfl_sync(WHOLE_WARP, seen.to, seer)) * all.width;
        Tensor from = all.gradient + __shfl_sync(WHOLE_WARP, seen.from, seer) * all.width;
        real factor = __shfl_sync(WHOLE_WARP, seen.factor, seer);
        for (int64_t i = thread; i < all.width; i += WARP)
            to[i] += factor * from[i];
    }
};

/* With only a few rows, a thread for each column is the better cut. */
void add_rows(GpuContext &context, Accumulator total, Tensor x, int64_t height, int64_t width) {
    if (height > TERMS_PER_THREAD) return sum_down(context, {total, height, width, x});
    for_each(context, width, [=] __device__(int64_t column) {
        real sum = 0;
        for (int64_t row = 0; row < height; row++)
            sum += x[row * width + column];
        total.put(column, sum);
    });
}

/* Atomics would add in any order. Here each element has one writer, and the copies keep a row that nearly every
 * transfer names, such as a common category's, from making one warp do all the work. */
template <class Entries, class Describe>
void scatter(GpuContext &context, Accumulator table, Scatter all, Entries entries_of, Describe describe) {
    enum { LEAST_RUN_GROUPS = 8, MOST_COPIED_ELEMENTS = 4 << 20, WARPS_TO_FILL_A_GPU = 2048 };
    int64_t size = all.table_rows * all.width;
    all.runs = size_min(size_divide_up(all.groups, LEAST_RUN_GROUPS), WARPS_TO_FILL_A_GPU);
    all.runs = size_max(1, size_min(all.runs, MOST_COPIED_ELEMENTS / size));
    for (all.owners = 1; all.owners < all.table_rows && all.owners * all.runs < WARPS_TO_FILL_A_GPU;)
        all.owners *= 2;
    all.copies = all.runs > 1 ? take(context, all.runs * size) : table.elements;
    if (all.runs > 1 || !table.adds) zero(context, all.copies, all.runs * size);
    for_each_row(context, all.runs * all.owners, ScatterWork<Entries, Describe>{all, entries_of, describe});
    if (all.runs > 1) add_rows(context, table, all.copies, all.runs, size);
}

int64_t dense_width(const Task &task) {
    return task.op.inputs[0] ? width_of(task.op.inputs[0]) : 0;
}

void finish_sparse_matmul(const Task &task, int64_t depth) {
    Divisor units = width_of(task.op.outputs[0]);
    const real *kernel = task.input(1) + depth * units.size, *bias = task.input(2);
    const GpuInput *sparse = task.input<GpuInput>(3);
    real *y = task.output(0);
    Activation kind = task.op.attributes.activation;
    for_each(task, task.rows * units.size, [=] __device__(int64_t at) {
        int64_t row = at, unit = units.peel(row);
        real sum = (depth ? y[at] : 0) + (bias ? bias[unit] : 0);
        Range entries = sparse_entries(*sparse, row);
        for (int64_t entry = entries.first; entry < entries.end; entry++)
            sum += sparse_value(*sparse, entry) * kernel[sparse->source.indices[entry] * units.size + unit];
        y[at] = activate(kind, sum);
    });
}

/* A library's ReLU may turn a NaN into 0. Training still finds the NaN in the gradient, but a prediction that is asked
 * for at full precision should show it. */
bool try_forward_epilogue(const Task &task, const Multiplication &product) {
    const void *bias = task.call.inputs[2], *mask = task.call.outputs[1];
    Activation kind = task.op.attributes.activation;
    bool is_rounded = task.context.precision.allows_tf32 || task.context.precision.uses_bf16;
    if (kind == ACTIVATION_RELU && (mask || is_rounded))
        return multiplier_try(task, product, {Epilogue::RELU, bias, mask});
    /* Any other activation needs a kernel, which may as well add the bias. cuBLASLt's GELU is not the exact one. */
    bool is_linear = kind == ACTIVATION_LINEAR || kind == ACTIVATION_SOFTMAX;
    return is_linear && bias && multiplier_try(task, product, {Epilogue::BIAS, bias});
}

void matmul(const Task &task) {
    const Value *y = task.op.outputs[0];
    int64_t depth = dense_width(task), units = width_of(y);
    Factor x = {task.call.inputs[0], depth}, kernel = {task.call.inputs[1], units};
    Multiplication product = {task.op.inputs[1]->type,      y->type, task.height(y), units, depth, x, kernel,
                              {task.call.outputs[0], units}};
    if (task.op.inputs[3]) {
        if (depth) multiplier_run(task, product);
        finish_sparse_matmul(task, depth);
    } else if (!try_forward_epilogue(task, product)) {
        multiplier_run(task, product);
        add_bias_and_activate(task, task.any_input(2), task.op.attributes.activation);
    }
    finish_activation(task);
}

/* cuBLASLt has a ReLU's gradient only together with the sums, which replace what was there. Where those will not do,
 * they go to the scratch memory. */
void matmul_input_grad(const Task &task) {
    const Value *dx = task.op.outputs[0];
    int64_t units = width_of(task.op.inputs[0]), width = width_of(dx), height = task.height(dx);
    Factor dz = {task.call.inputs[0], units}, kernel = transposed(task.call.inputs[1], units);
    Multiplication product = {task.op.inputs[1]->type,      dx->type, height, width, units, dz, kernel,
                              {task.call.outputs[0], width}};
    if (!task.op.inputs[2]) return multiplier_run(task, product);
    real *sums = task.op.outputs[1] && !task.call.adds[1] ? task.output(1) : take(task, width);
    if (multiplier_try(task, product, {Epilogue::RELU_GRADIENT, sums, task.call.inputs[3]})) {
        if (task.call.adds[1]) add_rows(task, Accumulator(task, 1), sums, 1, width);
        return;
    }
    multiplier_run(task, product);
    take_back_and_sum(task, task.any_output(0), task.any_input(2), ACTIVATION_RELU);
}

void multiply_for_kernel_grad(const Task &task, int64_t width, int64_t units, int64_t rows) {
    Factor x = transposed(task.call.inputs[0], width), dz = {task.call.inputs[1], units};
    Multiplication product = {task.op.inputs[1]->type, REAL_TYPE,        width, units, rows, x, dz,
                              {task.output(0), units}, task.call.adds[0]};
    real *sums = task.output(1);
    if (sums && !task.call.adds[0] && !task.call.adds[1] && multiplier_try(task, product, {Epilogue::SUM_OF_B, sums}))
        return;
    multiplier_run(task, product);
    if (sums) add_rows(task, Accumulator(task, 1), task.any_input(1), rows, units);
}

void matmul_kernel_grad(const Task &task) {
    int64_t width = dense_width(task), units = width_of(task.op.inputs[1]), rows = task.height(task.op.inputs[1]);
    if (width) multiply_for_kernel_grad(task, width, units, rows);
    if (!task.op.inputs[2]) return;
    Accumulator dkernel(task, 0);
    const GpuInput *sparse = task.input<GpuInput>(2);
    dkernel.elements += width * units;
    auto entries = [=] __device__(int64_t row) { return sparse_entries(*sparse, row); };
    auto transfer = [=] __device__(int64_t row, int64_t entry) {
        return Transfer{sparse->source.indices[entry], row, sparse_value(*sparse, entry)};
    };
    scatter(task, dkernel, {rows, width_of(task.op.inputs[2]), units, task.input(1)}, entries, transfer);
}

void column_sum(const Task &task) {
    add_rows(task, Accumulator(task, 0), task.any_input(0), task.height(task.op.inputs[0]),
             width_of(task.op.inputs[0]));
}

void densify(const Task &task) {
    const real *x = task.input(0);
    const GpuInput *sparse = task.input<GpuInput>(1);
    real *y = task.output(0);
    int64_t dense = dense_width(task);
    Divisor width = width_of(task.op.outputs[0]);
    fill(task, y, task.rows * width.size, [=] __device__(int64_t row) {
        int64_t column = width.peel(row);
        return column < dense ? x[row * dense + column] : 0;
    });
    /* A row may name a column twice, so one thread has it all. */
    for_each(task, task.rows, [=] __device__(int64_t row) {
        Range entries = sparse_entries(*sparse, row);
        for (int64_t entry = entries.first; entry < entries.end; entry++)
            y[row * width.size + dense + sparse->source.indices[entry]] += sparse_value(*sparse, entry);
    });
}

/* -1 for an id outside the table. */
__device__ int64_t table_row(int32_t id, int64_t rows) {
    return id >= 0 && id < rows ? id : -1;
}

void embed(const Task &task) {
    const int32_t *ids = task.input<int32_t>(0);
    const real *table = task.input(1);
    int64_t rows = task.op.inputs[1]->shape.sizes[0];
    Divisor width = width_of(task.op.outputs[0]);
    fill(task, task.any_output(0), task.count(task.op.outputs[0]), [=] __device__(int64_t i) {
        int64_t column = width.peel(i), row = table_row(ids[i], rows);
        return row < 0 ? 0 : table[row * width.size + column];
    });
}

void embed_grad(const Task &task) {
    const int32_t *ids = task.input<int32_t>(0);
    const Value *table = task.op.outputs[0];
    int64_t count = task.count(task.op.inputs[0]), rows = table->shape.sizes[0];
    auto entries = [=] __device__(int64_t group) { return Range{group * WARP, lesser((group + 1) * WARP, count)}; };
    auto transfer = [=] __device__(int64_t, int64_t i) { return Transfer{table_row(ids[i], rows), i, 1}; };
    scatter(task, Accumulator(task, 0), {size_divide_up(count, WARP), rows, width_of(table), task.any_input(1)},
            entries, transfer);
}

} // namespace
