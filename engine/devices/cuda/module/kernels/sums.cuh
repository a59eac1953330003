/* Work down the columns of a matrix, and sums that fill a large GPU and yet have a fixed order.
 *
 * Each block adds up its share, and the one that happens to finish last adds the blocks' sums, always in the same
 * order. So a sum takes one launch, and no atomic ever touches a floating number. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"

namespace {

enum { BLOCKS_TO_FILL_A_GPU = 1024, TERMS_PER_THREAD = 16 };

/* A block is `across` columns of `down` threads. The grid has a column for each such tile, and its rows share the
 * matrix's. */
struct Tiling {
    int64_t height, width;
    int across, down;
    unsigned tiles, parts;

    /* `vector` is for columns.cuh. */
    Tiling(int64_t rows, int64_t columns, int64_t rows_per_thread, int64_t most_blocks, int vector = 1)
        : height(rows), width(columns) {
        tiles = (unsigned)size_divide_up(width, WARP);
        across = (int)size_round_up(size_divide_up(width, size_max(tiles, 1)), vector);
        down = THREADS / (int)size_max(across, 1);
        int64_t wanted = size_divide_up(height, down * vector * rows_per_thread);
        parts = (unsigned)size_max(1, size_min(wanted, most_blocks / size_max(tiles, 1)));
    }
    dim3 grid() const {
        return dim3(tiles, parts);
    }

    __device__ int64_t column() const {
        return (int64_t)blockIdx.x * across + threadIdx.x % across;
    }
    __device__ int depth() const {
        return threadIdx.x / across;
    }
    __device__ bool has_work() const {
        return depth() < down && column() < width;
    }
    __device__ int64_t first_row() const {
        return (int64_t)blockIdx.y * down + depth();
    }
    __device__ int64_t row_stride() const {
        return (int64_t)parts * down;
    }
};

/* Most sums come in pairs. */
template <class Number> struct Pair {
    Number first, second;

    __device__ void operator+=(Pair other) {
        first += other.first;
        second += other.second;
    }
};

/* Where the blocks of a tile leave their sums. */
struct PartialSums {
    volatile double *sums;
    unsigned *arrivals;

    PartialSums(GpuContext &context, const Tiling &tiling)
        : sums(tiling.parts > 1 ? take<double>(context, 2 * tiling.parts * tiling.width) : nullptr),
          arrivals(context.arrivals) {
        static_assert((int)BLOCKS_TO_FILL_A_GPU <= (int)MOST_SUM_TILES);
    }
};

/* The threads at depth 0 get their columns' sums. */
__device__ Pair<double> add_in_block(const Tiling &tiling, Pair<double> sums) {
    __shared__ Pair<double> cells[THREADS];
    cells[threadIdx.x] = sums;
    for (int remaining = tiling.down, depth = tiling.depth(); remaining > 1;) {
        int half = (remaining + 1) / 2;
        __syncthreads();
        if (depth + half < remaining) cells[threadIdx.x] += cells[threadIdx.x + half * tiling.across];
        remaining = half;
    }
    return cells[threadIdx.x];
}

/* Every thread of the grid calls it. It is true in one thread for each column, which then has the totals. */
__device__ __noinline__ bool add_in_grid(Tiling tiling, PartialSums partials, Pair<double> &sums, unsigned own_part) {
    __shared__ bool is_last;
    bool is_leader = tiling.depth() == 0 && tiling.has_work();
    sums = add_in_block(tiling, sums);
    if (tiling.parts == 1) return is_leader;
    if (is_leader) {
        partials.sums[2 * (own_part * tiling.width + tiling.column())] = sums.first;
        partials.sums[2 * (own_part * tiling.width + tiling.column()) + 1] = sums.second;
    }
    __threadfence();
    __syncthreads();
    /* The count wraps to 0 with the last arrival, ready for the next kernel. */
    if (threadIdx.x == 0) is_last = atomicInc(&partials.arrivals[blockIdx.x], tiling.parts - 1) == tiling.parts - 1;
    __syncthreads();
    if (!is_last) return false;
    __threadfence();
    sums = {0, 0};
    for (int64_t part = tiling.depth(); tiling.has_work() && part < tiling.parts; part += tiling.down) {
        int64_t at = 2 * (part * tiling.width + tiling.column());
        sums += {partials.sums[at], partials.sums[at + 1]};
    }
    sums = add_in_block(tiling, sums);
    return is_leader;
}

__device__ bool add_in_grid(Tiling tiling, PartialSums partials, Pair<double> &sums) {
    return add_in_grid(tiling, partials, sums, blockIdx.y);
}

template <class Column, class Finish>
__global__ void __launch_bounds__(THREADS)
    sum_columns_kernel(Tiling tiling, PartialSums partials, Column column, Finish finish) {
    Pair<double> sums = {0, 0};
    if (tiling.has_work()) {
        auto terms = column(tiling.column());
        decltype(terms(0)) own = {0, 0};
#pragma unroll 4
        for (int64_t row = tiling.first_row(); row < tiling.height; row += tiling.row_stride())
            own += terms(row);
        sums = {own.first, own.second};
    }
    if (add_in_grid(tiling, partials, sums)) finish(tiling.column(), sums);
}

/* finish(column, the float64 totals of the pairs that column(column)(row) gives). A thread adds its own few terms in
 * their own type. */
template <class Column, class Finish>
void sum_columns(GpuContext &context, int64_t height, int64_t width, Column column, Finish finish) {
    Tiling tiling(height, width, TERMS_PER_THREAD, BLOCKS_TO_FILL_A_GPU);
    launch(context, sum_columns_kernel<Column, Finish>, tiling.grid(), THREADS, tiling, PartialSums(context, tiling),
           column, finish);
}

template <class Term, class Finish>
__global__ void __launch_bounds__(THREADS)
    sum_each_kernel(Tiling tiling, PartialSums partials, Term term, Finish finish) {
    Pair<double> sums = {0, 0};
    for (int64_t i = tiling.first_row(); i < tiling.height; i += tiling.row_stride())
        sums.first += (double)term(i);
    if (add_in_grid(tiling, partials, sums)) finish(sums.first);
}

/* Like for_each, and then finish(the total of what the work returns). */
template <class Term, class Finish> void sum_each(GpuContext &context, int64_t count, Term term, Finish finish) {
    Tiling tiling(count, 1, 1, BLOCKS_TO_FILL_A_GPU);
    launch(context, sum_each_kernel<Term, Finish>, tiling.grid(), THREADS, tiling, PartialSums(context, tiling), term,
           finish);
}

/* Like for_each_row. What every thread returns is a term. */
template <class Term, class Finish> void sum_each_row(GpuContext &context, int64_t rows, Term term, Finish finish) {
    sum_each(context, rows * WARP, ByWarps<Term>{term}, finish);
}

/* Finishes a sum that is a term of the loss. */
struct LossTerm {
    double *output;
    StreamState *state;

    explicit LossTerm(const Task &task) : output(task.output<double>(0)), state(task.context.state) {
    }
    __device__ void operator()(double loss) const {
        *output = loss;
        state->loss += loss;
    }
};

void sum_magnitudes(GpuContext &context, const Call &call, double *sums) {
    const Task task(context, call);
    const void *elements = call.outputs[0];
    Tensor own = task.any_output(0);
    bool is_wide = task.op.outputs[0]->type == ELEMENT_FLOAT64;
    int64_t width = width_of(task.op.outputs[0]);
    auto magnitudes = [=] __device__(int64_t column) {
        return [=](int64_t row) {
            int64_t at = row * width + column;
            return Pair<double>{fabs(is_wide ? ((const double *)elements)[at] : (double)own[at]), 0};
        };
    };
    sum_columns(task, task.height(task.op.outputs[0]), width, magnitudes,
                [=] __device__(int64_t column, Pair<double> totals) { sums[column] = totals.first; });
}

} // namespace
