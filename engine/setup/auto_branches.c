/* The auto model for columns that have a structure: pictures, readings over time, and texts as tokens.
 * Each gets a branch of its own, and all the other columns share one. */
#include "engine/base/memory.h"
#include "engine/setup/auto_table.h"
#include "engine/setup/layer_list.h"
#include "engine/setup/tensor_traits.h"

#include <math.h>

/* Of more such columns, the rest are read as plain ones. */
enum { MOST_BRANCHES = 16 };
/* A picture is halved down to a side below the last, and by strides alone while it is beyond the first. */
enum { LARGEST_CONVOLVED_SIDE = 48, LAST_SIDE = 5, LAST_STEPS = 8, MOST_FILTERS = 128, JOINT_UNITS = 128 };
/* Colour gains from twice the filters, at four times the work: more pictures than this would get too few epochs. */
enum { MOST_WIDE_PICTURES = 8000 };
enum { ID_COUNT = 10000, EMBEDDING_WIDTH = 32, RECURRENT_UNITS = 32 };
/* A few minutes on two cores. */
static const double PICTURE_FLOPS = 3e13;
/* Keras's 0.99 would trail the weights by more steps than a small job has. */
static const double BATCH_NORM_MOMENTUM = 0.9;
static const double SHIFT = 0.05;

static const json_t *settings_of(const Setup *setup, const Column *column) {
    return json_object_get(setup_encodings(setup), column->name);
}

static bool is_tokens(const Setup *setup, const Column *column) {
    return text_equals(json_text_at(settings_of(setup, column), "encoding"), TOKENS_ENCODING.variant.name);
}

static bool has_tensor_of_kind(const Setup *setup, TensorKind kind) {
    const Dataset *dataset = setup->table.dataset;
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        if (column->elements && json_lists_text(setup_section(setup, "features"), column->name) &&
            tensor_traits(dataset, column).kind == kind)
            return true;
    return false;
}

static bool has_tokens(const Setup *setup) {
    const char *name;
    json_t *settings;
    json_object_foreach (setup_encodings(setup), name, settings)
        if (text_equals(json_text_at(settings, "encoding"), TOKENS_ENCODING.variant.name)) return true;
    return false;
}

static bool suits(const Setup *setup) {
    return has_tokens(setup) || has_tensor_of_kind(setup, TENSOR_PICTURE) || has_tensor_of_kind(setup, TENSOR_READINGS);
}

/* Bytes are scaled by their encoder. */
static void add_normalization(json_t *layers, Setup *setup, const TensorTraits *tensor) {
    const Column *column = tensor->column;
    if (!setup_scales(setup) || column->element == ELEMENT_UINT8 ||
        json_object_get(settings_of(setup, column), "divisor"))
        return;
    int64_t channels = tensor->channels;
    double *means = arena_alloc(&setup->arena, 2 * (size_t)channels, sizeof *means), *variances = means + channels;
    tensor_measure_channels(tensor, setup_fitting_rows(setup), means, variances);
    json_t *mean = json_array(), *variance = json_array();
    for (int64_t i = 0; i < channels; i++) {
        json_array_append_new(mean, json_real(means[i]));
        json_array_append_new(variance, json_real(variances[i] > 0 ? variances[i] : 1));
    }
    layers_add(layers, "normalization", "{s:o, s:o}", "mean", mean, "variance", variance);
}

static void add_convolution(json_t *layers, const char *type, int filters, int size, int stride) {
    layers_add(layers, type, "{s:i, s:i, s:i, s:s, s:b}", "filters", filters, "kernel_size", size, "strides", stride,
               "padding", "same", "use_bias", false);
    layers_add(layers, "batch_normalization", "{s:f}", "momentum", BATCH_NORM_MOMENTUM);
    layers_add(layers, "activation", "{s:s}", "activation", "relu");
}

/* A value may depend on where things are in a picture, so only classes are augmented. */
static void add_augmentation(json_t *layers, Setup *setup, const TensorTraits *pictures) {
    if (!setup->target.classes || setup_names_lbfgs(setup)) return;
    if (pictures_may_be_mirrored(pictures, setup_fitting_rows(setup), &setup->target, &setup->table.labels))
        layers_add(layers, "random_flip", "{s:s}", "mode", "horizontal");
    layers_add(layers, "random_translation", "{s:f, s:f}", "height_factor", SHIFT, "width_factor", SHIFT);
}

static int doubled(int filters) {
    return (int)size_min(MOST_FILTERS, 2 * filters);
}

static void add_picture_branch(json_t *layers, Setup *setup, const TensorTraits *pictures) {
    int64_t side = llround(sqrt((double)shape_count(pictures->extent)));
    bool is_wide = pictures->channels > 1 && setup->training_rows.count <= MOST_WIDE_PICTURES;
    int filters = is_wide ? 32 : 16;
    add_augmentation(layers, setup, pictures);
    add_normalization(layers, setup, pictures);
    for (; side > LARGEST_CONVOLVED_SIDE; side = size_divide_up(side, 2))
        add_convolution(layers, "conv2d", 16, 3, 2);
    for (; side >= LAST_SIDE; side = size_divide_up(side, 2), filters = doubled(filters)) {
        add_convolution(layers, "conv2d", filters, 3, 1);
        add_convolution(layers, "conv2d", filters, 3, 1);
        layers_add(layers, "max_pooling2d", "{s:s}", "padding", "same");
    }
    layers_add(layers, "flatten", "{}");
}

/* A long run is pooled by four at a time. The last pool averages, since how often a pattern occurs may matter. */
static void add_readings_branch(json_t *layers, Setup *setup, const TensorTraits *readings) {
    enum { LONG_RUN = 256, FIRST_FILTERS = 32, MOST_READING_FILTERS = 64 };
    add_normalization(layers, setup, readings);
    add_convolution(layers, "conv1d", FIRST_FILTERS, 7, 1);
    int64_t steps = readings->extent.sizes[0];
    do {
        int pool = steps > LONG_RUN ? 4 : 2;
        layers_add(layers, "max_pooling1d", "{s:i, s:s}", "pool_size", pool, "padding", "same");
        add_convolution(layers, "conv1d", MOST_READING_FILTERS, 5, 1);
        steps = size_divide_up(steps, pool);
    } while (steps > 2 * LAST_STEPS);
    layers_add(layers, "average_pooling1d", "{s:I, s:s}", "pool_size", (json_int_t)size_divide_up(steps, 4), "padding",
               "same");
    layers_add(layers, "flatten", "{}");
}

static void add_tokens_branch(json_t *layers) {
    layers_add(layers, "embedding", "{s:i, s:i, s:b}", "input_dim", ID_COUNT, "output_dim", EMBEDDING_WIDTH,
               "mask_zero", true);
    layers_add(layers, "bidirectional", "{s:{s:s, s:i, s:b}}", "layer", "type", "gru", "units", RECURRENT_UNITS,
               "return_sequences", true);
    layers_add(layers, "global_average_pooling1d", "{}");
}

/* False for a plain column. */
static bool add_branch(json_t *layers, Setup *setup, const Column *column) {
    TensorTraits tensor = tensor_traits(setup->table.dataset, column);
    if (tensor.kind == TENSOR_PLAIN && !is_tokens(setup, column)) return false;
    if (json_array_size(setup_section(setup, "features")) > 1)
        layers_add(layers, "input", "{s:[s]}", "columns", column->name);
    if (tensor.has_channels_first) layers_add(layers, "channels_last", "{}");
    if (tensor.kind == TENSOR_PICTURE) add_picture_branch(layers, setup, &tensor);
    if (tensor.kind == TENSOR_READINGS) add_readings_branch(layers, setup, &tensor);
    if (tensor.kind == TENSOR_PLAIN) add_tokens_branch(layers);
    layers_add_dropout(layers, setup, 0.2);
    return true;
}

static void choose_model(Setup *setup) {
    json_t *layers = json_array();
    json_auto_t *ends = json_array(), *others = json_array();
    for (size_t i = 0; i < json_array_size(setup_section(setup, "features")); i++) {
        const Column *column = setup_feature_at(setup, i);
        if (json_array_size(ends) < MOST_BRANCHES && add_branch(layers, setup, column))
            json_array_append(ends, layers_name_last(layers, "branch_%zu", json_array_size(ends) + 1));
        else
            json_array_append_new(others, json_string(column->name));
    }
    if (json_array_size(others)) {
        setup_choose_encodings(setup, census_take(setup), (Reading){.has_bins = false});
        layers_add(layers, "input", "{s:O}", "columns", others);
        layers_add(layers, "flatten", "{}");
        layers_add(layers, "dense", "{s:i, s:s}", "units", JOINT_UNITS / 2, "activation", "relu");
        json_array_append(ends, layers_name_last(layers, "other_columns"));
    }
    if (json_array_size(ends) > 1) {
        layers_add(layers, "concatenate", "{s:O}", "inputs", ends);
        layers_add(layers, "dense", "{s:i, s:s}", "units", JOINT_UNITS, "activation", "relu");
    }
    layers_add_output(layers, setup);
    layers_choose(layers, setup);
}

static bool has_batch_norm(const Design *design) {
    for (int i = 0; i < design->variables.count; i++)
        if (design->variables.items[i].kind == VARIABLE_STATISTIC) return true;
    return false;
}

/* Batch norm bears a higher rate. An embedding has learnt its texts by heart after a few epochs. */
static void adapt_regimen(Setup *setup, Regimen *regimen) {
    regimen->largest_batch = 128;
    regimen->most_epochs = 200;
    if (has_tokens(setup)) regimen->epochs = 10;
    if (has_tensor_of_kind(setup, TENSOR_PICTURE)) regimen->most_flops = PICTURE_FLOPS;
    regimen->optimizer = has_batch_norm(&setup->design) && !setup->origin
                             ? "{\"type\": \"adamw\", \"learning_rate\": 0.005, \"beta_2\": 0.99}"
                             : "{\"type\": \"adamw\", \"learning_rate\": 0.002, \"beta_2\": 0.99}";
}

const DataKind BRANCHED_KIND = {suits, choose_model, adapt_regimen};
