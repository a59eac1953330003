/* Depthwise convolution, for which cuDNN takes 15 times as long as the memory needs. The kernel is [taps, filters], and
 * a channel has `multiplier` filters side by side. A thread takes a vector of channels if that is 1. */
#pragma once

#include "engine/devices/cuda/module/kernels/elementwise.cuh"
#include "engine/devices/cuda/module/kernels/windows.cuh"

namespace {

struct Depthwise {
    WindowGeometry geometry;
    int64_t channels;
    Divisor filters, multiplier;

    Depthwise(const Task &task, const Value *y)
        : geometry(task.op.attributes.window), channels(task.op.attributes.window.groups), filters(width_of(y)),
          multiplier(filters.size / channels) {
    }
};

template <int N> void convolve_depthwise_by(const Task &task, Depthwise of) {
    Tensor x = task.any_input(0), kernel = task.input(1), bias = task.input(2), y = task.any_output(0);
    Activation activation = task.op.attributes.activation;
    for_each(task, task.count(task.op.outputs[0]) / N, [=] __device__(int64_t vector) {
        int64_t pixel = vector * N, filter = of.filters.peel(pixel), channel = of.multiplier.quotient(filter);
        Vector<N> sums = bias.load_or<N>(filter, 0);
        of.geometry.for_each_cell_under(pixel, [&](int tap, int64_t cell) {
            Vector<N> own = x.load<N>(cell * of.channels + channel);
            Vector<N> weights = kernel.load<N>(tap * of.filters.size + filter);
            sums = vector_of<N>([&](int i) { return sums[i] + own[i] * weights[i]; });
        });
        y.store(vector * N, vector_of<N>([&](int i) { return activate(activation, sums[i]); }));
    });
}

template <int N> void transpose_depthwise_by(const Task &task, Depthwise of) {
    Tensor y = task.any_input(0), kernel = task.input(1), bias = task.input(2), x = task.any_output(0);
    Divisor channels = of.channels;
    for_each(task, task.count(task.op.outputs[0]) / N, [=] __device__(int64_t vector) {
        int64_t cell = vector * N, channel = channels.peel(cell), first = channel * of.multiplier.size;
        Vector<N> sums = bias.load_or<N>(channel, 0);
        of.geometry.for_each_pixel_over(cell, [&](int tap, int64_t pixel) {
            for (int64_t filter = first; filter < first + of.multiplier.size; filter++) {
                Vector<N> own = y.load<N>(pixel * of.filters.size + filter);
                Vector<N> weights = kernel.load<N>(tap * of.filters.size + filter);
                sums = vector_of<N>([&](int i) { return sums[i] + own[i] * weights[i]; });
            }
        });
        x.store(vector * N, sums);
    });
}

/* A sum over the pixels for each element of the kernel. All the taps take the same pixels at about the same time, so
 * all but one find them in the cache. */
template <int N> struct DepthwiseCorrelation {
    Depthwise of;
    Tensor x, dy;
    Accumulator dkernel;

    __device__ Pair<Fetched<N>> fetch(int64_t pixel, int64_t element) const {
        int64_t tap = element, filter = of.filters.peel(tap), cell = of.geometry.cell_under(pixel, tap);
        if (cell == NOWHERE) return {};
        return {x.fetch<N>(cell * of.channels + of.multiplier.quotient(filter)),
                dy.fetch<N>(pixel * of.filters.size + filter)};
    }
    __device__ auto terms(int64_t) const {
        return [=](int64_t, const Pair<Fetched<N>> &fetched) {
            Vector<N> own = x.decode(fetched.first), slope = dy.decode(fetched.second);
            return Pair<Vector<N>>{vector_of<N>([&](int i) { return own[i] * slope[i]; })};
        };
    }
    __device__ void finish(int64_t element, Pair<double> totals) const {
        dkernel.put(element, (real)totals.first);
    }
};

template <int N> void depthwise_by(const Task &task, Depthwise of) {
    if (task.op.kind == OP_CONVOLVE) return convolve_depthwise_by<N>(task, of);
    if (task.op.kind == OP_CONVOLVE_TRANSPOSE) return transpose_depthwise_by<N>(task, of);
    DepthwiseCorrelation<N> sum = {of, task.any_input(0), task.any_input(1), Accumulator(task, 0)};
    sum_vectors<N>(task, task.height(task.op.inputs[1]), task.count(task.op.outputs[0]), sum);
}

/* For any of the three ops, whose operand on the filters' side is y. */
void depthwise(const Task &task, const Value *y) {
    Depthwise of(task, y);
    BY_VECTORS(of.multiplier.size == 1 ? of.channels : 1, depthwise_by, task, of);
}

} // namespace
