/* Convolution. The operands come as cuDNN mostly wants them (see rewrite/pack.c). Here are the copies for when it wants
 * channels first or even padding, and plain kernels for what it has no deterministic way to do. */
#pragma once

#include "engine/devices/cuda/module/convolver.h"
#include "engine/devices/cuda/module/kernels/depthwise.cuh"

namespace {

/* The wanted operand is written, and the other two are read. The kernel is [filters, taps, channels of a group]. */
struct Operands {
    Tensor x, kernel, y, bias;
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
    Tensor ours, theirs;

    CudnnTensor(GpuContext &context, const Convolution &convolution, const CudnnLayout &layout, bool is_x,
                Tensor elements)
        : frame(framing(convolution.window, layout, is_x)), pictures(convolution.pictures),
          channels(is_x ? convolution.channels : convolution.filters), is_padded(is_x && layout.is_padded),
          has_channels_first(layout.has_channels_first && channels > 1), ours(elements),
          theirs(is_padded || has_channels_first
                     ? take_tensor(context, elements.type(), pictures * frame.pixels * channels)
                     : elements) {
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
    Tensor theirs = tensor.theirs;
    auto write = [=] __device__(int64_t picture, int64_t place, int64_t channel, real value) {
        theirs.set((picture * channels.size + channel) * places + place, value);
    };
    if (tensor.has_channels_first) return transpose(context, tensor.pictures, places, channels.size, read, write);
    if (!tensor.is_padded) return;
    for_each(context, tensor.pictures * places * channels.size, [=] __device__(int64_t at) {
        int64_t place = at, channel = channels.peel(place);
        theirs.set(at, tensor.read_ours(place, channel));
    });
}

void from_cudnn(const Task &task, CudnnTensor tensor, Tensor bias, Activation activation) {
    if (tensor.theirs.elements == tensor.ours.elements) return add_bias_and_activate(task, bias, activation);
    Divisor channels = tensor.channels, cells = tensor.frame.cells;
    Tensor ours = tensor.ours;
    auto read = [=] __device__(int64_t picture, int64_t channel, int64_t cell) {
        return tensor.read_theirs(picture, cell, channel);
    };
    auto write = [=] __device__(int64_t picture, int64_t channel, int64_t cell, real value) {
        ours.set((picture * cells.size + cell) * channels.size + channel,
                 activate(activation, bias ? value + bias[channel] : value));
    };
    if (tensor.has_channels_first) return transpose(task, tensor.pictures, channels.size, cells.size, read, write);
    for_each(task, tensor.pictures * cells.size * channels.size, [=] __device__(int64_t picture) {
        int64_t channel = channels.peel(picture), cell = cells.peel(picture);
        write(picture, channel, cell, read(picture, channel, cell));
    });
}

/* Transposes each filter, which is [height, width]. */
void turn_filters(GpuContext &context, Tensor to, Tensor from, int64_t filters, int64_t height, int64_t width) {
    auto read = [=] __device__(int64_t filter, int64_t row, int64_t column) {
        return from[(filter * height + row) * width + column];
    };
    auto write = [=] __device__(int64_t filter, int64_t row, int64_t column, real value) {
        to.set((filter * width + column) * height + row, value);
    };
    transpose(context, filters, height, width, read, write);
}

void convolve_by_method(const Task &task, const Convolution &convolution, Method &method, Operands operands) {
    Wanted wanted = convolution.wanted;
    scratch_reset(task);
    CudnnTensor x(task, convolution, method.layout, true, operands.x);
    CudnnTensor y(task, convolution, method.layout, false, operands.y);
    int64_t filters = convolution.filters, taps = WindowGeometry(convolution.window).taps;
    int64_t channels = convolution.channels / convolution.window.groups;
    bool is_turned = method.layout.has_channels_first && taps > 1 && channels > 1;
    Tensor kernel = is_turned ? take_tensor(task, convolution.type, filters * taps * channels) : operands.kernel;
    if (wanted != Wanted::X) to_cudnn(task, x);
    if (wanted != Wanted::Y) to_cudnn(task, y);
    if (wanted != Wanted::KERNEL && is_turned) turn_filters(task, kernel, operands.kernel, filters, taps, channels);
    convolver_run(task, convolution, method, x.theirs.elements, kernel.elements, y.theirs.elements);
    if (method.was_refused) return;
    if (wanted != Wanted::KERNEL)
        return from_cudnn(task, wanted == Wanted::X ? x : y, operands.bias, operands.activation);
    if (is_turned) turn_filters(task, operands.kernel, kernel, filters, channels, taps);
}

/* Each element of the kernel joins a cell's channel to a pixel's filter. A convolution carries values that way, and its
 * transpose the other. */
void carry_plainly(const Task &task, const Convolution &convolution, Operands operands) {
    WindowGeometry geometry(convolution.window);
    bool is_transpose = convolution.wanted == Wanted::X;
    int64_t groups = convolution.window.groups, group_channels = convolution.channels / groups;
    int64_t filter_size = geometry.taps * group_channels;
    Tensor from = is_transpose ? operands.y : operands.x, to = task.any_output(0);
    Divisor to_width = width_of(task.op.outputs[0]), to_group = to_width.size / groups;
    int64_t from_width = is_transpose ? convolution.filters : convolution.channels, from_group = from_width / groups;
    for_each(task, task.count(task.op.outputs[0]), [=] __device__(int64_t at) {
        int64_t place = at, own = to_width.peel(place), group = own, in_group = to_group.peel(group);
        int64_t first = is_transpose ? group * from_group * filter_size + in_group : own * filter_size;
        real sum = operands.bias ? operands.bias[own] : 0;
        for (int64_t tap = 0; tap < geometry.taps; tap++, first += group_channels) {
            int64_t other = is_transpose ? geometry.pixel_over(place, tap) : geometry.cell_under(place, tap);
            for (int64_t i = 0; other != NOWHERE && i < from_group; i++)
                sum += operands.kernel[first + (is_transpose ? i * filter_size : i)] *
                       from[other * from_width + group * from_group + i];
        }
        to.set(at, activate(operands.activation, sum));
    });
}

void correlate_plainly(const Task &task, const Convolution &convolution, Operands operands) {
    WindowGeometry geometry(convolution.window);
    int64_t channels = convolution.channels, filters = convolution.filters;
    Divisor taps = geometry.taps, group_filters = filters / convolution.window.groups,
            group_channels = channels / convolution.window.groups;
    auto terms = [=] __device__(int64_t filter) {
        int64_t in_group = group_channels.peel(filter), tap = taps.peel(filter);
        int64_t channel = group_filters.quotient(filter) * group_channels.size + in_group;
        return [=](int64_t pixel) {
            int64_t cell = geometry.cell_under(pixel, tap);
            return Pair<real>{
                cell == NOWHERE ? 0 : operands.x[cell * channels + channel] * operands.y[pixel * filters + filter], 0};
        };
    };
    sum_columns(task, convolution.pictures * geometry.pixels, task.count(task.op.outputs[0]), terms,
                [=] __device__(int64_t element, Pair<double> sums) { operands.kernel.set(element, (real)sums.first); });
}

void patches(const Task &task) {
    WindowGeometry geometry(task.op.attributes.window);
    Tensor x = task.any_input(0);
    Divisor channels = width_of(task.op.inputs[0]), width = width_of(task.op.outputs[0]);
    fill(task, task.any_output(0), task.count(task.op.outputs[0]), [=] __device__(int64_t pixel) {
        int64_t tap = width.peel(pixel), channel = channels.peel(tap);
        int64_t cell = tap < geometry.taps ? geometry.cell_under(pixel, tap) : (int64_t)NOWHERE;
        return cell == NOWHERE ? 0 : x[cell * channels.size + channel];
    });
}

void convolve_packed(const Task &task, const Value *x, const Value *y) {
    Wanted wanted = Wanted(task.op.kind);
    Tensor first = task.any_input(0), second = task.any_input(1), bias = task.any_input(2), result = task.any_output(0);
    Operands operands = {first, second, result, bias, task.op.attributes.activation};
    if (wanted == Wanted::X) operands = {result, second, first, bias, ACTIVATION_LINEAR};
    if (wanted == Wanted::KERNEL) operands = {first, result, second, Tensor(), ACTIVATION_LINEAR};
    Convolution convolution = {x->type, wanted, task.op.attributes.window, task.tensors(x), width_of(x), width_of(y)};
    bool is_done = false;
    for (Method &method : convolver_methods(task, convolution)) {
        if (!method.was_refused) convolve_by_method(task, convolution, method, operands);
        if ((is_done = !method.was_refused)) break;
    }
    if (!is_done && wanted == Wanted::KERNEL) correlate_plainly(task, convolution, operands);
    if (!is_done && wanted != Wanted::KERNEL) carry_plainly(task, convolution, operands);
}

void convolve(const Task &task) {
    const Op &op = task.op;
    const Value *x = op.inputs[0], *y = op.kind == OP_CONVOLVE_KERNEL_GRAD ? op.inputs[1] : op.outputs[0];
    if (op.kind == OP_CONVOLVE_TRANSPOSE) std::swap(x, y);
    if (is_depthwise(&op))
        depthwise(task, y);
    else
        convolve_packed(task, x, y);
    if (op.kind == OP_CONVOLVE) finish_activation(task);
}

constexpr auto convolve_transpose = convolve, convolve_kernel_grad = convolve;

} // namespace
