/* A window in units of its own mean and deviation, and the way back.
 *
 * Between the two, a network sees only the window's shape. So one network serves series of any size, and goes on
 * working when a trend leaves the range that it trained on. */
#include "engine/families/network/layers/registry.h"
#include "engine/families/network/layers/windows.h"

/* Each channel is a few ops of its own, and each step two constants. */
enum { MOST_CHANNELS = 256, MOST_WINDOW_STEPS = 1 << 20 };
/* Small enough for a series that is a thousandth the size of the others. */
static const double EPSILON = 1e-10;

static Value *steps_of(const LayerCall *call, Value *x) {
    if (x->shape.rank == 1) x = op_reshape(call->graph, x, SHAPE(x->shape.sizes[0], 1));
    if (x->shape.rank == 2 && x->shape.sizes[0] <= MOST_WINDOW_STEPS && shape_last(x->shape) <= MOST_CHANNELS) return x;
    layer_refuse(call, "takes a window [steps, channels] of up to [%d, %d], but gets %s", MOST_WINDOW_STEPS,
                 MOST_CHANNELS, shape_text(x->shape).text);
    return NULL;
}

static Value *filled(Graph *graph, int64_t count, double value) {
    double *elements = arena_alloc(graph->arena, (size_t)count, sizeof *elements);
    for (int64_t i = 0; i < count; i++)
        elements[i] = value;
    return graph_constant(graph, SHAPE(count), elements);
}

static Value *standardise(Graph *graph, Value *window) {
    int64_t steps = window->shape.sizes[0];
    Value *ones = filled(graph, steps, 1), *zeros = filled(graph, steps, 0), *joined = NULL;
    for (int64_t channel = 0; channel < shape_last(window->shape); channel++) {
        Value *x = op_reshape(graph, op_slice(graph, window, 1, channel, 1), SHAPE(steps));
        Value *z = op_reshape(graph, op_layer_norm(graph, x, ones, zeros, EPSILON), SHAPE(steps, 1));
        joined = joined ? op_concatenate(graph, joined, z, 1) : z;
    }
    return joined;
}

static Signal build_normalization(const LayerCall *call) {
    Value *window = steps_of(call, call->inputs[0].value);
    return (Signal){window ? standardise(call->graph, window) : NULL};
}

const LayerType WINDOW_NORMALIZATION_LAYER = {
    {"window_normalization", LAYER_FIELDS, "Standardises each channel over the steps of its own window."},
    "WindowNormalization",
    build_normalization,
    .axes = 1,
};

static Value *mean_over_steps(const LayerCall *call, Value *x) {
    Window all;
    window_over(call, x, (WindowSteps){{x->shape.sizes[0]}, {1, 1, 1}, {1, 1, 1}}, &all);
    return op_average_pool(call->graph, x, NULL, all);
}

/* From one number for each channel to one for each output. */
static Value *spread_over(Graph *graph, Value *by_channel, int64_t outputs) {
    int64_t channels = shape_last(by_channel->shape);
    Value *column = op_reshape(graph, by_channel, SHAPE(channels, 1));
    return op_reshape(graph, op_broadcast(graph, column, SHAPE(channels, outputs / channels)), SHAPE(outputs));
}

/* The deviation is the mean of (x − mean)·z, which takes no square root. */
static Signal build_denormalization(const LayerCall *call) {
    Graph *graph = call->graph;
    Value *y = call->inputs[0].value, *window = steps_of(call, call->inputs[1].value);
    if (!window) return (Signal){0};
    int64_t outputs = shape_last(y->shape);
    if (call->input_count != 2 || y->shape.rank != 1 || outputs % shape_last(window->shape) != 0)
        return layer_refuse(call, "takes two inputs: a vector with as many numbers for each channel, and a window");
    Value *mean = mean_over_steps(call, window);
    Value *centered = op_add(graph, window, op_broadcast(graph, op_scale(graph, mean, -1), window->shape));
    Value *deviation = mean_over_steps(call, op_multiply(graph, centered, standardise(graph, window)));
    Value *origin =
        call->config->origin == ORIGIN_LAST ? op_slice(graph, window, 0, window->shape.sizes[0] - 1, 1) : mean;
    return (Signal){op_add(graph, op_multiply(graph, y, spread_over(graph, deviation, outputs)),
                           spread_over(graph, origin, outputs))};
}

const LayerType WINDOW_DENORMALIZATION_LAYER = {
    {"window_denormalization",
     TABLE(INCLUDE(LAYER_FIELDS), {FIELD(LayerSpec, origin), "\"mean\"",
                                   "Which value of the window an input of 0 gives.", CHOICES("mean", "last")}),
     "Its first input times the deviation of its second, a window, plus that window's origin."},
    "WindowDenormalization",
    build_denormalization,
    .axes = 1,
    .merges = true,
};
