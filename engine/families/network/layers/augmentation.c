/* Random changes to pictures, in training only. */
#include "engine/families/network/layers/registry.h"

#include <math.h>

static bool gets_picture(const LayerCall *call) {
    return call->inputs[0].value->shape.rank == 2 || layer_expects_rank(call, 3, "[height, width, channels]");
}

static Signal augment(const LayerCall *call, Augmentation augmentation) {
    Value *x = call->inputs[0].value;
    if (!gets_picture(call)) return (Signal){0};
    return (Signal){call->purpose == BUILD_TRAINING ? op_augment(call->graph, x, augmentation) : x};
}

static Signal build_flip(const LayerCall *call) {
    return augment(call, (Augmentation){.flips_rows = call->config->mode != FLIP_HORIZONTAL,
                                        .flips_columns = call->config->mode != FLIP_VERTICAL});
}

const LayerType RANDOM_FLIP_LAYER = {
    {"random_flip",
     TABLE(INCLUDE(LAYER_FIELDS),
           {FIELD(LayerSpec, mode), "\"horizontal_and_vertical\"", "Horizontal swaps left and right.",
            CHOICES("horizontal", "vertical", "horizontal_and_vertical")}),
     "In training, mirrors half of the pictures."},
    "RandomFlip",
    build_flip,
};

static void read_range(NumberOrList factor, double range[2]) {
    range[1] = factor.one.is_set ? fabs(factor.one.value) : factor.each.items[1];
    range[0] = factor.one.is_set ? -range[1] : factor.each.items[0];
}

static Signal build_translation(const LayerCall *call) {
    Augmentation augmentation = {0};
    read_range(call->config->height_factor, augmentation.row_shift);
    read_range(call->config->width_factor, augmentation.column_shift);
    return augment(call, augmentation);
}

const LayerType RANDOM_TRANSLATION_LAYER = {
    {"random_translation",
     TABLE(INCLUDE(LAYER_FIELDS),
           {EITHER(LayerSpec, height_factor), "0", "The most either way, as a share of the height; or [least, most].",
            .fields = NUMBER_OR_LIST(2, 2, BETWEEN(-1, 1))},
           {EITHER(LayerSpec, width_factor), "0", "The most either way, as a share of the width; or [least, most].",
            .fields = NUMBER_OR_LIST(2, 2, BETWEEN(-1, 1))}),
     "In training, shifts each picture, and fills the edge with its reflection."},
    "RandomTranslation",
    build_translation,
};

static Signal build_crop(const LayerCall *call) {
    Value *x = call->inputs[0].value;
    if (!gets_picture(call)) return (Signal){0};
    Shape shape = x->shape;
    shape.sizes[0] = call->config->height;
    shape.sizes[1] = call->config->width;
    if (shape.sizes[0] > x->shape.sizes[0] || shape.sizes[1] > x->shape.sizes[1])
        return layer_refuse(call, "cannot cut %s from %s", shape_text(shape).text, shape_text(x->shape).text);
    if (call->purpose == BUILD_TRAINING) return (Signal){op_warp(call->graph, x, shape, (Warp){.turns = {0, 0}})};
    for (int axis = 0; axis < 2; axis++)
        x = op_slice(call->graph, x, axis, (x->shape.sizes[axis] - shape.sizes[axis]) / 2, shape.sizes[axis]);
    return (Signal){x};
}

const LayerType RANDOM_CROP_LAYER = {
    {"random_crop",
     TABLE(INCLUDE(LAYER_FIELDS), {FIELD(LayerSpec, height), REQUIRED, "Of its output.", BETWEEN(1, MOST_UNITS)},
           {FIELD(LayerSpec, width), REQUIRED, "Of its output.", BETWEEN(1, MOST_UNITS)}),
     "A part of each picture: from anywhere in training, and from the middle after it."},
    "RandomCrop",
    build_crop,
};

static Signal build_rotation(const LayerCall *call) {
    Value *x = call->inputs[0].value;
    if (!gets_picture(call)) return (Signal){0};
    Warp warp;
    read_range(call->config->factor, warp.turns);
    return (Signal){call->purpose == BUILD_TRAINING ? op_warp(call->graph, x, x->shape, warp) : x};
}

const LayerType RANDOM_ROTATION_LAYER = {
    {"random_rotation",
     TABLE(INCLUDE(LAYER_FIELDS),
           {EITHER(LayerSpec, factor), REQUIRED, "The most either way, in turns; or [least, most], anticlockwise.",
            .fields = NUMBER_OR_LIST(2, 2, BETWEEN(-1, 1))}),
     "In training, rotates each picture, and fills the corners with its reflection."},
    "RandomRotation",
    build_rotation,
};
