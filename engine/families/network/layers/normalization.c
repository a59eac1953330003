/* Normalisation along the last axis: by the batch, by the row, or by given statistics. */
#include "engine/families/network/layers/registry.h"

#include <math.h>

static const Field SCALED_FIELDS[] = {
    INCLUDE(LAYER_FIELDS),
    {FIELD(LayerSpec, epsilon), "0.001", "Added to the variance.", POSITIVE},
    INITIALIZER_FIELD(gamma, "ones"),
    INITIALIZER_FIELD(beta, "zeros"),
    {0},
};

static Value *per_channel(const LayerCall *call, const char *name, VariableKind kind, const InitializerSpec *start) {
    return layer_variable(call, name, kind, SHAPE(shape_last(call->inputs[0].value->shape)), start, NULL);
}

/* A frozen one uses its moving statistics in training too, as in Keras. */
static Signal build_batch_norm(const LayerCall *call) {
    Signal x = call->inputs[0];
    Normalization by = {.gamma = per_channel(call, "gamma", VARIABLE_PARAMETER, call->config->gamma_initializer),
                        .epsilon = call->config->epsilon};
    if (!by.gamma) return (Signal){0};
    by.beta = per_channel(call, "beta", VARIABLE_PARAMETER, call->config->beta_initializer);
    by.mean = per_channel(call, "moving_mean", VARIABLE_STATISTIC, call->config->moving_mean_initializer);
    by.variance = per_channel(call, "moving_variance", VARIABLE_STATISTIC, call->config->moving_variance_initializer);
    x.value = call->purpose == BUILD_TRAINING && !call->is_frozen
                  ? op_batch_norm(call->graph, x.value, by, call->config->momentum)
                  : op_normalize(call->graph, x.value, by);
    return x;
}

const LayerType BATCH_NORMALIZATION_LAYER = {
    {"batch_normalization",
     TABLE(INCLUDE(SCALED_FIELDS),
           {FIELD(LayerSpec, momentum), "0.99", "The share of the moving statistics that a step keeps.", BETWEEN(0, 1)},
           INITIALIZER_FIELD(moving_mean, "zeros"), INITIALIZER_FIELD(moving_variance, "ones")),
     "Standardises each channel over the batch in training, and by moving statistics after it."},
    "BatchNormalization",
    build_batch_norm,
};

static Signal build_layer_norm(const LayerCall *call) {
    Signal x = call->inputs[0];
    Value *gamma = per_channel(call, "gamma", VARIABLE_PARAMETER, call->config->gamma_initializer);
    if (!gamma) return (Signal){0};
    Value *beta = per_channel(call, "beta", VARIABLE_PARAMETER, call->config->beta_initializer);
    x.value = op_layer_norm(call->graph, x.value, gamma, beta, call->config->epsilon);
    return x;
}

const LayerType LAYER_NORMALIZATION_LAYER = {
    {"layer_normalization", SCALED_FIELDS, "Standardises each vector along the last axis."},
    "LayerNormalization",
    build_layer_norm,
};

static Value *constant_per_channel(const LayerCall *call, Shape shape, const char *field, NumberOrList given,
                                   double least) {
    size_t channels = (size_t)shape_last(shape), count = given.one.is_set ? 1 : (size_t)given.each.count;
    if (count != 1 && count != channels) {
        layer_refuse(call, "gets %s, but its %s has the shape [%zu]", shape_text(call->inputs[0].value->shape).text,
                     field, count);
        return NULL;
    }
    double *elements = arena_alloc(call->graph->arena, channels, sizeof *elements);
    for (size_t i = 0; i < channels; i++)
        elements[i] = fmax(least, given.one.is_set ? given.one.value : given.each.items[i % count]);
    return graph_constant(call->graph, SHAPE((int64_t)channels), elements);
}

static Signal build_normalization(const LayerCall *call) {
    static const double LEAST_VARIANCE = 1e-14; /* Keras's */
    Signal x = call->inputs[0];
    Shape shape = x.value->shape;
    /* Too many channels to list share one mean, which is then not repeated for each. */
    Shape seen_as = shape_last(shape) > MOST_LISTED_CHANNELS ? SHAPE(shape_count(shape), 1) : shape;
    Normalization by = {.mean = constant_per_channel(call, seen_as, "mean", call->config->mean, -INFINITY)};
    by.variance = constant_per_channel(call, seen_as, "variance", call->config->variance, LEAST_VARIANCE);
    if (!by.mean || !by.variance) return (Signal){0};
    Value *normalized = op_normalize(call->graph, op_reshape(call->graph, x.value, seen_as), by);
    x.value = op_reshape(call->graph, normalized, shape);
    return x;
}

const LayerType NORMALIZATION_LAYER = {
    {"normalization",
     TABLE(INCLUDE(LAYER_FIELDS),
           {EITHER(LayerSpec, mean), REQUIRED, "One number, or one for each channel.",
            .fields = NUMBER_OR_LIST(1, MOST_LISTED_CHANNELS, ANY_NUMBER)},
           {EITHER(LayerSpec, variance), REQUIRED, "One number, or one for each channel.",
            .fields = NUMBER_OR_LIST(1, MOST_LISTED_CHANNELS, NOT_NEGATIVE)}),
     "(x − mean)/√variance, with fixed statistics."},
    "Normalization",
    build_normalization,
};
