/* Normalisation along the last axis: by the batch, by the row, or by given statistics. */
#include "engine/layers/registry.h"

#include <math.h>

static const Field SCALED_FIELDS[] = {
    INCLUDE(LAYER_FIELDS),
    {"epsilon", FIELD_NUMBER, "0.001", "Added to the variance.", POSITIVE},
    INITIALIZER_FIELD("gamma", "ones"),
    INITIALIZER_FIELD("beta", "zeros"),
    {0},
};

static Value *per_channel(const LayerCall *call, const char *name, VariableKind kind) {
    return layer_variable(call, name, name, kind, SHAPE(shape_last(call->inputs[0].value->shape)));
}

/* A frozen one uses its moving statistics in training too, as in Keras. */
static Signal build_batch_norm(const LayerCall *call) {
    Signal x = call->inputs[0];
    Normalization by = {.gamma = per_channel(call, "gamma", VARIABLE_PARAMETER),
                        .epsilon = json_number_at(call->config, "epsilon")};
    if (!by.gamma) return (Signal){0};
    by.beta = per_channel(call, "beta", VARIABLE_PARAMETER);
    by.mean = per_channel(call, "moving_mean", VARIABLE_STATISTIC);
    by.variance = per_channel(call, "moving_variance", VARIABLE_STATISTIC);
    x.value = call->purpose == BUILD_TRAINING && !call->is_frozen
                  ? op_batch_norm(call->graph, x.value, by, json_number_at(call->config, "momentum"))
                  : op_normalize(call->graph, x.value, by);
    return x;
}

const LayerType BATCH_NORMALIZATION_LAYER = {
    {"batch_normalization",
     TABLE(INCLUDE(SCALED_FIELDS),
           {"momentum", FIELD_NUMBER, "0.99", "The share of the moving statistics that a step keeps.", BETWEEN(0, 1)},
           INITIALIZER_FIELD("moving_mean", "zeros"), INITIALIZER_FIELD("moving_variance", "ones")),
     "Standardises each channel over the batch in training, and by moving statistics after it."},
    "BatchNormalization",
    build_batch_norm,
};

static Signal build_layer_norm(const LayerCall *call) {
    Signal x = call->inputs[0];
    Value *gamma = per_channel(call, "gamma", VARIABLE_PARAMETER);
    if (!gamma) return (Signal){0};
    Value *beta = per_channel(call, "beta", VARIABLE_PARAMETER);
    x.value = op_layer_norm(call->graph, x.value, gamma, beta, json_number_at(call->config, "epsilon"));
    return x;
}

const LayerType LAYER_NORMALIZATION_LAYER = {
    {"layer_normalization", SCALED_FIELDS, "Standardises each vector along the last axis."},
    "LayerNormalization",
    build_layer_norm,
};

static Value *constant_per_channel(const LayerCall *call, Shape shape, const char *field, double least) {
    const json_t *given = json_object_get(call->config, field);
    size_t channels = (size_t)shape_last(shape), count = json_is_array(given) ? json_array_size(given) : 1;
    if (count != 1 && count != channels) {
        layer_refuse(call, "gets %s, but its %s has the shape [%zu]", shape_text(call->inputs[0].value->shape).text,
                     field, count);
        return NULL;
    }
    double *elements = arena_alloc(call->graph->arena, channels, sizeof *elements);
    for (size_t i = 0; i < channels; i++)
        elements[i] = fmax(least, json_number_value(json_is_array(given) ? json_array_get(given, i % count) : given));
    return graph_constant(call->graph, SHAPE((int64_t)channels), elements);
}

static Signal build_normalization(const LayerCall *call) {
    static const double LEAST_VARIANCE = 1e-14; /* Keras's */
    Signal x = call->inputs[0];
    Shape shape = x.value->shape;
    /* Too many channels to list share one mean, which is then not repeated for each. */
    Shape seen_as = shape_last(shape) > MOST_LISTED_CHANNELS ? SHAPE(shape_count(shape), 1) : shape;
    Normalization by = {.mean = constant_per_channel(call, seen_as, "mean", -INFINITY)};
    by.variance = constant_per_channel(call, seen_as, "variance", LEAST_VARIANCE);
    if (!by.mean || !by.variance) return (Signal){0};
    Value *normalized = op_normalize(call->graph, op_reshape(call->graph, x.value, seen_as), by);
    x.value = op_reshape(call->graph, normalized, shape);
    return x;
}

#define NUMBER_OR_LIST(bounds)            \
    TABLE({.type = FIELD_NUMBER, bounds}, \
          {.type = FIELD_LIST, BETWEEN(1, MOST_LISTED_CHANNELS), .fields = TABLE({.type = FIELD_NUMBER, bounds})})

const LayerType NORMALIZATION_LAYER = {
    {"normalization",
     TABLE(
         INCLUDE(LAYER_FIELDS),
         {"mean", FIELD_EITHER, REQUIRED, "One number, or one for each channel.", .fields = NUMBER_OR_LIST(ANY_NUMBER)},
         {"variance", FIELD_EITHER, REQUIRED, "One number, or one for each channel.",
          .fields = NUMBER_OR_LIST(NOT_NEGATIVE)}),
     "(x − mean)/√variance, with fixed statistics."},
    "Normalization",
    build_normalization,
};
