/* Dense layers, embeddings, and the layers that only reshape or drop. */
#include "engine/families/network/layers/registry.h"

static Signal build_input(const LayerCall *call) {
    return call->inputs[0];
}

const LayerType INPUT_LAYER = {
    {"input",
     TABLE({FIELD(LayerSpec, name), NULL, "By default input_1, input_2, and so on.", SHORT_NAME},
           {LIST(LayerSpec, columns), NULL, "The columns that it encodes; by default all the features.",
            BETWEEN(1, MOST_LISTED_COLUMNS), .fields = COLUMN_ITEM}),
     "Some of the feature columns, encoded."},
    "InputLayer",
    build_input,
    .reads_sparse = true,
};

static Signal build_dense(const LayerCall *call) {
    Signal x = call->inputs[0];
    int64_t units = call->config->units;
    int64_t features = (x.value ? shape_last(x.value->shape) : 0) + (x.sparse ? shape_last(x.sparse->shape) : 0);
    Value *kernel, *bias;
    if (!layer_kernel_and_bias(call, SHAPE(features, units), SHAPE(units), &kernel, &bias)) return (Signal){0};
    return (Signal){layer_activate(call, op_matmul(call->graph, x.value, x.sparse, kernel, bias)), .mask = x.mask};
}

const LayerType DENSE_LAYER = {
    {"dense",
     TABLE(INCLUDE(LAYER_FIELDS),
           {FIELD(LayerSpec, units), REQUIRED, "The width of its output.", BETWEEN(1, MOST_UNITS)},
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
    double rate = call->config->rate;
    if (call->purpose == BUILD_TRAINING && rate > 0) x.value = op_dropout(call->graph, x.value, rate);
    return x;
}

const LayerType DROPOUT_LAYER = {
    {"dropout", TABLE(INCLUDE(LAYER_FIELDS), {FIELD(LayerSpec, rate), REQUIRED, "The share that it zeroes.", FRACTION}),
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
    IntegerList sizes = call->config->target_shape;
    Shape wanted = {.rank = (int)sizes.count};
    memcpy(wanted.sizes, sizes.items, (size_t)sizes.count * sizeof *sizes.items);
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
           {LIST(LayerSpec, target_shape), REQUIRED, "Without the rows. One size may be -1, for what is left.",
            BETWEEN(1, SHAPE_MAX_RANK), .fields = TABLE({ITEM(int64_t), BETWEEN(-1, MOST_ROW_ELEMENTS)})}),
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
    Shape shape = SHAPE(call->config->input_dim, call->config->output_dim);
    Value *table = layer_variable(call, "embeddings", VARIABLE_WEIGHT, shape, call->config->embeddings_initializer,
                                  call->config->embeddings_regularizer);
    return (Signal){op_embed(call->graph, ids, table), .mask = call->config->mask_zero ? ids : NULL};
}

const LayerType EMBEDDING_LAYER = {
    {"embedding",
     TABLE(INCLUDE(LAYER_FIELDS),
           {FIELD(LayerSpec, input_dim), REQUIRED, "One more than the largest id.", BETWEEN(1, MOST_UNITS)},
           {FIELD(LayerSpec, output_dim), REQUIRED, "The width of each id's vector.", BETWEEN(1, MOST_UNITS)},
           {FIELD(LayerSpec, mask_zero), "false", "Id 0 is padding, which recurrent layers and a global average skip."},
           INITIALIZER_FIELD(embeddings, "random_uniform"), REGULARIZER_FIELD(embeddings)),
     "A learnt vector for each id."},
    "Embedding",
    build_embedding,
};
