/* Random changes to pictures, in training only. */
#include "engine/layers/registry.h"

#include <math.h>

static Signal augment(const LayerCall *call, Augmentation augmentation) {
    Value *x = call->inputs[0].value;
    if (x->shape.rank != 2 && !layer_expects_rank(call, 3, "[height, width, channels]")) return (Signal){0};
    return (Signal){call->purpose == BUILD_TRAINING ? op_augment(call->graph, x, augmentation) : x};
}

static Signal build_flip(const LayerCall *call) {
    const char *mode = json_text_at(call->config, "mode");
    return augment(call, (Augmentation){.flips_rows = !text_equals(mode, "horizontal"),
                                        .flips_columns = !text_equals(mode, "vertical")});
}

const LayerType RANDOM_FLIP_LAYER = {
    {"random_flip",
     TABLE(INCLUDE(LAYER_FIELDS),
           {"mode", FIELD_CHOICE, "\"horizontal_and_vertical\"", "Horizontal swaps left and right.",
            CHOICES("horizontal", "vertical", "horizontal_and_vertical")}),
     "In training, mirrors half of the pictures."},
    "RandomFlip",
    build_flip,
};

static void read_range(const json_t *factor, double range[2]) {
    range[1] = json_is_array(factor) ? json_number_value(json_array_get(factor, 1)) : fabs(json_number_value(factor));
    range[0] = json_is_array(factor) ? json_number_value(json_array_get(factor, 0)) : -range[1];
}

static Signal build_translation(const LayerCall *call) {
    Augmentation augmentation = {0};
    read_range(json_object_get(call->config, "height_factor"), augmentation.row_shift);
    read_range(json_object_get(call->config, "width_factor"), augmentation.column_shift);
    return augment(call, augmentation);
}

static const Field SHIFT[] = {
    {.type = FIELD_NUMBER, BETWEEN(-1, 1)},
    {.type = FIELD_LIST, BETWEEN(2, 2), .fields = TABLE({.type = FIELD_NUMBER, BETWEEN(-1, 1)})},
    {0},
};

const LayerType RANDOM_TRANSLATION_LAYER = {
    {"random_translation",
     TABLE(INCLUDE(LAYER_FIELDS),
           {"height_factor", FIELD_EITHER, "0", "The most either way, as a share of the height; or [least, most].",
            .fields = SHIFT},
           {"width_factor", FIELD_EITHER, "0", "The most either way, as a share of the width; or [least, most].",
            .fields = SHIFT}),
     "In training, shifts each picture, and fills the edge with its reflection."},
    "RandomTranslation",
    build_translation,
};
