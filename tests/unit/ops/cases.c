/* The one table of op cases. A new op needs a case here and a function in reference/.
 *
 * C leaves the order of arguments open, so no call here has two that draw: a trial is the same with any compiler. */
#include "engine/graph/transformer_ops.h"
#include "tests/unit/ops/check.h"
#include "tests/unit/ops/gp_cases.h"
#include "tests/unit/ops/transformer_cases.h"

enum { ACTIVATIONS = ACTIVATION_SOFTMAX + 1, LOSSES = LOSS_ONE_VS_REST + 1, CELLS = CELL_GRU + 1 };

#define ANY(least, most) draw_between(&trial->choices, least, most)
#define ONE_OF(...) DRAW_ONE_OF(&trial->choices, __VA_ARGS__)
#define MAYBE() draw_chance(&trial->choices, 0.5)

/* Around the widths of vectors and of panels. */
static int64_t any_width(Trial *trial) {
    int64_t round = ONE_OF(2, 4, 8, 16, 32, 48, 64, 80);
    return round + ANY(-1, 1);
}

/* A picture's, a sequence's or a plain row's axes before the last. */
static Shape any_shape(Trial *trial, int least_rank, int most_rank) {
    Shape shape = {.rank = (int)ANY(least_rank, most_rank)};
    for (int axis = 0; axis < shape.rank - 1; axis++)
        shape.sizes[axis] = ANY(1, 4);
    return shape_with_last(shape, any_width(trial));
}

/* Sometimes with time folded into the rows. */
static Value *any_rows(Trial *trial, Shape shape) {
    int64_t steps = ONE_OF(1, 1, 2, 3);
    return op_view(&trial->graph, trial_rows(trial, SHAPE(steps * shape_count(shape))), steps, shape);
}

static Value *relu(Trial *trial, Value *x) {
    return op_activation(&trial->graph, x, ACTIVATION_RELU);
}

/* A ReLU has paths of its own, so every second trial gets one. */
static Value *activate(Trial *trial, Value *x) {
    return trial->number % 2 ? relu(trial, x) : op_activation(&trial->graph, x, trial->number / 2 % ACTIVATIONS);
}

static Value *dense(Trial *trial, Value *x, int64_t units) {
    Value *kernel = trial_kernel(trial, SHAPE(shape_last(x->shape), units));
    return op_matmul(&trial->graph, x, NULL, kernel, trial_bias(trial, units));
}

static Value *dense_case(Trial *trial) {
    trial->rows = 1 + trial->number;
    Value *x = trial_rows(trial, SHAPE(any_width(trial)));
    return activate(trial, dense(trial, x, any_width(trial)));
}

static Value *narrow_case(Trial *trial) {
    trial->rows = ONE_OF(1, 7, 16, 17, 50, 100);
    Value *x = trial_rows(trial, SHAPE(ONE_OF(3, 16, 37, 100, 270, 400)));
    return activate(trial, dense(trial, x, 1 + trial->number % 5));
}

static Value *few_inputs_case(Trial *trial) {
    trial->rows = ANY(1, 60);
    Value *x = trial_rows(trial, SHAPE(1 + trial->number % 5));
    return activate(trial, dense(trial, x, any_width(trial)));
}

/* Past a product's block along each side in turn, as the gradients swap the sides. */
static Value *long_side_case(Trial *trial) {
    int64_t sides[3] = {0}, steps = 3;
    for (int side = 0; side < 3; side++)
        sides[side] = side == trial->number % 3 ? ONE_OF(257, 390, 512, 530) : ONE_OF(3, 9, 16, 21, 33);
    trial->rows = size_divide_up(sides[0], steps);
    return activate(trial, dense(trial, trial_rows(trial, SHAPE(steps, sides[1])), sides[2]));
}

/* Enough work for OpenBLAS, where that is used, and more rows than a chunk takes. */
static Value *large_product_case(Trial *trial) {
    trial->rows = trial->number % 2 ? 97 : 300;
    return activate(trial, dense(trial, trial_rows(trial, SHAPE(130 + trial->number)), 90));
}

static Value *sparse_case(Trial *trial) {
    trial->rows = ANY(1, 30);
    int64_t dense_width = trial->number % 3 ? any_width(trial) : 0, sparse_width = ANY(1, 60);
    int64_t units = MAYBE() ? ANY(1, 2) : any_width(trial);
    Value *x = dense_width ? trial_rows(trial, SHAPE(dense_width)) : NULL, *sparse = trial_sparse(trial, sparse_width);
    Value *kernel = trial_variable(trial, SHAPE(dense_width + sparse_width, units), 0, 0.3);
    return activate(trial, op_matmul(&trial->graph, x, sparse, kernel, trial_bias(trial, units)));
}

/* Two to five layers, so that pairs follow each other and one may be left over; fewer rows than lanes too. */
static Value *wide_layers_case(Trial *trial) {
    Graph *graph = &trial->graph;
    trial->rows = ANY(1, 14);
    int64_t width = ANY(1, 40), sparse_width = trial->number % 3 == 2 ? ANY(1, 30) : 0;
    Value *x = (trial->number % 3 ? trial_input : trial_rows)(trial, SHAPE(1, width));
    x = op_reshape(graph, x, SHAPE(width));
    for (int layer = 0; layer < 2 + trial->number % 4; layer++, sparse_width = 0) {
        int64_t units = layer % 2 ? ANY(1, 40) : ANY(48, 110);
        Value *kernel = trial_kernel(trial, SHAPE(shape_last(x->shape) + sparse_width, units));
        x = op_matmul(graph, x, sparse_width ? trial_sparse(trial, sparse_width) : NULL, kernel,
                      trial_bias(trial, units));
        x = op_activation(graph, x, DRAW_ONE_OF(&trial->choices, ACTIVATION_RELU, ACTIVATION_TANH, ACTIVATION_GELU));
        if (MAYBE()) x = op_dropout(graph, x, 0.25);
    }
    return x;
}

static Value *densify_case(Trial *trial) {
    trial->rows = ANY(1, 9);
    Value *x = trial->number % 2 ? trial_input(trial, SHAPE(any_width(trial))) : NULL;
    return dense(trial, op_densify(&trial->graph, x, trial_sparse(trial, ANY(1, 20))), 3);
}

static Value *embed_case(Trial *trial) {
    trial->rows = ANY(1, 9);
    int64_t entries = ANY(1, 12);
    Value *ids = trial_integers(trial, SHAPE(ANY(1, 6)), -1, entries);
    return op_embed(&trial->graph, ids, trial_variable(trial, SHAPE(entries, any_width(trial)), 0, 1));
}

static Value *activation_case(Trial *trial) {
    trial->rows = trial->number < ACTIVATIONS ? 140 : 2;
    Value *x = trial_rows(trial, trial->rows > 2 ? SHAPE(ANY(2, 9)) : any_shape(trial, 1, 3));
    return op_activation(&trial->graph, op_scale(&trial->graph, x, 3), trial->number % ACTIVATIONS);
}

static Value *arithmetic_case(Trial *trial) {
    trial->rows = ANY(1, 7);
    Shape shape = any_shape(trial, 1, 3);
    Value *a = trial_rows(trial, shape), *b = trial_rows(trial, shape);
    Value *product = op_multiply(&trial->graph, op_scale(&trial->graph, a, -0.75), b);
    return activate(trial, op_add(&trial->graph, product, MAYBE() ? a : trial_input(trial, shape)));
}

/* Ops that may work in place, on values that are also their other operand or that are read again later. */
static Value *aliasing_case(Trial *trial) {
    Graph *graph = &trial->graph;
    trial->rows = ANY(1, 7);
    Shape shape = any_shape(trial, 1, 2);
    Value *values[8] = {trial_rows(trial, shape)}, *sum = values[0];
    for (int count = 1; count < (int)COUNT_OF(values); count++) {
        Value *a = values[ANY(0, count - 1)], *b = values[ANY(0, count - 1)];
        switch (ANY(0, 3)) {
        case 0: values[count] = op_scale(graph, op_add(graph, a, b), 0.5); break;
        case 1: values[count] = op_activation(graph, op_multiply(graph, a, b), ACTIVATION_TANH); break;
        case 2: values[count] = op_dropout(graph, a, 0.1); break;
        default: values[count] = op_activation(graph, a, ONE_OF(ACTIVATION_SILU, ACTIVATION_SOFTMAX)); break;
        }
        if (MAYBE()) sum = op_add(graph, values[count], sum);
    }
    return op_add(graph, sum, values[COUNT_OF(values) - 1]);
}

static Value *shared_kernel_case(Trial *trial) {
    trial->rows = ANY(1, 20);
    int64_t width = any_width(trial);
    Value *x = any_rows(trial, SHAPE(width)), *kernel = trial_kernel(trial, SHAPE(width, width));
    Value *bias = trial_bias(trial, width), *first = op_matmul(&trial->graph, x, NULL, kernel, bias);
    Value *second = op_matmul(&trial->graph, activate(trial, first), NULL, kernel, bias);
    return MAYBE() ? second : op_add(&trial->graph, first, second);
}

static Value *perceptron_case(Trial *trial) {
    trial->rows = ONE_OF(5, 32, 67);
    Value *x = trial_input(trial, SHAPE(any_width(trial)));
    for (int layer = 0; layer < 2; layer++)
        x = op_dropout(&trial->graph, relu(trial, dense(trial, x, any_width(trial))), 0.25);
    return dense(trial, x, ANY(1, 10));
}

static Value *dropout_case(Trial *trial) {
    trial->rows = ANY(1, 9);
    return op_dropout(&trial->graph, any_rows(trial, any_shape(trial, 1, 2)), 0.1 + 0.2 * trial->number);
}

static Value *augment_case(Trial *trial) {
    trial->rows = ANY(1, 5);
    double reach = 0.7 * (trial->number % 3);
    Augmentation how = {trial->number & 1, trial->number & 2, {-reach, reach}, {0, reach / 2}};
    int64_t height = ANY(1, 6), width = ANY(1, 6);
    return op_augment(&trial->graph, any_rows(trial, SHAPE(height, width, 1 + trial->number % 3)), how);
}

static Value *warp_case(Trial *trial) {
    trial->rows = ANY(1, 5);
    int64_t height = ANY(1, 6), width = ANY(1, 6), channels = 1 + trial->number % 3;
    Value *x = any_rows(trial, SHAPE(height, width, channels));
    if (trial->number % 2) return op_warp(&trial->graph, x, x->shape, (Warp){{-0.3, 0.6}});
    height = ANY(1, height);
    return op_warp(&trial->graph, x, SHAPE(height, ANY(1, width), channels), (Warp){.turns = {0, 0}});
}

static Value *join_and_slice_case(Trial *trial) {
    trial->rows = ANY(1, 5);
    Shape first = any_shape(trial, 1, 3), second = first;
    int axis = (int)ANY(0, first.rank - 1);
    second.sizes[axis] = ANY(1, 5);
    Value *a = trial_rows(trial, first), *both = op_concatenate(&trial->graph, a, trial_rows(trial, second), axis);
    axis = (int)ANY(0, first.rank - 1);
    int64_t size = ANY(1, both->shape.sizes[axis]);
    return trial->number % 2 ? both : op_slice(&trial->graph, both, axis, ANY(0, both->shape.sizes[axis] - size), size);
}

static Value *broadcast_case(Trial *trial) {
    trial->rows = ANY(1, 5);
    Shape large = any_shape(trial, 3, 3), small = large;
    for (int axis = 0; axis < large.rank; axis++)
        if ((trial->number + 1) >> axis & 1) small.sizes[axis] = 1;
    return op_broadcast(&trial->graph, any_rows(trial, small), large);
}

static Window unit_window(void) {
    WindowAxis one = {.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};
    return (Window){{one, one, one}, 1};
}

/* Sets the padding and the output's length. */
static WindowAxis padded(WindowAxis axis, int64_t before, int64_t after) {
    axis.before = before;
    axis.output = (before + axis.input + after - (axis.size - 1) * axis.dilation - 1) / axis.stride + 1;
    return axis;
}

/* Valid, either kind of same, or explicit. */
static WindowAxis any_axis(Trial *trial, int64_t most_length, int64_t most_dilation) {
    WindowAxis axis = {.size = ANY(1, 4)};
    axis.stride = ANY(1, 3);
    axis.dilation = ANY(1, most_dilation);
    axis.input = ANY(1, most_length);
    int64_t reach = (axis.size - 1) * axis.dilation + 1, explicit = ANY(0, reach - 1);
    int64_t same = size_max(0, (size_divide_up(axis.input, axis.stride) - 1) * axis.stride + reach - axis.input);
    switch (ANY(axis.input < reach, 3)) {
    case 0: return padded(axis, 0, 0);
    case 1: return padded(axis, same / 2, same - same / 2);
    case 2: return padded(axis, same - same / 2, same / 2);
    default: return padded(axis, explicit, ANY(size_max(0, reach - axis.input - explicit), reach - 1));
    }
}

/* Also gives the shapes of its input, its output and itself, each with a last axis still to be set. */
typedef struct {
    Window window;
    Shape input, output, kernel;
} Windowing;

static Windowing any_windowing(Trial *trial, int64_t most_dilation) {
    int axes = 1 + trial->number % WINDOW_AXES;
    Windowing made = {unit_window(), {axes + 1}, {axes + 1}, {axes + 2}};
    for (int i = 0; i < axes; i++) {
        WindowAxis axis = any_axis(trial, axes == 1 ? 30 : axes == 2 ? 9 : 5, most_dilation);
        made.window.axes[WINDOW_AXES - axes + i] = axis;
        made.input.sizes[i] = axis.input;
        made.output.sizes[i] = axis.output;
        made.kernel.sizes[i] = axis.size;
    }
    return made;
}

/* `channels` and `group_filters` are those of one group. */
static Value *convolution_of(Trial *trial, Windowing made, int64_t channels, int64_t group_filters, bool is_transpose) {
    int64_t groups = made.window.groups, filters = groups * group_filters;
    made.kernel.sizes[made.kernel.rank - 2] = channels;
    Value *kernel = trial_kernel(trial, shape_with_last(made.kernel, filters));
    Value *bias = trial_bias(trial, is_transpose ? groups * channels : filters);
    Shape shape = is_transpose ? shape_with_last(made.output, filters) : shape_with_last(made.input, groups * channels);
    Value *x = any_rows(trial, shape);
    if (is_transpose) return op_convolve_transpose(&trial->graph, x, kernel, bias, made.window);
    return op_convolve(&trial->graph, x, kernel, bias, made.window);
}

static Value *any_convolution(Trial *trial, bool is_transpose) {
    trial->rows = ANY(1, 4);
    Windowing made = any_windowing(trial, 2);
    made.window.groups = ONE_OF(1, 1, 2, 3);
    int64_t channels = ONE_OF(1, 2, 3, 8);
    return activate(trial, convolution_of(trial, made, channels, ONE_OF(1, 3, 8, 17), is_transpose));
}

/* Depthwise ones with and without a multiplier, and narrow groups that fill vectors evenly or straddle them. */
static Value *narrow_groups_case(Trial *trial) {
    static const int64_t GROUPS[][3] = {{16, 1, 1}, {35, 1, 1}, {19, 1, 2}, {7, 1, 5},
                                        {8, 4, 4},  {7, 3, 6},  {18, 5, 1}};
    const int64_t *sizes = GROUPS[trial->number % COUNT_OF(GROUPS)];
    trial->rows = ANY(1, 3);
    Windowing made = any_windowing(trial, 2);
    made.window.groups = sizes[0];
    return activate(trial, convolution_of(trial, made, sizes[1], sizes[2], trial->number % 4 == 3));
}

static Value *convolve_case(Trial *trial) {
    return any_convolution(trial, false);
}

static Value *convolve_transpose_case(Trial *trial) {
    return any_convolution(trial, true);
}

static Window square_window(const Value *x, int64_t size, int64_t stride, int64_t padding) {
    Window window = unit_window();
    for (int i = 0; i < 2; i++)
        window.axes[1 + i] = padded((WindowAxis){x->shape.sizes[i], 0, size, stride, 1}, padding, padding);
    return window;
}

static Value *convolve_3x3(Trial *trial, Value *x, int64_t filters, int64_t padding) {
    Value *kernel = trial_kernel(trial, SHAPE(3, 3, shape_last(x->shape), filters));
    return op_convolve(&trial->graph, x, kernel, trial_bias(trial, filters), square_window(x, 3, 1, padding));
}

static Shape any_picture(Trial *trial, int64_t least, int64_t most, int64_t channels) {
    int64_t height = ANY(least, most);
    return SHAPE(height, ANY(least, most), channels);
}

/* The usual convolution of deep networks, on odd and even pictures: many channels, or many pixels. */
static Value *three_by_three_case(Trial *trial) {
    static const int64_t CHANNELS[][2] = {{16, 16}, {16, 32}, {32, 16}, {17, 31}, {24, 40},
                                          {32, 64}, {80, 16}, {16, 80}, {64, 48}, {33, 65}};
    const int64_t *channels = CHANNELS[trial->number % COUNT_OF(CHANNELS)];
    bool is_large = channels[0] == 16 && channels[1] == 16;
    trial->rows = ANY(2, is_large ? 2 : 4);
    Value *x = trial_rows(trial, any_picture(trial, is_large ? 13 : 3, is_large ? 17 : 8, channels[0]));
    return activate(trial, convolve_3x3(trial, x, channels[1], trial->number % 3 != 2));
}

static Value *convolve_and_pool_case(Trial *trial) {
    trial->rows = ANY(1, 5);
    int64_t channels = ONE_OF(1, 3, 16), filters = ONE_OF(5, 16, 32);
    Shape shape = any_picture(trial, 5, 10, channels);
    Value *x = channels == 1 ? trial_input(trial, shape) : trial_rows(trial, shape);
    Value *y = relu(trial, convolve_3x3(trial, x, filters, MAYBE()));
    bool overlaps = trial->number % 4 == 3;
    return op_max_pool(&trial->graph, y, square_window(y, 2 + overlaps, 2, overlaps));
}

static Value *max_pool_case(Trial *trial) {
    trial->rows = ANY(1, 4);
    Windowing made = any_windowing(trial, 1);
    return op_max_pool(&trial->graph, any_rows(trial, shape_with_last(made.input, ONE_OF(1, 3, 8, 19))), made.window);
}

static Value *average_pool_case(Trial *trial) {
    trial->rows = ANY(1, 4);
    Windowing made = any_windowing(trial, 1);
    Value *mask = trial->number % 2 ? trial_integers(trial, shape_with_last(made.input, 1), 0, 1) : NULL;
    Value *x = trial_rows(trial, shape_with_last(made.input, ONE_OF(1, 3, 8, 19)));
    return op_average_pool(&trial->graph, x, mask, made.window);
}

static Value *batch_norm(Trial *trial, Value *x) {
    Shape shape = SHAPE(shape_last(x->shape));
    Normalization by = {.mean = trial_statistic(trial, shape, 0, 1), .epsilon = 1e-3};
    by.variance = trial_statistic(trial, shape, 1, 0.3);
    by.gamma = trial_variable(trial, shape, 1, 0.3);
    by.beta = trial_variable(trial, shape, 0, 0.5);
    return op_batch_norm(&trial->graph, x, by, 0.9);
}

/* Two rows leave a lane of three with none. */
static Value *batch_norm_case(Trial *trial) {
    trial->rows = ONE_OF(2, 7, 33, 70);
    Shape shape = trial->rows > 2 ? any_shape(trial, 1, 2) : SHAPE(5, any_width(trial));
    return activate(trial, batch_norm(trial, any_rows(trial, shape)));
}

static Value *residual_case(Trial *trial) {
    trial->rows = ANY(2, 4);
    int64_t channels = ONE_OF(3, 16, 19);
    Value *x = relu(trial, batch_norm(trial, trial_rows(trial, any_picture(trial, 3, 5, channels))));
    Value *y = batch_norm(trial, convolve_3x3(trial, x, channels, 1));
    Value *shortcut = trial->number % 3 ? x : batch_norm(trial, dense(trial, x, channels));
    return relu(trial, trial->number % 2 ? op_add(&trial->graph, y, shortcut) : op_add(&trial->graph, shortcut, y));
}

static Value *normalize(Trial *trial, Value *x) {
    Shape shape = SHAPE(shape_last(x->shape));
    Normalization by = {.variance = trial_statistic(trial, shape, 1, 0.3), .epsilon = 1e-3};
    if (MAYBE()) by.mean = trial_statistic(trial, shape, 0, 1);
    if (MAYBE()) by.gamma = trial_statistic(trial, shape, 1, 0.3);
    if (MAYBE()) by.beta = trial_statistic(trial, shape, 0, 1);
    return op_normalize(&trial->graph, x, by);
}

static Value *normalize_case(Trial *trial) {
    trial->rows = ANY(1, 40);
    Value *x = any_rows(trial, any_shape(trial, 1, 2)), *y = normalize(trial, x);
    return activate(trial, trial->number % 3 ? y : op_add(&trial->graph, y, x));
}

/* One of each way in which the CPU multiplies: by dots, in blocks of the depth, through OpenBLAS, by Winograd's method,
 * directly in groups, and depthwise. */
static Value *any_product(Trial *trial) {
    trial->rows = ANY(3, 4);
    switch (trial->number % 6) {
    case 0: return dense(trial, trial_rows(trial, SHAPE(20)), 2);
    case 1: return dense(trial, trial_rows(trial, SHAPE(3, 530)), any_width(trial));
    case 2: return dense(trial, trial_rows(trial, SHAPE(13, 300)), 100);
    case 3: return convolve_3x3(trial, trial_rows(trial, SHAPE(10, 11, 12)), 17, 1);
    default: break;
    }
    Windowing made = any_windowing(trial, 2);
    made.window.groups = trial->number % 2 ? 19 : 2;
    return convolution_of(trial, made, 1, trial->number % 2 ? 1 : 17, false);
}

/* What inference folds into a product, in any order, and with a second reader of a value on the way. */
static Value *epilogue_case(Trial *trial) {
    Graph *graph = &trial->graph;
    Value *y = any_product(trial), *earlier = y;
    for (int step = 0; step < 4; step++) {
        Shape shape = y->shape, channels = SHAPE(shape_last(shape));
        switch (ANY(0, step < 2 ? 3 : 6)) {
        case 0:
        case 1: y = normalize(trial, y); break;
        case 2: y = op_multiply(graph, y, op_repeat(graph, trial_variable(trial, channels, 1, 0.3), y, shape)); break;
        case 3:
            y = op_add(graph, op_view(graph, trial_input(trial, SHAPE(value_count(y, 1))), y->per_row, shape), y);
            break;
        case 4: y = op_add(graph, y, earlier); break;
        case 5: y = op_activation(graph, y, ACTIVATION_GELU); break;
        default: y = relu(trial, y); break;
        }
        if (step == 1) earlier = y;
    }
    return y;
}

static Value *layer_norm_case(Trial *trial) {
    trial->rows = ANY(1, 9);
    Value *x = any_rows(trial, any_shape(trial, 1, 2));
    Shape shape = SHAPE(shape_last(x->shape));
    Value *gamma = trial_variable(trial, shape, 1, 0.3);
    Value *y = op_layer_norm(&trial->graph, x, gamma, trial_variable(trial, shape, 0, 0.5), 1e-3);
    return trial->number % 2 ? relu(trial, op_add(&trial->graph, y, x)) : y;
}

static Value *recurrent_case(Trial *trial) {
    trial->rows = ONE_OF(1, 2, 5, 7, 13);
    Recurrence how = {.cell = trial->number % CELLS, .returns_sequences = MAYBE()};
    how.runs_backwards = MAYBE();
    how.keeps_time_order = MAYBE();
    how.zeroes_masked = MAYBE();
    int64_t steps = ANY(1, 5), units = ONE_OF(1, 3, 8, 16, 17, 32, 37), width = units * cell_gate_count(how.cell);
    bool is_masked = trial->number % 2;
    Value *projected = (is_masked ? trial_rows : any_rows)(trial, SHAPE(steps, width));
    Value *mask = is_masked ? trial_integers(trial, SHAPE(steps), 0, 1) : NULL;
    Value *bias = how.cell == CELL_GRU ? trial_bias(trial, width) : NULL;
    return op_recurrent(&trial->graph, projected, trial_kernel(trial, SHAPE(units, width)), bias, mask, how);
}

static Value *any_loss(Trial *trial, bool is_curvature) {
    trial->rows = ONE_OF(1, 2, 19, 140);
    LossKind loss = trial->number % LOSSES;
    bool has_classes = loss == LOSS_SOFTMAX || loss == LOSS_ONE_VS_REST;
    int64_t width = has_classes ? ONE_OF(2, 3, 10, 33) : ONE_OF(1, 1, 3);
    Value *z = op_scale(&trial->graph, trial_rows(trial, SHAPE(width)), 2);
    Value *target = has_classes ? trial_integers(trial, SHAPE(1), 0, width - 1)
                                : trial_integers(trial, z->shape, 0, loss == LOSS_LOGISTIC ? 1 : 3);
    Value *weight = trial->number / LOSSES % 2 ? trial_integers(trial, SHAPE(1), 0, 3) : NULL;
    if (loss == LOSS_QUANTILE && !is_curvature) return op_quantile_loss(&trial->graph, 0.8, z, target, weight);
    return is_curvature ? op_loss_curvature(&trial->graph, loss, z, target, weight, trial_input(trial, z->shape))
                        : op_loss(&trial->graph, loss, z, target, weight);
}

static Value *loss_case(Trial *trial) {
    return any_loss(trial, false);
}

static Value *loss_curvature_case(Trial *trial) {
    return any_loss(trial, true);
}

const OpCase OP_CASES[] = {
    {"dense", dense_case, 28},
    {"dense with few units", narrow_case, 20},
    {"dense with few inputs", few_inputs_case, 5},
    {"dense with a long side", long_side_case, 12},
    {"dense, large", large_product_case, 2},
    {"dense on sparse rows", sparse_case, 12},
    {"dense with a shared kernel", shared_kernel_case, 6},
    {"wide dense layers", wide_layers_case, 12, .can_be_split = true},
    {"perceptron", perceptron_case, 4},
    {"densify", densify_case, 4},
    {"embed", embed_case, 6},
    {"activation", activation_case, 2 * ACTIVATIONS},
    {"arithmetic", arithmetic_case, 2 * ACTIVATIONS},
    {"aliasing", aliasing_case, 12},
    {"dropout", dropout_case, 4},
    {"augment", augment_case, 8},
    {"warp", warp_case, 8},
    {"concatenate and slice", join_and_slice_case, 10},
    {"broadcast", broadcast_case, 7},
    {"convolve", convolve_case, 36},
    {"convolve in narrow groups", narrow_groups_case, 28},
    {"convolve 3x3", three_by_three_case, 12},
    {"convolve, relu, max pool", convolve_and_pool_case, 8},
    {"convolve transpose", convolve_transpose_case, 18},
    {"max pool", max_pool_case, 12},
    {"average pool", average_pool_case, 12},
    {"batch norm", batch_norm_case, 12},
    {"residual block", residual_case, 6},
    {"normalize", normalize_case, 8},
    {"product and epilogue", epilogue_case, 36},
    {"layer norm", layer_norm_case, 8},
    {"recurrent", recurrent_case, 36},
    {"transformer's attention", attention_case, 16},
    {"transformer's repeat", repeat_case, 6},
    {"transformer's unit norm", unit_norm_case, 4},
    {"transformer, padded", padded_transformer_case, 14},
    {"loss", loss_case, 4 * LOSSES},
    {"loss curvature", loss_curvature_case, 2 * LOSSES},
    {"gp covariance", covariance_case, 12},
    {"gp cholesky and solve", cholesky_case, 9},
    {"gp marginals", marginals_case, 12},
    {"gp expected loss", expected_loss_case, 10},
    {"gp, whole", gaussian_process_case, 18},
};
const size_t OP_CASE_COUNT = COUNT_OF(OP_CASES);
