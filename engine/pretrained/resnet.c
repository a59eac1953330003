/* ResNets, as Hugging Face and timm name them. Their depths and widths are read off the tensors. */
#include "engine/base/memory.h"
#include "engine/pretrained/blueprint.h"

enum { MOST_STAGES = 8, SHORTCUT = -1 };

typedef struct {
    const char *convolution, *norm;
} Unit;

typedef struct {
    Blueprint *blueprint;
    const char *(*name_block)(Arena *arena, int stage, int index);
    Unit (*name_unit)(Arena *arena, const char *block, int number); /* from 0, or SHORTCUT */
    const char *activation;
    bool strides_first_stage;
    bool strides_first_unit; /* of a bottleneck's three, and not the second */
    int64_t channels;        /* of the last layer */
} ResNet;

static bool has_unit(const ResNet *net, Unit unit) {
    return blueprint_find(net->blueprint, blueprint_name(net->blueprint, unit.convolution, "weight")) != NULL;
}

/* A convolution that reads `input`, and its batch norm. */
static void add_unit(ResNet *net, Unit unit, const char *input, int stride) {
    Blueprint *blueprint = net->blueprint;
    const Tensor *kernel = blueprint_require(blueprint, blueprint_name(blueprint, unit.convolution, "weight"), 4, 0);
    if (!kernel) return;
    json_int_t filters = kernel->shape.sizes[0], size = kernel->shape.sizes[2], pad = size / 2;
    blueprint_add(blueprint, "conv2d", unit.convolution, "{s:I, s:I, s:i, s:[[II][II]], s:I, s:b}", "filters", filters,
                  "kernel_size", size, "strides", stride, "padding", pad, pad, pad, pad, "groups",
                  (json_int_t)(net->channels / kernel->shape.sizes[1]), "use_bias", false);
    blueprint_connect(blueprint, input, NULL);
    blueprint_add(blueprint, "batch_normalization", unit.norm, "{s:f, s:f}", "epsilon", 1e-5, "momentum", 0.9);
    net->channels = filters;
}

static void activate(const ResNet *net, const char *module) {
    blueprint_add(net->blueprint, "activation", blueprint_name(net->blueprint, module, "activation"), "{s:s}",
                  "activation", net->activation);
}

static void add_block(ResNet *net, const char *block, int stride) {
    Blueprint *blueprint = net->blueprint;
    const char *input = blueprint_last_layer(blueprint), *shortcut = input;
    int64_t input_channels = net->channels;
    Unit projection = net->name_unit(blueprint->arena, block, SHORTCUT);
    if (has_unit(net, projection)) {
        add_unit(net, projection, input, stride);
        shortcut = projection.norm;
    }
    net->channels = input_channels;
    int count = has_unit(net, net->name_unit(blueprint->arena, block, 2)) ? 3 : 2;
    int strided = count == 3 && !net->strides_first_unit;
    for (int i = 0; i < count; i++) {
        Unit unit = net->name_unit(blueprint->arena, block, i);
        add_unit(net, unit, input, i == strided ? stride : 1);
        if (i + 1 < count) activate(net, unit.norm);
        input = blueprint_last_layer(blueprint);
    }
    blueprint_add(blueprint, "add", blueprint_name(blueprint, block, "residual"), "{}");
    blueprint_connect(blueprint, input, shortcut);
    activate(net, block);
}

/* Returns how many blocks it has. */
static int add_stage(ResNet *net, int stage) {
    Arena *arena = net->blueprint->arena;
    int count = 0;
    for (; count < MOST_BLOCKS && !blueprint_has_failed(net->blueprint); count++) {
        const char *block = net->name_block(arena, stage, count);
        if (!has_unit(net, net->name_unit(arena, block, 0))) break;
        add_block(net, block, count == 0 && (stage > 0 || net->strides_first_stage) ? 2 : 1);
    }
    return count;
}

static void describe(ResNet *net, Unit stem) {
    Blueprint *blueprint = net->blueprint;
    const json_t *depths = json_object_get(blueprint->config, "depths");
    blueprint_read_pictures(blueprint);
    net->channels = 3;
    add_unit(net, stem, blueprint_last_layer(blueprint), 2);
    activate(net, stem.norm);
    blueprint_add(blueprint, "max_pooling2d", "maxpool", "{s:i, s:i, s:[[ii][ii]]}", "pool_size", 3, "strides", 2,
                  "padding", 1, 1, 1, 1);
    for (int stage = 0; stage < MOST_STAGES; stage++) {
        int count = add_stage(net, stage);
        if (depths ? count != json_integer_value(json_array_get(depths, (size_t)stage)) : stage < 4 && count == 0)
            blueprint_refuse(blueprint, "the weights have %d blocks in stage %d, which does not fit config.json", count,
                             stage + 1);
    }
    blueprint_add(blueprint, "global_average_pooling2d", "pooling", "{}");
}

static const char *name_block(Arena *arena, int stage, int index) {
    return arena_format(arena, "encoder.stages.%d.layers.%d", stage, index);
}

static Unit unit_under(Arena *arena, const char *module) {
    return (Unit){arena_format(arena, "%s.convolution", module), arena_format(arena, "%s.normalization", module)};
}

static Unit name_unit(Arena *arena, const char *block, int number) {
    if (number == SHORTCUT) return unit_under(arena, arena_format(arena, "%s.shortcut", block));
    return unit_under(arena, arena_format(arena, "%s.layer.%d", block, number));
}

void resnet_describe(Blueprint *blueprint) {
    ResNet net = {blueprint,
                  name_block,
                  name_unit,
                  config_activation(blueprint, "hidden_act", "relu"),
                  json_flag_at(blueprint->config, "downsample_in_first_stage"),
                  json_flag_at(blueprint->config, "downsample_in_bottleneck")};
    describe(&net, unit_under(blueprint->arena, "embedder.embedder"));
}

static const char *name_timm_block(Arena *arena, int stage, int index) {
    return arena_format(arena, "layer%d.%d", stage + 1, index);
}

static Unit name_timm_unit(Arena *arena, const char *block, int number) {
    if (number == SHORTCUT)
        return (Unit){arena_format(arena, "%s.downsample.0", block), arena_format(arena, "%s.downsample.1", block)};
    return (Unit){arena_format(arena, "%s.conv%d", block, number + 1),
                  arena_format(arena, "%s.bn%d", block, number + 1)};
}

void timm_resnet_describe(Blueprint *blueprint) {
    config_require(blueprint, "global_pool", "\"avg\"");
    describe(&(ResNet){blueprint, name_timm_block, name_timm_unit, "relu"}, (Unit){"conv1", "bn1"});
}
