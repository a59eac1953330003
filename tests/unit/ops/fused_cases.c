#include "tests/unit/ops/fused_cases.h"

#include "tests/unit/ops/networks.h"

static Value *draw_variable(Builder *builder, VariableKind kind, Shape shape, double mean) {
    Trial *trial = builder->context;
    if (kind == VARIABLE_WEIGHT) return trial_kernel(trial, shape);
    if (kind == VARIABLE_STATISTIC) return trial_statistic(trial, shape, mean, 0.3);
    return trial_variable(trial, shape, mean, 0.3);
}

static Builder builder_for(Trial *trial) {
    return (Builder){&trial->graph, trial, draw_variable};
}

/* A block whose gradient comes from two branches, and then one that halves the picture. The last has so many places
 * that the blocks of a batch norm must wait for each other. */
Value *resnet_case(Trial *trial) {
    Builder builder = builder_for(trial);
    int64_t width = trial->number == 1 ? 9 : 8, side = trial->number == 2 ? 16 : 4;
    trial->rows = 3;
    Value *x = build_block(&builder, trial_rows(trial, SHAPE(side, side, width)), width);
    return trial->number == 2 ? x : build_block(&builder, x, width + 4);
}

/* A tap is added in front, on one axis only, and behind; the last two are causal, and the longer needs a copy. */
Value *uneven_convolution_case(Trial *trial) {
    static const struct {
        int64_t height, width, size, stride;
    } WINDOWS[] = {{6, 4, 3, 2}, {5, 6, 3, 2}, {4, 4, 2, 1}, {3, 5, 2, 1}, {3, 6, 4, 1}};
    int64_t size = WINDOWS[trial->number].size;
    trial->rows = 2;
    Value *x = trial_rows(trial, SHAPE(WINDOWS[trial->number].height, WINDOWS[trial->number].width, 9));
    Window window = same_window(x, size, WINDOWS[trial->number].stride);
    if (trial->number > 2) window.axes[2].before = size - 1;
    Value *kernel = trial_kernel(trial, SHAPE(size, size, 9, 7));
    Value *y = op_convolve(&trial->graph, x, kernel, trial_variable(trial, SHAPE(7), 0, 0.5), window);
    return op_activation(&trial->graph, y, ACTIVATION_TANH);
}

Value *pointwise_convolution_case(Trial *trial) {
    Builder builder = builder_for(trial);
    trial->rows = 2;
    Value *x = build_convolution(&builder, trial_rows(trial, SHAPE(3, 2, 8 + trial->number)), 16, 1, 1);
    return build_convolution(&builder, op_activation(&trial->graph, x, ACTIVATION_RELU), 5, 1, 1);
}

/* With vectors of channels and without, and with two filters to a channel. The last has a sum that blocks share. */
Value *depthwise_case(Trial *trial) {
    Builder builder = builder_for(trial);
    int64_t channels = trial->number % 3 == 1 ? 5 : 8, filters = trial->number == 2 ? 2 * channels : channels;
    trial->rows = 2;
    Value *x = trial_rows(trial, SHAPE(trial->number == 5 ? 20 : 5, 6, 4));
    x = build_convolution(&builder, x, channels, 1, 1);
    Window window = same_window(x, 3, 1 + (trial->number == 3 || trial->number == 4));
    window.groups = channels;
    Value *kernel = trial_kernel(trial, SHAPE(3, 3, 1, filters));
    Value *y = op_convolve(&trial->graph, x, kernel, trial_variable(trial, SHAPE(filters), 0, 0.5), window);
    return op_activation(&trial->graph, y, ACTIVATION_TANH);
}

/* The most taps that a byte can name, and more. */
Value *large_pool_case(Trial *trial) {
    int64_t side = 16 + trial->number;
    trial->rows = 2;
    Value *x = trial_rows(trial, SHAPE(side, side, 4));
    return op_max_pool(&trial->graph, x, same_window(x, side, side));
}

/* More kernels than one launch packs, and in the second a ReLU's mask of more than 128 bits. */
Value *deep_perceptron_case(Trial *trial) {
    Builder builder = builder_for(trial);
    trial->rows = 9;
    Value *x = trial_input(trial, SHAPE(8));
    for (int layer = 0; layer < 4; layer++)
        x = build_dense(&builder, x, trial->number && layer == 1 ? 131 : 24, ACTIVATION_RELU);
    return build_dense(&builder, x, 3, ACTIVATION_LINEAR);
}
