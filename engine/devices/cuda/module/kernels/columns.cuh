/* Passes over a tall matrix, such as a batch of pictures, at the speed of memory. A thread keeps to a vector of
 * columns, so it works out their coefficients once.
 *
 * A Sum and a Fill both have fetch(row, column), which only starts the loads for one vector. A Sum's terms(column) is a
 * function from the row and what was fetched to a pair of terms, and finish(column, totals) takes the results. A Fill's
 * filler(column) is a function from what was fetched to the vector for its `result`. */
#pragma once

#include "engine/devices/cuda/module/kernels/sums.cuh"

namespace {

/* The last block of a sum adds up all the others' alone, so there should be no more than keep the memory busy. */
enum { SUMMING_BLOCKS = 512, FILLING_BLOCKS = 4096, LEAST_ROWS_PER_THREAD = 4 };

/* A thread's share of a tile's part. With N columns to a thread, a block has N times as many rows of threads. */
template <int N> struct Strip {
    int64_t column, first_row, row_stride;
    bool has_work;

    __device__ Strip(const Tiling &tiling, unsigned part) {
        int across = tiling.across / N, down = tiling.down * N, depth = threadIdx.x / across;
        column = (int64_t)blockIdx.x * tiling.across + threadIdx.x % across * N;
        first_row = (int64_t)part * down + depth;
        row_stride = (int64_t)tiling.parts * down;
        has_work = depth < down && column < tiling.width;
    }

    /* use(row, what the work fetches for it) for each of its rows, with several rows' loads in flight. */
    template <class Work, class Use>
    __device__ void visit(int64_t height, bool goes_backwards, const Work &work, Use use) const {
        using Operands = decltype(work.fetch(0, 0));
        constexpr int ROWS = sizeof(Operands) > 2 * sizeof(Fetched<N>) ? 2 : 4;
        auto row_at = [=](int64_t turn) { return goes_backwards ? height - 1 - turn : turn; };
#pragma unroll 1
        for (int64_t turn = first_row; turn < height; turn += ROWS * row_stride) {
            Operands operands[ROWS] = {};
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                if (turn + i * row_stride < height) operands[i] = work.fetch(row_at(turn + i * row_stride), column);
#pragma unroll
            for (int i = 0; i < ROWS; i++)
                if (turn + i * row_stride < height) use(row_at(turn + i * row_stride), operands[i]);
        }
    }
};

/* Every thread of the tile calls it. It is true in those that have finished a column. */
template <int N, class Sum>
__device__ bool sum_part(const Tiling &tiling, const PartialSums &partials, unsigned part, const Sum &sum) {
    __shared__ Pair<real> cells[THREADS * N];
    Strip<N> strip(tiling, part);
    Pair<real> own[N] = {};
    if (strip.has_work) {
        auto terms = sum.terms(strip.column);
        strip.visit(tiling.height, false, sum, [&](int64_t row, const auto &operands) {
            Pair<Vector<N>> pair = terms(row, operands);
#pragma unroll
            for (int i = 0; i < N; i++)
                own[i] += {pair.first[i], pair.second[i]};
        });
    }
#pragma unroll
    for (int i = 0; i < N; i++)
        cells[threadIdx.x * N + i] = own[i];
    __syncthreads();
    /* From here on a thread has one column, as in any other sum. */
    Pair<double> totals = {0, 0};
    for (int i = 0; i < N && tiling.has_work(); i++) {
        Pair<real> cell = cells[(tiling.depth() * N + i) * tiling.across + threadIdx.x % tiling.across];
        totals += {cell.first, cell.second};
    }
    bool has_totals = add_in_grid(tiling, partials, totals, part);
    if (has_totals) sum.finish(tiling.column(), totals);
    return has_totals;
}

/* From the last row to the first, since the last are those that the pass before has left in the cache. */
template <int N, class Fill> __device__ void fill_part(const Tiling &tiling, unsigned part, const Fill &fill) {
    Strip<N> strip(tiling, part);
    if (!strip.has_work) return;
    auto filler = fill.filler(strip.column);
    strip.visit(tiling.height, true, fill, [&](int64_t row, const auto &operands) {
        fill.result.store(row * tiling.width + strip.column, filler(operands));
    });
}

template <int N, class Sum>
__global__ void __launch_bounds__(THREADS) sum_vectors_kernel(Tiling tiling, PartialSums partials, Sum sum) {
    sum_part<N>(tiling, partials, blockIdx.y, sum);
}

template <int N, class Sum> void sum_vectors(GpuContext &context, int64_t height, int64_t width, Sum sum) {
    Tiling tiling(height, width, LEAST_ROWS_PER_THREAD, SUMMING_BLOCKS, N);
    launch(context, sum_vectors_kernel<N, Sum>, tiling.grid(), THREADS, tiling, PartialSums(context, tiling), sum);
}

template <int N, class Fill> __global__ void __launch_bounds__(THREADS) fill_vectors_kernel(Tiling tiling, Fill fill) {
    fill_part<N>(tiling, blockIdx.y, fill);
}

template <int N, class Fill> void fill_vectors(GpuContext &context, int64_t height, int64_t width, Fill fill) {
    Tiling tiling(height, width, LEAST_ROWS_PER_THREAD, FILLING_BLOCKS, N);
    launch(context, fill_vectors_kernel<N, Fill>, tiling.grid(), THREADS, tiling, fill);
}

/* How a tile's blocks pass from summing to filling within one launch.
 *
 * There are two blocks for each part, and each takes a ticket as it starts. The first half sum, and the others wait for
 * the totals and then fill. A block that waits has started after all those that it waits for, so they are running or
 * done, however few blocks the GPU holds at once. This is the argument of Merrill and Garland's single-pass scan. Both
 * counts end at 0, ready for the next kernel. */
struct Handover {
    unsigned *tickets;
    unsigned *permits; /* to fill: the totals grant one for each part, and each is used up */

    explicit Handover(const GpuContext &context)
        : tickets(context.arrivals + MOST_SUM_TILES), permits(context.arrivals + 2 * MOST_SUM_TILES) {
    }

    __device__ unsigned take_ticket(unsigned parts) const {
        __shared__ unsigned ticket;
        if (threadIdx.x == 0) ticket = atomicInc(&tickets[blockIdx.x], 2 * parts - 1);
        __syncthreads();
        return ticket;
    }
    __device__ void grant(bool has_totals, unsigned parts) const {
        __threadfence();
        if (__syncthreads_or(has_totals) && threadIdx.x == 0) {
            __threadfence();
            atomicExch(&permits[blockIdx.x], parts);
        }
    }
    __device__ void wait() const {
        enum { NAP_NANOSECONDS = 100 };
        if (threadIdx.x == 0) {
            while (*(volatile unsigned *)&permits[blockIdx.x] == 0)
                __nanosleep(NAP_NANOSECONDS);
            atomicSub(&permits[blockIdx.x], 1u);
            __threadfence();
        }
    }
};

template <int N, class Sum, class Fill>
__global__ void __launch_bounds__(THREADS)
    sum_then_fill_kernel(Tiling tiling, PartialSums partials, Handover handover, Sum sum, Fill fill) {
    bool is_alone = tiling.parts == 1;
    unsigned ticket = is_alone ? 0 : handover.take_ticket(tiling.parts);
    if (ticket < tiling.parts) {
        bool has_totals = sum_part<N>(tiling, partials, ticket, sum);
        if (!is_alone) return handover.grant(has_totals, tiling.parts);
    } else {
        handover.wait();
    }
    __threadfence_block();
    __syncthreads();
    fill_part<N>(tiling, ticket % tiling.parts, fill);
}

/* Both in one launch. The fill sees all that the sum has written in the same columns. */
template <int N, class Sum, class Fill>
void sum_then_fill(GpuContext &context, int64_t height, int64_t width, Sum sum, Fill fill) {
    Tiling tiling(height, width, LEAST_ROWS_PER_THREAD, SUMMING_BLOCKS, N);
    dim3 grid(tiling.tiles, tiling.parts > 1 ? 2 * tiling.parts : 1);
    launch(context, sum_then_fill_kernel<N, Sum, Fill>, grid, THREADS, tiling, PartialSums(context, tiling),
           Handover(context), sum, fill);
}

} // namespace
