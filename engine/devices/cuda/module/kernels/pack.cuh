/* Between kernels as the variables have them and as the libraries want them; see rewrite/pack.c. */
#pragma once

#include "engine/devices/cuda/module/kernels/windows.cuh"

namespace {

/* Both sides are seen as matrices with a column for each filter, and a row for each tap and channel. */
struct PackedKernel {
    Tensor given, packed;
    bool adds; /* to a gradient that is unpacked */
    Packing how;
    Divisor taps[WINDOW_AXES], channels; /* as packed */
    int64_t depth, tiles;
    Divisor across;
    int64_t plain_vectors; /* if only the type differs; else 0 */

    PackedKernel() = default;
    PackedKernel(const Packing &packing, Tensor as_given, Tensor as_packed, bool is_added)
        : given(as_given), packed(as_packed), adds(is_added), how(packing), channels(how.packed.channels),
          depth(channels.size), across(size_divide_up(how.packed.filters, TILE)) {
        for (int i = 0; i < WINDOW_AXES; i++)
            depth *= (taps[i] = how.packed.taps[i]).size;
        tiles = size_divide_up(depth, TILE) * across.size;
        int64_t count = depth * how.packed.filters;
        bool is_plain = !how.has_filters_first && !adds && memcmp(&how.given, &how.packed, sizeof how.given) == 0;
        plain_vectors = is_plain && count % VECTOR == 0 ? count / VECTOR : 0;
    }

    /* NOWHERE for what the packing has added. */
    __device__ int64_t in_given(int64_t row, int64_t filter) const {
        int64_t given_row = channels.peel(row), stride = how.given.channels;
        if (given_row >= stride || filter >= how.given.filters) return NOWHERE;
#pragma unroll
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            int64_t tap = taps[i].peel(row) - how.taps_before[i];
            if (tap < 0 || tap >= how.given.taps[i]) return NOWHERE;
            given_row += tap * stride;
            stride *= how.given.taps[i];
        }
        return given_row * how.given.filters + filter;
    }

    /* work(cell, its index in the given kernel or NOWHERE), with neighbouring threads at neighbouring elements. */
    template <class Work>
    __device__ void visit_given(real (*cells)[TILE + 1], int64_t top, int64_t left, Work work) const {
        for (int row = threadIdx.x / TILE, column = threadIdx.x % TILE; row < TILE; row += THREADS / TILE)
            work(cells[row][column], top + row < depth ? in_given(top + row, left + column) : (int64_t)NOWHERE);
    }

    /* Likewise, for the cells that lie within the packed kernel. */
    template <class Work>
    __device__ void visit_packed(real (*cells)[TILE + 1], int64_t top, int64_t left, Work work) const {
        for (int slow = threadIdx.x / TILE, fast = threadIdx.x % TILE; slow < TILE; slow += THREADS / TILE) {
            int row = how.has_filters_first ? fast : slow, column = how.has_filters_first ? slow : fast;
            int64_t element = top + row, filter = left + column;
            if (element < depth && filter < how.packed.filters)
                work(cells[row][column],
                     how.has_filters_first ? filter * depth + element : element * how.packed.filters + filter);
        }
    }
};

struct PackedKernels {
    PackedKernel items[OP_MAX_OUTPUTS];
};

/* Each row of the grid has one kernel. */
__global__ void __launch_bounds__(THREADS) pack_kernel(const __grid_constant__ PackedKernels all, bool unpacks) {
    __shared__ real cells[TILE][TILE + 1];
    const PackedKernel &one = all.items[blockIdx.y];
    Tensor from = unpacks ? one.packed : one.given, to = unpacks ? one.given : one.packed;
    for (int64_t i = (int64_t)blockIdx.x * THREADS + threadIdx.x; i < one.plain_vectors; i += gridDim.x * THREADS)
        to.store(i * VECTOR, from.load<VECTOR>(i * VECTOR));
    auto read = [&](real &cell, int64_t at) { cell = at == NOWHERE ? 0 : from[at]; };
    auto write = [&](real cell, int64_t at) {
        if (at != NOWHERE) to.set(at, one.adds ? to[at] + cell : cell);
    };
    for (int64_t tile = blockIdx.x; !one.plain_vectors && tile < one.tiles; tile += gridDim.x) {
        int64_t down = tile, left = one.across.peel(down) * TILE, top = down * TILE;
        if (unpacks)
            one.visit_packed(cells, top, left, read);
        else
            one.visit_given(cells, top, left, read);
        __syncthreads();
        if (unpacks)
            one.visit_given(cells, top, left, write);
        else
            one.visit_packed(cells, top, left, write);
        __syncthreads();
    }
}

void pack(const Task &task) {
    enum { MOST_PACKING_BLOCKS = 1024 };
    bool unpacks = task.op.kind == OP_UNPACK;
    PackedKernels all = {};
    int count = 0;
    int64_t most_tiles = 0;
    for (; count < OP_MAX_OUTPUTS && task.op.outputs[count]; count++) {
        Tensor given = task.any_input(count), packed = task.any_output(count);
        if (unpacks) std::swap(given, packed);
        all.items[count] = PackedKernel(task.op.attributes.packings[count], given, packed, task.call.adds[count]);
        most_tiles = size_max(most_tiles, all.items[count].tiles);
    }
    dim3 grid((unsigned)size_min(most_tiles, MOST_PACKING_BLOCKS), (unsigned)count);
    launch(task, pack_kernel, grid, THREADS, all, unpacks);
}

constexpr auto unpack = pack;

} // namespace
