/* Every type of layer. A new one needs its definition, in the file of its family, and a line here. */
#pragma once

#include "engine/families/network/layers/layer.h"

/* clang-format off */
#define EACH_LAYER_TYPE(X) \
    X(DENSE_LAYER) \
    X(INPUT_LAYER) \
    X(ACTIVATION_LAYER) \
    X(DROPOUT_LAYER) \
    X(FLATTEN_LAYER) \
    X(RESHAPE_LAYER) \
    X(CHANNELS_LAST_LAYER) \
    X(EMBEDDING_LAYER) \
    X(CONV1D_LAYER) \
    X(CONV2D_LAYER) \
    X(CONV3D_LAYER) \
    X(CONV2D_TRANSPOSE_LAYER) \
    X(MAX_POOLING1D_LAYER) \
    X(MAX_POOLING2D_LAYER) \
    X(AVERAGE_POOLING1D_LAYER) \
    X(AVERAGE_POOLING2D_LAYER) \
    X(GLOBAL_MAX_POOLING1D_LAYER) \
    X(GLOBAL_MAX_POOLING2D_LAYER) \
    X(GLOBAL_AVERAGE_POOLING1D_LAYER) \
    X(GLOBAL_AVERAGE_POOLING2D_LAYER) \
    X(SIMPLE_RNN_LAYER) \
    X(LSTM_LAYER) \
    X(GRU_LAYER) \
    X(BIDIRECTIONAL_LAYER) \
    X(TIME_DISTRIBUTED_LAYER) \
    X(MULTI_HEAD_ATTENTION_LAYER) \
    X(POSITION_EMBEDDING_LAYER) \
    X(CLASS_TOKEN_LAYER) \
    X(FIRST_STEP_LAYER) \
    X(LAYER_SCALE_LAYER) \
    X(BATCH_NORMALIZATION_LAYER) \
    X(LAYER_NORMALIZATION_LAYER) \
    X(UNIT_NORMALIZATION_LAYER) \
    X(NORMALIZATION_LAYER) \
    X(WINDOW_NORMALIZATION_LAYER) \
    X(WINDOW_DENORMALIZATION_LAYER) \
    X(RANDOM_FLIP_LAYER) \
    X(RANDOM_TRANSLATION_LAYER) \
    X(RANDOM_CROP_LAYER) \
    X(RANDOM_ROTATION_LAYER) \
    X(ADD_LAYER) \
    X(MULTIPLY_LAYER) \
    X(CONCATENATE_LAYER)
/* clang-format on */

#define AS_DECLARATION(type) extern const LayerType type;
EACH_LAYER_TYPE(AS_DECLARATION)
#undef AS_DECLARATION

/* An item of a network's `layers`. */
extern const Field LAYER_ITEM[];

/* The call of the layer inside a wrapper, whose variables go under `name`. */
LayerCall layer_wrapped_call(const LayerCall *wrapper, const char *name, const Signal *input);
