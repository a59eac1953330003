/* Convolutions in one, two and three dimensions, and the transposed one. */
#include "engine/families/network/layers/registry.h"
#include "engine/families/network/layers/windows.h"

static const Field TRANSPOSE_FIELDS[] = {
    INCLUDE(LAYER_FIELDS),
    {FIELD(LayerSpec, filters), REQUIRED, "The channels of its output.", BETWEEN(1, MOST_UNITS)},
    PER_AXIS_FIELD(kernel_size, REQUIRED, "The window's length."),
    PER_AXIS_FIELD(strides, "1", "The step between windows."),
    PADDING_FIELD,
    PER_AXIS_FIELD(dilation_rate, "1", "The step between a window's cells."),
    ACTIVATION_FIELD("\"linear\""),
    INCLUDE(KERNEL_FIELDS),
    {0},
};

static const Field FIELDS[] = {
    INCLUDE(TRANSPOSE_FIELDS),
    {FIELD(LayerSpec, groups), "1", "Splits the channels and the filters into groups that do not mix.",
     BETWEEN(1, MOST_UNITS)},
    {0},
};

static bool read_steps(const LayerCall *call, WindowSteps *steps) {
    return window_integers(call, "kernel_size", call->config->kernel_size, NULL, steps->sizes) &&
           window_integers(call, "strides", call->config->strides, NULL, steps->strides) &&
           window_integers(call, "dilation_rate", call->config->dilation_rate, NULL, steps->dilations);
}

static Shape kernel_shape(const LayerCall *call, const WindowSteps *steps, int64_t channels, int64_t filters) {
    Shape shape = {0};
    while (shape.rank < call->type->axes) {
        shape.sizes[shape.rank] = steps->sizes[shape.rank];
        shape.rank++;
    }
    shape.sizes[shape.rank++] = channels;
    shape.sizes[shape.rank++] = filters;
    return shape;
}

static Signal build_convolution(const LayerCall *call) {
    Value *x = window_input(call), *kernel, *bias;
    WindowSteps steps;
    Window window;
    if (!x || !read_steps(call, &steps) || !window_over(call, x, steps, &window)) return (Signal){0};
    int64_t channels = shape_last(x->shape), filters = call->config->filters;
    window.groups = call->config->groups;
    if (channels % window.groups || filters % window.groups)
        return layer_refuse(call, "cannot split the channels of %s and its %lld filters into %lld equal groups",
                            shape_text(x->shape).text, (long long)filters, (long long)window.groups);
    Shape shape = kernel_shape(call, &steps, channels / window.groups, filters);
    if (!layer_kernel_and_bias(call, shape, SHAPE(filters), &kernel, &bias)) return (Signal){0};
    return (Signal){layer_activate(call, op_convolve(call->graph, x, kernel, bias, window))};
}

static Signal build_transpose(const LayerCall *call) {
    Value *x = window_input(call), *kernel, *bias;
    WindowSteps steps;
    Window window;
    if (!x || !read_steps(call, &steps) || !window_under(call, x, steps, &window)) return (Signal){0};
    int64_t filters = call->config->filters;
    Shape shape = kernel_shape(call, &steps, filters, shape_last(x->shape));
    if (!layer_kernel_and_bias(call, shape, SHAPE(filters), &kernel, &bias)) return (Signal){0};
    return (Signal){layer_activate(call, op_convolve_transpose(call->graph, x, kernel, bias, window))};
}

const LayerType CONV1D_LAYER = {
    {"conv1d", FIELDS, "A convolution along steps."}, "Conv1D", build_convolution, .axes = 1};
const LayerType CONV2D_LAYER = {
    {"conv2d", FIELDS, "A convolution over a picture."}, "Conv2D", build_convolution, .axes = 2};
const LayerType CONV3D_LAYER = {
    {"conv3d", FIELDS, "A convolution through a volume."}, "Conv3D", build_convolution, .axes = 3};
const LayerType CONV2D_TRANSPOSE_LAYER = {
    {"conv2d_transpose", TRANSPOSE_FIELDS, "The adjoint of conv2d, whose strides make a picture larger."},
    "Conv2DTranspose",
    build_transpose,
    .axes = 2,
};
