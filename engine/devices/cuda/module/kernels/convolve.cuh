/* Convolution: the copies to and from cuDNN's layouts, and plain kernels for what it has no deterministic way to do. */
#pragma once

#include "engine/devices/cuda/module/convolver.h"
#include "engine/devices/cuda/module/kernels/elementwise.cuh"
#include "engine/devices/cuda/module/kernels/windows.cuh"

namespace {

/* The wanted operand is written, and the other two are read. The kernel is [taps, channels of a group, filters]. */
struct Operands {
    real *x, *kernel, *y;
    const real *bias;
    Activation activation;
};

/* Lays each picture's places into a frame of other lengths, `before` from its start. It is a window of one tap. */
WindowGeometry framing(const Window &window, const CudnnLayout &layout, bool is_x) {
    Window frame = {};
    for (int i = 0; i < WINDOW_AXES; i++) {
        const WindowAxis &axis = window.axes[i];
        frame.axes[i] = is_x ? WindowAxis{axis.input, layout.lengths[i], 1, 1, 1, layout.is_padded ? axis.before : 0}
                             : WindowAxis{axis.output, axis.output, 1, 1, 1, 0};
    }
    return WindowGeometry(frame);
}

/* x or y, as the engine has it and as cuDNN does. */
struct CudnnTensor {
    WindowGeometry frame;
    int64_t pictures, channels;
    bool is_padded, has_channels_first;
    real *ours, *theirs;

    CudnnTensor(GpuContext &context, const Convolution &convolution, const CudnnLayout &layout, bool is_x,
                real *elements)
        : frame(framing(convolution.window, layout, is_x)), pictures(convolution.pictures),
          channels(is_x ? convolution.channels : convolution.filters), is_padded(is_x && layout.is_padded),
          has_channels_first(layout.has_channels_first && channels > 1), ours(elements),
          theirs(is_padded || has_channels_first ? take(context, pictures * frame.pixels * channels) : elements) {
    }

    __device__ real read_ours(int64_t place, int64_t channel) const {
        int64_t cell = is_padded ? frame.cell_under(place, 0) : place;
        return cell == NOWHERE ? 0 : ours[cell * channels + channel];
    }

    __device__ real read_theirs(int64_t picture, int64_t cell, int64_t channel) const {
        int64_t place = is_padded ? frame.pixel_over(cell, 0) : cell;
        if (place == NOWHERE) return 0;
        return has_channels_first ? theirs[(picture * channels + channel) * frame.pixels + place]
                                  : theirs[(picture * frame.pixels + place) * channels + channel];
    }
};

void to_cudnn(GpuContext &context, CudnnTensor tensor) {
    Divisor channels = tensor.channels;
    int64_t places = tensor.frame.pixels;
    auto read = [=] __device__(int64_t picture, int64_t place, int64_t channel) {
        return tensor.read_ours(picture * places + place, channel);
    };
    real *theirs = tensor.theirs;
    auto write = [=] __device__(int64_t picture, int64_t place, int64_t channel, real value) {
        theirs[(picture * channels.size + channel) * places + place] = value;
    };
    if (tensor.has_channels_first) return transpose(context, tensor.pictures, places, channels.size, read, write);
    if (!tensor.is_padded) return;
    for_each(context, tensor.pictures * places * channels.size, [=] __device__(int64_t at) {
        int64_t place = at, channel = channels.peel(place);
        theirs[at] = tensor.read_ours(place, channel);
    });
}

void from_cudnn(const Task &task, CudnnTensor tensor, const real *bias, Activation activation) {
    if (tensor.theirs == tensor.ours) return add_bias_and_activate(task, bias, activation);
    Divisor channels = tensor.channels, cells = tensor.frame.cells;
    real *ours = tensor.ours;
    auto read = [=] __device__(int64_t picture, int64_t channel, int64_t cell) {
        return tensor.read_theirs(picture, cell, channel);
    };
    auto write = [=] __device__(int64_t picture, int64_t channel, int64_t cell, real value) {
        ours[(picture * cells.size + cell) * channels.size + channel] =
            activate(activation, bias ? value + bias[channel] : value);
    };
    if (tensor.has_channels_first) return transpose(task, tensor.pictures, channels.size, cells.size, read, write);
    for_each(task, tensor.pictures * cells.size * channels.size, [=] __device__(int64_t picture) {
        int64_t channel = channels.peel(picture), cell = cells.peel(picture);
        write(picture, channel, cell, read(picture, channel, cell));
    });
}

/* The kernel, which cuDNN wants filter by filter. */
struct CudnnFilters {
    Divisor taps;
    int64_t channels, count, size; /* the first of one group, and the last of one filter */
    bool has_channels_first;
    real *theirs;

    CudnnFilters(GpuContext &context, const Convolution &convolution, const CudnnLayout &layout)
        : taps(WindowGeometry(convolution.window).taps), channels(convolution.channels / convolution.window.groups),
          count(convolution.filters), size(taps.size * channels), has_channels_first(layout.has_channels_first),
          theirs(take(context, count * size)) {
    }

    __device__ int64_t in_ours(int64_t filter, int64_t element) const {
        if (!has_channels_first) return element * count + filter;
        int64_t channel = element, tap = taps.peel(channel);
        return (tap * channels + channel) * count + filter;
    }
};

void to_cudnn(GpuContext &context, CudnnFilters filters, const real *kernel) {
    auto read = [=] __device__(int64_t, int64_t element, int64_t filter) {
        return kernel[filters.in_ours(filter, element)];
    };
    auto write = [=] __device__(int64_t, int64_t element, int64_t filter, real value) {
        filters.theirs[filter * filters.size + element] = value;
    };
    transpose(context, 1, filters.size, filters.count, read, write);
}

void from_cudnn(GpuContext &context, CudnnFilters filters, Accumulator dkernel) {
    auto read = [=] __device__(int64_t, int64_t filter, int64_t element) {
        return filters.theirs[filter * filters.size + element];
    };
    auto write = [=] __device__(int64_t, int64_t filter, int64_t element, real value) {
        dkernel.put(filters.in_ours(filter, element), value);
    };
    transpose(context, 1, filters.count, filters.size, read, write);
}

void convolve_by_method(const Task &task, const Convolution &convolution, Method &method, Operands operands) {
    Wanted wanted = convolution.wanted;
    scratch_reset(task);
    CudnnTensor x(task, convolution, method.layout, true, operands.x);
    CudnnTensor y(task, convolution, method.layout, false, operands.y);
    CudnnFilters filters(task, convolution, method.layout);
    if (wanted != Wanted::X) to_cudnn(task, x);
    if (wanted != Wanted::Y) to_cudnn(task, y);
    if (wanted != Wanted::KERNEL) to_cudnn(task, filters, operands.kernel);
    convolver_run(task, convolution, method, x.theirs, filters.theirs, y.theirs);
    if (method.was_refused) return;
    if (wanted == Wanted::KERNEL) return from_cudnn(task, filters, Accumulator(task, 0));
    from_cudnn(task, wanted == Wanted::X ? x : y, operands.bias, operands.activation);
}

/* Each element of the kernel joins a cell's channel to a pixel's filter. A convolution carries values that way, and its
 * transpose the other. */
void carry_plainly(const Task &task, const Convolution &convolution, Operands operands) {
    WindowGeometry geometry(convolution.window);
    bool is_transpose = convolution.wanted == Wanted::X;
    int64_t groups = convolution.window.groups, filters = convolution.filters,
            group_channels = convolution.channels / groups;
    const real *from = is_transpose ? operands.y : operands.x;
    real *to = task.output(0);
    Divisor to_width = width_of(task.op.outputs[0]), to_group = to_width.size / groups;
    int64_t from_width = is_transpose ? filters : convolution.channels, from_group = from_width / groups;
    for_each(task, task.count(task.op.outputs[0]), [=] __device__(int64_t at) {
        int64_t place = at, own = to_width.peel(place), group = own, in_group = to_group.peel(group);
        const real *weights = operands.kernel + (is_transpose ? in_group * filters + group * from_group : own);
        real sum = operands.bias ? operands.bias[own] : 0;
        for (int64_t tap = 0; tap < geometry.taps; tap++, weights += group_channels * filters) {
            int64_t other = is_transpose ? geometry.pixel_over(place, tap) : geometry.cell_under(place, tap);
            for (int64_t i = 0; other != NOWHERE && i < from_group; i++)
                sum += weights[is_transpose ? i : i * filters] * from[other * from_width + group * from_group + i];
        }
        to[at] = activate(operands.activation, sum);
    });
}

void correlate_plainly(const Task &task, const Convolution &convolution, Operands operands) {
    WindowGeometry geometry(convolution.window);
    int64_t channels = convolution.channels;
    Divisor filters = convolution.filters, group_filters = filters.size / convolution.window.groups,
            group_channels = channels / convolution.window.groups;
    Accumulator dkernel(task, 0);
    auto terms = [=] __device__(int64_t element) {
        int64_t tap = element, filter = filters.peel(tap);
        int64_t channel = group_filters.quotient(filter) * group_channels.size + group_channels.peel(tap);
        return [=](int64_t pixel) {
            int64_t cell = geometry.cell_under(pixel, tap);
            return Pair<real>{
                cell == NOWHERE ? 0 : operands.x[cell * channels + channel] * operands.y[pixel * filters.size + filter],
                0};
        };
    };
    sum_columns(task, convolution.pictures * geometry.pixels, task.count(task.op.outputs[0]), terms,
                [=] __device__(int64_t element, Pair<double> sums) { dkernel.put(element, (real)sums.first); });
}

/* A first layer's kernel has few elements, each a sum over very many pixels. That is a sum down columns, which needs no
 * product to fill the GPU; and copying out the patches spares each term its search for a cell. */
void correlate_patches(const Task &task, const Convolution &convolution, Operands operands) {
    WindowGeometry geometry(convolution.window);
    Divisor channels = convolution.channels, filters = convolution.filters, size = geometry.taps * channels.size;
    int64_t pixels = convolution.pictures * geometry.pixels;
    real *patches = take(task, pixels * size.size);
    for_each(task, pixels * size.size, [=] __device__(int64_t at) {
        int64_t pixel = at, tap = size.peel(pixel), channel = channels.peel(tap),
                cell = geometry.cell_under(pixel, tap);
        patches[at] = cell == NOWHERE ? 0 : operands.x[cell * channels.size + channel];
    });
    Accumulator dkernel(task, 0);
    auto terms = [=] __device__(int64_t element) {
        int64_t filter = filters.peel(element);
        return [=](int64_t pixel) {
            return Pair<real>{patches[pixel * size.size + element] * operands.y[pixel * filters.size + filter], 0};
        };
    };
    sum_columns(task, pixels, size.size * filters.size, terms,
                [=] __device__(int64_t element, Pair<double> sums) { dkernel.put(element, (real)sums.first); });
}

bool has_small_patches(const Convolution &convolution) {
    enum { MOST_PATCH_ELEMENTS = 32 };
    return convolution.window.groups == 1 &&
           WindowGeometry(convolution.window).taps * convolution.channels <= MOST_PATCH_ELEMENTS;
}

void convolve(const Task &task) {
    Wanted wanted = Wanted(task.op.kind);
    const Op &op = task.op;
    real *first = (real *)task.input(0), *second = (real *)task.input(1), *result = task.output(0);
    Operands operands = {first, second, result, task.input(2), op.attributes.activation};
    const Value *x = op.inputs[0], *y = op.outputs[0];
    if (wanted == Wanted::X) {
        operands = {result, second, first, task.input(2), ACTIVATION_LINEAR};
        std::swap(x, y);
    } else if (wanted == Wanted::KERNEL) {
        operands = {first, result, second, nullptr, ACTIVATION_LINEAR};
        y = op.inputs[1];
    }
    Convolution convolution = {x->type, wanted, op.attributes.window, task.tensors(x), width_of(x), width_of(y)};
    if (wanted == Wanted::KERNEL && has_small_patches(convolution))
        return correlate_patches(task, convolution, operands);
    bool is_done = false;
    for (Method &method : convolver_methods(task, convolution)) {
        if (!method.was_refused) convolve_by_method(task, convolution, method, operands);
        if ((is_done = !method.was_refused)) break;
    }
    if (!is_done && wanted == Wanted::KERNEL) correlate_plainly(task, convolution, operands);
    if (!is_done && wanted != Wanted::KERNEL) carry_plainly(task, convolution, operands);
    if (wanted == Wanted::Y) finish_activation(task);
}

constexpr auto convolve_transpose = convolve, convolve_kernel_grad = convolve;

} // namespace
