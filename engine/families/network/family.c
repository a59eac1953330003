/* The family of networks whose layers the spec lists. */
#include "engine/families/network/layers/registry.h"
#include "engine/families/network/network.h"

/* The task must be known before the network is built, and may follow from this. 0 if the spec does not tell. */
static int64_t last_layer_width(LayerList layers) {
    for (int64_t i = layers.count; i-- > 0;) {
        const LayerSpec *layer = layers.items[i];
        if (layer->units + layer->filters > 0 || layer->layer) return layer->units + layer->filters;
    }
    return 0;
}

/* Those that the input layers name, if each names some. */
static Names input_columns(LayerList layers, Arena *arena) {
    Names columns = {0};
    for (int64_t i = 0; i < layers.count; i++) {
        const LayerSpec *layer = layers.items[i];
        if (layer->type == &INPUT_LAYER && !layer->columns.items) return (Names){0};
        for (int64_t k = 0; k < layer->columns.count; k++)
            names_add(&columns, arena, layer->columns.items[k]);
    }
    return columns;
}

static void find_needs(const ModelSpec *model, ModelNeeds *needs, Arena *arena) {
    LayerList layers = ((const NetworkSpec *)model)->layers;
    needs->output_width = last_layer_width(layers);
    needs->columns = input_columns(layers, arena);
    network_find_ids(layers, needs, arena);
}

/* It takes a last layer that is linear in its variables, and has them to itself. */
static bool scale_outputs(const Design *design, void *weights, double factor) {
    const Network *network = network_of(design);
    const VariableTable *table = &design->variables;
    int last = network->node_count - 1;
    if (network->nodes[last].type != &DENSE_LAYER || network->nodes[last].config->activation != ACTIVATION_LINEAR)
        return false;
    for (int node = 0; node < last; node++)
        if (network->nodes[node].layer == network->nodes[last].layer) return false;
    for (const Variable *variable = table->items; variable < table->items + table->count; variable++) {
        if (variable->layer != last) continue;
        if (!variable->is_trainable) return false;
        for (int64_t i = 0; weights && i < variable->count; i++)
            variable_set(table, variable, weights, i, factor * variable_get(table, variable, weights, i));
    }
    return true;
}

const Family NETWORK_FAMILY = {
    {"network",
     TABLE({LIST(NetworkSpec, layers), REQUIRED, "The last is the output, and gives logits or the linear predictor.",
            BETWEEN(1, MOST_LAYERS), .fields = LAYER_ITEM}),
     "A graph of layers.", sizeof(NetworkSpec)},
    ELEMENT_FLOAT32,
    NETWORK_FUNCTIONS,
    .traits = &(const NetworkTraits){0},
    .find_needs = find_needs,
    .scale_outputs = scale_outputs,
};

const ModelSpec *network_spec_new(LayerList layers, Arena *arena) {
    NetworkSpec spec = {{&NETWORK_FAMILY.variant}, layers};
    return ARENA_COPY(arena, &spec);
}
