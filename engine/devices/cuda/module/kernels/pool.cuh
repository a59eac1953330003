/* Max and average pooling. Each element of a gradient collects from the windows over it, so it has one writer. */
#pragma once

#include "engine/devices/cuda/module/kernels/windows.cuh"

namespace {

/* A block of places in one picture. Pictures have under 2³¹ of them. */
struct Box {
    int64_t origin; /* the picture's first place */
    int low[WINDOW_AXES], high[WINDOW_AXES], lengths[WINDOW_AXES];

    __device__ int volume() const {
        return (high[0] - low[0]) * (high[1] - low[1]) * (high[2] - low[2]);
    }

    /* In order, until the visitor returns false. */
    template <class Visitor> __device__ void visit(Visitor visitor) const {
#pragma unroll 1
        for (int z = low[0]; z < high[0]; z++)
#pragma unroll 1
            for (int y = low[1]; y < high[1]; y++)
#pragma unroll 1
                for (int x = low[2]; x < high[2]; x++)
                    if (!visitor(origin + (z * lengths[1] + y) * lengths[2] + x)) return;
    }
};

__device__ Box cells_under(const WindowGeometry &geometry, int64_t pixel) {
    Box box;
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowGeometry::Axis &axis = geometry.axes[i];
        int64_t first = axis.output.peel(pixel) * axis.stride.size - axis.before;
        box.low[i] = first < 0 ? 0 : (int)first;
        box.high[i] = (int)lesser(first + axis.size.size, axis.input.size);
        box.lengths[i] = (int)axis.input.size;
    }
    box.origin = pixel * geometry.cells;
    return box;
}

__device__ Box pixels_over(const WindowGeometry &geometry, int64_t cell) {
    Box box;
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const WindowGeometry::Axis &axis = geometry.axes[i];
        int64_t along = axis.input.peel(cell) + axis.before;
        box.low[i] = along < axis.size.size ? 0 : (int)axis.stride.quotient(along - axis.size.size) + 1;
        box.high[i] = (int)lesser(axis.stride.quotient(along) + 1, axis.output.size);
        box.lengths[i] = (int)axis.output.size;
    }
    box.origin = cell * geometry.pixels;
    return box;
}

/* A thread has a few channels of one place, which share the cost of finding its window. Its neighbours have the
 * channels next to those. */
struct ChannelGroups {
    int64_t channels, count;
    Divisor per_place;

    ChannelGroups(const Task &task, const Value *value)
        : channels(width_of(value)), per_place(size_divide_up(channels, ITEMS_PER_THREAD)) {
        count = task.height(value) * per_place.size;
    }

    template <class Work> __device__ void for_each_channel(int64_t first, Work work) const {
#pragma unroll
        for (int item = 0; item < ITEMS_PER_THREAD; item++)
            if (first + item * per_place.size < channels) work(item, first + item * per_place.size);
    }
};

void max_pool(const Task &task) {
    const real *x = task.input(0);
    real *y = task.output(0);
    WindowGeometry geometry(task.op.attributes.window);
    ChannelGroups groups(task, task.op.outputs[0]);
    for_each(task, groups.count, [=] __device__(int64_t pixel) {
        int64_t first = groups.per_place.peel(pixel);
        real tops[ITEMS_PER_THREAD];
        groups.for_each_channel(first, [&](int item, int64_t) { tops[item] = -REAL(INFINITY); });
        cells_under(geometry, pixel).visit([&](int64_t cell) {
            groups.for_each_channel(first, [&](int item, int64_t channel) {
                real value = x[cell * groups.channels + channel];
                if (value > tops[item] || value != value) tops[item] = value;
            });
            return true;
        });
        groups.for_each_channel(first,
                                [&](int item, int64_t channel) { y[pixel * groups.channels + channel] = tops[item]; });
    });
}

void max_pool_grad(const Task &task) {
    const real *dy = task.input(0), *x = task.input(1), *y = task.input(2);
    real *dx = task.output(0);
    WindowGeometry geometry(task.op.attributes.window);
    ChannelGroups groups(task, task.op.outputs[0]);
    for_each(task, groups.count, [=] __device__(int64_t cell) {
        int64_t first = groups.per_place.peel(cell), channels = groups.channels;
        real sums[ITEMS_PER_THREAD] = {};
        pixels_over(geometry, cell).visit([&](int64_t pixel) {
            Box window = cells_under(geometry, pixel);
            groups.for_each_channel(first, [&](int item, int64_t channel) {
                real top = y[pixel * channels + channel];
                bool wins = x[cell * channels + channel] == top;
                if (wins)
                    window.visit([&](int64_t earlier) {
                        return earlier < cell && (wins = x[earlier * channels + channel] != top);
                    });
                if (wins) sums[item] += dy[pixel * channels + channel];
            });
            return true;
        });
        groups.for_each_channel(first, [&](int item, int64_t channel) { dx[cell * channels + channel] = sums[item]; });
    });
}

/* The cells that count in each window, of which there may be none. */
struct CellCounts {
    const real *mask;
    const real *counts; /* by pixel, if there is a mask */

    __device__ bool counts_cell(int64_t cell) const {
        return !mask || mask[cell] != 0;
    }
    __device__ real share(const WindowGeometry &geometry, int64_t pixel) const {
        real count = mask ? counts[pixel] : (real)cells_under(geometry, pixel).volume();
        return count > 0 ? 1 / count : 0;
    }
};

CellCounts count_cells(const Task &task, WindowGeometry geometry, const Value *pooled) {
    const real *mask = task.input(1);
    if (!mask) return {};
    real *counts = take(task, task.height(pooled));
    for_each(task, task.height(pooled), [=] __device__(int64_t pixel) {
        int count = 0;
        cells_under(geometry, pixel).visit([&](int64_t cell) {
            count += mask[cell] != 0;
            return true;
        });
        counts[pixel] = (real)count;
    });
    return {mask, counts};
}

void average_pool(const Task &task) {
    const real *x = task.input(0);
    real *y = task.output(0);
    WindowGeometry geometry(task.op.attributes.window);
    CellCounts cells = count_cells(task, geometry, task.op.outputs[0]);
    Divisor channels = width_of(task.op.outputs[0]);
    for_each(task, task.count(task.op.outputs[0]), [=] __device__(int64_t at) {
        int64_t pixel = at, channel = channels.peel(pixel);
        real sum = 0;
        cells_under(geometry, pixel).visit([&](int64_t cell) {
            if (cells.counts_cell(cell)) sum += x[cell * channels.size + channel];
            return true;
        });
        y[at] = sum * cells.share(geometry, pixel);
    });
}

void average_pool_grad(const Task &task) {
    const real *dy = task.input(0);
    real *dx = task.output(0);
    WindowGeometry geometry(task.op.attributes.window);
    CellCounts cells = count_cells(task, geometry, task.op.inputs[0]);
    ChannelGroups groups(task, task.op.outputs[0]);
    for_each(task, groups.count, [=] __device__(int64_t cell) {
        int64_t first = groups.per_place.peel(cell), channels = groups.channels;
        real sums[ITEMS_PER_THREAD] = {};
        pixels_over(geometry, cell).visit([&](int64_t pixel) {
            if (!cells.counts_cell(cell)) return false;
            real share = cells.share(geometry, pixel);
            groups.for_each_channel(
                first, [&](int item, int64_t channel) { sums[item] += share * dy[pixel * channels + channel]; });
            return true;
        });
        groups.for_each_channel(first, [&](int item, int64_t channel) { dx[cell * channels + channel] = sums[item]; });
    });
}

} // namespace
