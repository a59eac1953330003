/* Attention, and the layers that transformers put around it. */
#include "engine/families/network/layers/registry.h"

#include "engine/graph/transformer_ops.h"

static const char SEQUENCE[] = "[steps, features]";

/* A dense layer of its own under the attention's name. Keras gives its variables an axis for the heads, which the
 * product does without. */
static Value *project(const LayerCall *attention, const char *name, Value *x, Shape kernel_shape, Shape bias_shape) {
    LayerCall call = *attention;
    call.name = arena_format(call.graph->arena, "%s/%s", call.name, name);
    Value *kernel, *bias;
    if (!layer_kernel_and_bias(&call, kernel_shape, bias_shape, &kernel, &bias)) return NULL;
    kernel->shape = SHAPE(shape_last(x->shape), shape_count(bias_shape));
    if (bias) bias->shape = SHAPE(shape_count(bias_shape));
    return op_matmul(call.graph, x, NULL, kernel, bias);
}

static Value *project_to_heads(const LayerCall *call, const char *name, Value *x) {
    int64_t heads = call->config->num_heads, size = call->config->key_dim;
    return project(call, name, x, SHAPE(shape_last(x->shape), heads, size), SHAPE(heads, size));
}

/* The inputs are in Keras's order: query, value, key. One that is left out is the one before it. */
static Signal build_attention(const LayerCall *call) {
    const LayerSpec *config = call->config;
    Signal query = call->inputs[0], value = call->inputs[call->input_count > 1];
    Signal key = call->input_count > 2 ? call->inputs[2] : value;
    for (int i = 0; i < call->input_count; i++)
        if (call->inputs[i].value->shape.rank != 2)
            return layer_refuse(call, "takes %s, but gets %s", SEQUENCE, shape_text(call->inputs[i].value->shape).text);
    int64_t steps = key.value->shape.sizes[0], features = shape_last(query.value->shape);
    if (steps != value.value->shape.sizes[0])
        return layer_refuse(call, "needs a key for each value, but gets %s and %s", shape_text(key.value->shape).text,
                            shape_text(value.value->shape).text);
    if (config->num_heads * config->key_dim > MOST_UNITS)
        return layer_refuse(call, "must have at most %d units in all its heads", MOST_UNITS);
    Value *q = project_to_heads(call, "query", query.value), *k = project_to_heads(call, "key", key.value);
    Value *v = project_to_heads(call, "value", value.value), *mask = value.mask ? value.mask : key.mask;
    if (!q || !k || !v) return (Signal){0};
    Value *mixed = op_attention(call->graph, q, k, v, mask && shape_count(mask->shape) == steps ? mask : NULL,
                                (Attention){config->num_heads, config->use_causal_mask});
    Shape kernel_shape = SHAPE(config->num_heads, config->key_dim, features);
    return (Signal){project(call, "attention_output", mixed, kernel_shape, SHAPE(features)), .mask = query.mask};
}

const LayerType MULTI_HEAD_ATTENTION_LAYER = {
    {"multi_head_attention",
     TABLE(INCLUDE(LAYER_FIELDS), {FIELD(LayerSpec, num_heads), REQUIRED, "Its heads.", BETWEEN(1, MOST_UNITS)},
           {FIELD(LayerSpec, key_dim), REQUIRED, "The width of each head.", BETWEEN(1, MOST_UNITS)},
           {FIELD(LayerSpec, use_causal_mask), "false", "No step sees the steps after it."}, INCLUDE(KERNEL_FIELDS)),
     "Each step takes in the steps that it attends to: its input's own, or those of [query, value, key]."},
    "MultiHeadAttention",
    build_attention,
    .most_inputs = 3,
};

static Value *table_of(const LayerCall *call, int64_t rows) {
    return layer_variable(call, "embeddings", VARIABLE_WEIGHT, SHAPE(rows, shape_last(call->inputs[0].value->shape)),
                          call->config->embeddings_initializer, NULL);
}

static Signal build_position_embedding(const LayerCall *call) {
    Signal x = call->inputs[0];
    if (!layer_expects_rank(call, 2, SEQUENCE)) return (Signal){0};
    OptionalInteger given = call->config->sequence_length;
    int64_t steps = x.value->shape.sizes[0], positions = given.is_set ? given.value : steps;
    if (positions < steps)
        return layer_refuse(call, "gets %s, which has more steps than its sequence_length",
                            shape_text(x.value->shape).text);
    Value *table = table_of(call, positions);
    if (!table) return (Signal){0};
    x.value = op_add(call->graph, x.value, op_repeat(call->graph, table, x.value, x.value->shape));
    return x;
}

const LayerType POSITION_EMBEDDING_LAYER = {
    {"position_embedding",
     TABLE(INCLUDE(LAYER_FIELDS),
           {FIELD(LayerSpec, sequence_length), NULL, "The positions that it has vectors for; by default its input's.",
            BETWEEN(1, MOST_UNITS)},
           INITIALIZER_FIELD(embeddings, "random_uniform")),
     "Adds a learnt vector to each step, by its position."},
    "PositionEmbedding",
    build_position_embedding,
};

static Signal build_class_token(const LayerCall *call) {
    Value *x = call->inputs[0].value, *token = layer_expects_rank(call, 2, SEQUENCE) ? table_of(call, 1) : NULL;
    if (!token) return (Signal){0};
    if (call->inputs[0].mask) return layer_refuse(call, "cannot take masked steps; start each row with an id instead");
    return (Signal){op_concatenate(call->graph, op_repeat(call->graph, token, x, token->shape), x, 0)};
}

const LayerType CLASS_TOKEN_LAYER = {
    {"class_token", TABLE(INCLUDE(LAYER_FIELDS), INITIALIZER_FIELD(embeddings, "zeros")),
     "Puts one learnt step before the others."},
    "ClassToken",
    build_class_token,
};

static Signal build_first_step(const LayerCall *call) {
    Value *x = call->inputs[0].value;
    if (!layer_expects_rank(call, 2, SEQUENCE)) return (Signal){0};
    return (Signal){op_reshape(call->graph, op_slice(call->graph, x, 0, 0, 1), SHAPE(shape_last(x->shape)))};
}

const LayerType FIRST_STEP_LAYER = {
    {"first_step", LAYER_FIELDS, "The first step alone, such as a class token."},
    "FirstStep",
    build_first_step,
};

static Signal build_layer_scale(const LayerCall *call) {
    Signal x = call->inputs[0];
    Value *gamma = layer_variable(call, "gamma", VARIABLE_PARAMETER, SHAPE(shape_last(x.value->shape)),
                                  call->config->gamma_initializer, NULL);
    if (!gamma) return (Signal){0};
    x.value = op_multiply(call->graph, x.value, op_repeat(call->graph, gamma, x.value, x.value->shape));
    return x;
}

const LayerType LAYER_SCALE_LAYER = {
    {"layer_scale", TABLE(INCLUDE(LAYER_FIELDS), INITIALIZER_FIELD(gamma, "ones")),
     "Multiplies each channel by a learnt number."},
    "LayerScale",
    build_layer_scale,
};

static Signal build_unit_normalization(const LayerCall *call) {
    return (Signal){op_unit_norm(call->graph, call->inputs[0].value), .mask = call->inputs[0].mask};
}

const LayerType UNIT_NORMALIZATION_LAYER = {
    {"unit_normalization", LAYER_FIELDS, "Scales each vector along the last axis to a length of 1."},
    "UnitNormalization",
    build_unit_normalization,
};
