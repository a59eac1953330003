/* Max and average pooling. Each element of a gradient collects from the windows over it, so it has one writer. */
#pragma once

#include "engine/devices/cuda/module/kernels/windows.cuh"

namespace {

/* Which tap of its window each maximum came from: a byte, unless the window is too large. There may be none. */
struct Winners {
    void *taps;
    bool are_bytes;

    Winners(const void *elements, const Value *value)
        : taps((void *)elements), are_bytes(value && value->type == ELEMENT_UINT8) {
    }
    template <int N> __device__ Vector<N, int32_t> load(int64_t at) const {
        if (!are_bytes) return load_vector<N>((const int32_t *)taps + at);
        Vector<N, uint8_t> bytes = load_vector<N>((const uint8_t *)taps + at);
        return vector_of<N, int32_t>([&](int i) { return bytes[i]; });
    }
    template <int N> __device__ void store(int64_t at, Vector<N, int32_t> own) const {
        if (!are_bytes) return store_vector((int32_t *)taps + at, own);
        store_vector((uint8_t *)taps + at, vector_of<N, uint8_t>([&](int i) { return own[i]; }));
    }
};

template <int N> void max_pool_by(const Task &task) {
    Tensor x = task.any_input(0), y = task.any_output(0);
    Winners winners(task.call.outputs[1], task.op.outputs[1]);
    WindowGeometry geometry(task.op.attributes.window);
    Divisor channels = width_of(task.op.outputs[0]);
    for_each(task, task.count(task.op.outputs[0]) / N, [=] __device__(int64_t vector) {
        int64_t pixel = vector * N, channel = channels.peel(pixel);
        Vector<N> tops = vector_of<N>([](int) { return -REAL(INFINITY); });
        Vector<N, int32_t> taps = {};
        geometry.for_each_cell_under(pixel, [&](int tap, int64_t cell) {
            Vector<N> own = x.load<N>(cell * channels.size + channel);
#pragma unroll
            for (int i = 0; i < N; i++) {
                bool wins = own[i] > tops[i] || own[i] != own[i];
                tops[i] = wins ? own[i] : tops[i];
                taps[i] = wins ? tap : taps[i];
            }
        });
        y.store(vector * N, tops);
        if (winners.taps) winners.store(vector * N, taps);
    });
}

void max_pool(const Task &task) {
    BY_VECTORS(width_of(task.op.outputs[0]), max_pool_by, task);
}

template <int N> void max_pool_grad_by(const Task &task) {
    Tensor dy = task.any_input(0), dx = task.any_output(0);
    Winners winners(task.call.inputs[1], task.op.inputs[1]);
    WindowGeometry geometry(task.op.attributes.window);
    Divisor channels = width_of(task.op.outputs[0]);
    for_each(task, task.count(task.op.outputs[0]) / N, [=] __device__(int64_t vector) {
        int64_t cell = vector * N, channel = channels.peel(cell);
        Vector<N> sums = {};
        geometry.for_each_pixel_over(cell, [&](int tap, int64_t pixel) {
            Vector<N, int32_t> taps = winners.load<N>(pixel * channels.size + channel);
            Vector<N> slopes = dy.load<N>(pixel * channels.size + channel);
            sums = vector_of<N>([&](int i) { return taps[i] == tap ? sums[i] + slopes[i] : sums[i]; });
        });
        dx.store(vector * N, sums);
    });
}

void max_pool_grad(const Task &task) {
    BY_VECTORS(width_of(task.op.outputs[0]), max_pool_grad_by, task);
}

/* The cells that count in each window, of which there may be none. */
struct CellCounts {
    const real *mask;
    const real *counts; /* by pixel, if there is a mask */

    __device__ bool counts_cell(int64_t cell) const {
        return !mask || mask[cell] != 0;
    }
    __device__ real share(const WindowGeometry &geometry, int64_t pixel) const {
        real count = mask ? counts[pixel] : (real)count_all(geometry, pixel);
        return count > 0 ? 1 / count : 0;
    }
    /* A pool is never dilated. */
    static __device__ int64_t count_all(const WindowGeometry &geometry, int64_t pixel) {
        int64_t count = 1;
#pragma unroll
        for (int i = WINDOW_AXES - 1; i >= 0; i--) {
            const WindowGeometry::Axis &axis = geometry.axes[i];
            int64_t first = axis.output.peel(pixel) * axis.stride.size - axis.before;
            count *= lesser(first + axis.size.size, axis.input.size) - (first < 0 ? 0 : first);
        }
        return count;
    }
};

CellCounts count_cells(const Task &task, WindowGeometry geometry, const Value *pooled) {
    const real *mask = task.input(1);
    if (!mask) return {};
    real *counts = take(task, task.height(pooled));
    for_each(task, task.height(pooled), [=] __device__(int64_t pixel) {
        int count = 0;
        geometry.for_each_cell_under(pixel, [&](int, int64_t cell) { count += mask[cell] != 0; });
        counts[pixel] = (real)count;
    });
    return {mask, counts};
}

/* There are few results, each with many terms, so a thread takes only one. */
void average_pool(const Task &task) {
    Tensor x = task.any_input(0), y = task.any_output(0);
    WindowGeometry geometry(task.op.attributes.window);
    CellCounts cells = count_cells(task, geometry, task.op.outputs[0]);
    Divisor channels = width_of(task.op.outputs[0]);
    for_each(task, task.count(task.op.outputs[0]), [=] __device__(int64_t at) {
        int64_t pixel = at, channel = channels.peel(pixel);
        real sum = 0;
        geometry.for_each_cell_under(pixel, [&](int, int64_t cell) {
            if (cells.counts_cell(cell)) sum += x[cell * channels.size + channel];
        });
        y.set(at, sum * cells.share(geometry, pixel));
    });
}

template <int N> void average_pool_grad_by(const Task &task) {
    Tensor dy = task.any_input(0), dx = task.any_output(0);
    WindowGeometry geometry(task.op.attributes.window);
    CellCounts cells = count_cells(task, geometry, task.op.inputs[0]);
    Divisor channels = width_of(task.op.outputs[0]);
    for_each(task, task.count(task.op.outputs[0]) / N, [=] __device__(int64_t vector) {
        int64_t cell = vector * N, channel = channels.peel(cell);
        Vector<N> sums = {};
        auto collect = [&](int, int64_t pixel) {
            real share = cells.share(geometry, pixel);
            Vector<N> slopes = dy.load<N>(pixel * channels.size + channel);
            sums = vector_of<N>([&](int i) { return sums[i] + share * slopes[i]; });
        };
        if (cells.counts_cell(cell)) geometry.for_each_pixel_over(cell, collect);
        dx.store(vector * N, sums);
    });
}

void average_pool_grad(const Task &task) {
    BY_VECTORS(width_of(task.op.outputs[0]), average_pool_grad_by, task);
}

} // namespace
