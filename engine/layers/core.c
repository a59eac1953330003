/* Dense layers, embeddings, and the layers that only reshape or drop. */
#include "engine/layers/registry.h"

static Signal build_input(const LayerCall *call) {
    return call->inputs[0];
}

const LayerType INPUT_LAYER = {
    {"input",
     TABLE({"name", FIELD_TEXT, NULL, "By default input_1, input_2, and so on.", BETWEEN(1, MOST_NAME_BYTES)},
           {"columns", FIELD_LIST, NULL, "The columns that it encodes; by default all the features.",
            BETWEEN(1, MOST_LISTED_COLUMNS),
            .fields = TABLE({.type = FIELD_TEXT, BETWEEN(1, MOST_COLUMN_NAME_BYTES)})}),
     "Some of the feature columns, encoded."},
    "InputLayer",
    build_input,
    .reads_sparse = true,
};

static Signal build_dense(const LayerCall *call) {
    Signal x = call->inputs[0];
    int64_t units = layer_integer(call, "units");
    int64_t features = (x.value ? shape_last(x.value->shape) : 0) + (x.sparse ? shape_last(x.sparse->shape) : 0);
    Value *kernel, *bias;
    if (!layer_kernel_and_bias(call, SHAPE(features, units), SHAPE(units), &kernel, &bias)) return (Signal){0};
    return (Signal){layer_activate(call, op_matmul(call->graph, x.value, x.sparse, kernel, bias)), .mask = x.mask};
}

const LayerType DENSE_LAYER = {
    {"dense",
     TABLE(INCLUDE(LAYER_FIELDS),
           {"units", FIELD_INTEGER, REQUIRED, "The width of its output.", BETWEEN(1, MOST_UNITS)},
           ACTIVATION_FIELD("\"linear\""), INCLUDE(KERNEL_FIELDS)),
     "activation(x·kernel + bias), along the last axis."},
    "Dense",
    build_dense,
    .reads_sparse = true,
};

static Signal build_activation(const LayerCall *call) {
    return (Signal){layer_activate(call, call->inputs[0].value), .mask = call->inputs[0].mask};
}

const LayerType ACTIVATION_LAYER = {
    {"activation", TABLE(INCLUDE(LAYER_FIELDS), ACTIVATION_FIELD(REQUIRED)), "An activation on its own."},
    "Activation",
    build_activation,
};

static Signal build_dropout(const LayerCall *call) {
    Signal x = call->inputs[0];
    double rate = json_number_at(call->config, "rate");
    if (call->purpose == BUILD_TRAINING && rate > 0) x.value = op_dropout(call->graph, x.value, rate);
    return x;
}

const LayerType DROPOUT_LAYER = {
    {"dropout", TABLE(INCLUDE(LAYER_FIELDS), {"rate", FIELD_NUMBER, REQUIRED, "The share that it zeroes.", FRACTION}),
     "In training, zeroes elements at random and scales up the rest."},
    "Dropout",
    build_dropout,
};

static Signal build_flatten(const LayerCall *call) {
    Signal x = call->inputs[0];
    return x.sparse ? x : (Signal){op_reshape(call->graph, x.value, SHAPE(shape_count(x.value->shape)))};
}

const LayerType FLATTEN_LAYER = {
    {"flatten", LAYER_FIELDS, "All axes as one, the last running fastest."},
    "Flatten",
    build_flatten,
    .reads_sparse = true,
};

static Signal build_reshape(const LayerCall *call) {
    Value *x = call->inputs[0].value;
    const json_t *sizes = json_object_get(call->config, "target_shape");
    Shape wanted = {.rank = (int)json_array_size(sizes)};
    for (int axis = 0; axis < wanted.rank; axis++)
        wanted.sizes[axis] = json_integer_value(json_array_get(sizes, (size_t)axis));
    Shape shape = wanted;
    int free_axes = 0, free_axis = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        if (shape.sizes[axis] != -1) continue;
        shape.sizes[axis] = 1;
        free_axis = axis;
        free_axes++;
    }
    if (free_axes == 1 && shape_count(shape) > 0) shape.sizes[free_axis] = shape_count(x->shape) / shape_count(shape);
    if (free_axes > 1 || shape_count(shape) != shape_count(x->shape))
        return layer_refuse(call, "cannot turn %s into %s", shape_text(x->shape).text, shape_text(wanted).text);
    return (Signal){op_reshape(call->graph, x, shape)};
}

const LayerType RESHAPE_LAYER = {
    {"reshape",
     TABLE(INCLUDE(LAYER_FIELDS),
           {"target_shape", FIELD_LIST, REQUIRED, "Without the rows. One size may be -1, for what is left.",
            BETWEEN(1, SHAPE_MAX_RANK), .fields = TABLE({.type = FIELD_INTEGER, BETWEEN(-1, MOST_ROW_ELEMENTS)})}),
     "The same elements in another shape."},
    "Reshape",
    build_reshape,
};

/* Each channel is a few ops of its own. */
static Signal build_channels_last(const LayerCall *call) {
    Value *x = call->inputs[0].value, *joined = NULL;
    if (x->shape.rank < 2 || x->shape.sizes[0] > MOST_MOVED_CHANNELS)
        return layer_refuse(call, "takes up to %d channels and then one axis or more, but gets %s", MOST_MOVED_CHANNELS,
                            shape_text(x->shape).text);
    Shape plane = x->shape;
    for (int axis = 0; axis < plane.rank; axis++)
        plane.sizes[axis] = axis + 1 < plane.rank ? x->shape.sizes[axis + 1] : 1;
    for (int64_t channel = 0; channel < x->shape.sizes[0]; channel++) {
        Value *part = op_reshape(call->graph, op_slice(call->graph, x, 0, channel, 1), plane);
        joined = joined ? op_concatenate(call->graph, joined, part, plane.rank - 1) : part;
    }
    return (Signal){joined};
}

const LayerType CHANNELS_LAST_LAYER = {
    {"channels_last", LAYER_FIELDS, "Moves the first axis to the end, as from [channels, height, width]."},
    "ChannelsLast",
    build_channels_last,
};

static Signal build_embedding(const LayerCall *call) {
    Value *ids = call->inputs[0].value;
    if (!value_input_behind(ids))
        return layer_refuse(call, "takes ids straight from an input: a tensor of whole numbers, or a text's tokens");
    if (ids->shape.rank == SHAPE_MAX_RANK)
        return layer_refuse(call, "adds an axis to %s, which already has the most", shape_text(ids->shape).text);
    Shape shape = SHAPE(layer_integer(call, "input_dim"), layer_integer(call, "output_dim"));
    Value *table = layer_variable(call, "embeddings", "embeddings", VARIABLE_WEIGHT, shape);
    return (Signal){op_embed(call->graph, ids, table), .mask = json_flag_at(call->config, "mask_zero") ? ids : NULL};
}

const LayerType EMBEDDING_LAYER = {
    {"embedding",
     TABLE(INCLUDE(LAYER_FIELDS),
           {"input_dim", FIELD_INTEGER, REQUIRED, "One more than the largest id.", BETWEEN(1, MOST_UNITS)},
           {"output_dim", FIELD_INTEGER, REQUIRED, "The width of each id's vector.", BETWEEN(1, MOST_UNITS)},
           {"mask_zero", FIELD_FLAG, "false", "Id 0 is padding, which recurrent layers and a global average skip."},
           INITIALIZER_FIELD("embeddings", "random_uniform"), REGULARIZER_FIELD("embeddings")),
     "A learnt vector for each id."},
    "Embedding",
    build_embedding,
};
