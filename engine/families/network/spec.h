/* A network's part of a spec. The layers' fields have Keras's names. */
#pragma once

#include "engine/graph/op_kinds.h"
#include "engine/spec/spec.h"

typedef struct InitializerSpec {
    const Variant *type;
    double mean, stddev, minval, maxval, gain, scale, value;
    enum { FAN_IN, FAN_OUT, FAN_AVERAGE } mode;
    enum { DRAW_UNIFORM, DRAW_NORMAL, DRAW_TRUNCATED_NORMAL } distribution;
} InitializerSpec;

typedef struct {
    OptionalInteger one;
    IntegerList each;
} PerAxis;

typedef struct {
    OptionalNumber one;
    NumberList each;
} NumberOrList;

typedef enum { PADDING_VALID, PADDING_SAME, PADDING_SAME_UPPER, PADDING_SAME_LOWER } PaddingMode;

typedef struct {
    OptionalChoice mode;
    LIST_OF(IntegerList) pairs;
} Padding;

/* It has the fields of all the layers, and each type's table names its own. */
typedef struct LayerSpec {
    const struct LayerType *type; /* NULL if it reuses another */
    const char *reuse, *name;
    Names inputs, columns;
    const struct LayerSpec *layer; /* inside a wrapper */
    bool trainable, use_bias, mask_zero, return_sequences, go_backwards, use_causal_mask;
    int64_t units, filters, groups, input_dim, output_dim, axis, num_heads, key_dim, height, width;
    OptionalInteger sequence_length;
    double rate, epsilon, momentum;
    Activation activation;
    PerAxis kernel_size, pool_size, strides, dilation_rate;
    Padding padding;
    IntegerList target_shape;
    NumberOrList mean, variance, height_factor, width_factor, factor;
    enum { FLIP_HORIZONTAL, FLIP_VERTICAL, FLIP_BOTH } mode;
    enum { MERGE_CONCAT, MERGE_SUM, MERGE_PRODUCT, MERGE_AVERAGE } merge_mode;
    enum { ORIGIN_MEAN, ORIGIN_LAST } origin;
    const InitializerSpec *kernel_initializer, *bias_initializer, *recurrent_initializer, *embeddings_initializer;
    const InitializerSpec *gamma_initializer, *beta_initializer, *moving_mean_initializer, *moving_variance_initializer;
    const PenaltySpec *kernel_regularizer, *bias_regularizer, *recurrent_regularizer, *embeddings_regularizer;
} LayerSpec;

typedef LIST_OF(const LayerSpec *) LayerList;

typedef struct {
    ModelSpec base;
    LayerList layers;
} NetworkSpec;

/* Each has its type's defaults. The type must be one that there is. */
LayerSpec *layer_spec_new(const char *type, Arena *arena);
InitializerSpec *initializer_spec_new(const char *type, Arena *arena);
const ModelSpec *network_spec_new(LayerList layers, Arena *arena);
