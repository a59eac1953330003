/* Random changes to pictures, in training only. */
#include "engine/families/network/layers/registry.h"

#include <math.h>

static Signal augment(const LayerCall *call, Augmentation augmentation) {
    Value *x = call->inputs[0].value;
    if (x->shape.rank != 2 && !layer_expects_rank(call, 3, "[height, width, channels]")) return (Signal){0};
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
