#include "tests/unit/ops/networks.h"

#include "engine/base/memory.h"

Value *build_dense(Builder *builder, Value *x, int64_t units, Activation activation) {
    Value *kernel = builder->variable(builder, VARIABLE_WEIGHT, SHAPE(shape_last(x->shape), units), 0);
    Value *bias = builder->variable(builder, VARIABLE_PARAMETER, SHAPE(units), 0);
    return op_activation(builder->graph, op_matmul(builder->graph, x, NULL, kernel, bias), activation);
}

Window same_window(const Value *x, int64_t size, int64_t stride) {
    Window window = {{{1, 1, 1, 1, 1}}, 1};
    for (int i = 0; i < 2; i++) {
        int64_t input = x->shape.sizes[i], output = size_divide_up(input, stride);
        int64_t padding = size_max(0, (output - 1) * stride + size - input);
        window.axes[1 + i] = (WindowAxis){input, output, size, stride, 1, padding / 2};
    }
    return window;
}

Value *build_convolution(Builder *builder, Value *x, int64_t filters, int64_t size, int64_t stride) {
    Value *kernel = builder->variable(builder, VARIABLE_WEIGHT, SHAPE(size, size, shape_last(x->shape), filters), 0);
    return op_convolve(builder->graph, x, kernel, NULL, same_window(x, size, stride));
}

static Value *batch_norm(Builder *builder, Value *x) {
    Shape shape = SHAPE(shape_last(x->shape));
    Normalization by = {.gamma = builder->variable(builder, VARIABLE_PARAMETER, shape, 1), .epsilon = 1e-3};
    by.beta = builder->variable(builder, VARIABLE_PARAMETER, shape, 0);
    by.mean = builder->variable(builder, VARIABLE_STATISTIC, shape, 0);
    by.variance = builder->variable(builder, VARIABLE_STATISTIC, shape, 1);
    return op_batch_norm(builder->graph, x, by, 0.9);
}

static Value *relu(Builder *builder, Value *x) {
    return op_activation(builder->graph, x, ACTIVATION_RELU);
}

Value *build_block(Builder *builder, Value *x, int64_t width) {
    int64_t stride = width > shape_last(x->shape) ? 2 : 1;
    Value *y = relu(builder, batch_norm(builder, build_convolution(builder, x, width, 3, stride)));
    y = batch_norm(builder, build_convolution(builder, y, width, 3, 1));
    if (stride > 1) x = batch_norm(builder, build_convolution(builder, x, width, 1, stride));
    return relu(builder, op_add(builder->graph, y, x));
}

Value *build_resnet(Builder *builder, Value *x, const int64_t *widths) {
    x = relu(builder, batch_norm(builder, build_convolution(builder, x, widths[0], 3, 1)));
    for (; *widths; widths++)
        x = build_block(builder, x, *widths);
    x = op_average_pool(builder->graph, x, NULL, same_window(x, x->shape.sizes[0], x->shape.sizes[0]));
    return build_dense(builder, op_reshape(builder->graph, x, SHAPE(shape_last(x->shape))), 10, ACTIVATION_LINEAR);
}
