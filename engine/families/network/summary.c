#include "engine/families/network/summary.h"

#include "engine/families/network/layers/registry.h"

static json_t *with_rows(Shape shape) {
    json_t *sizes = shape_to_json(shape);
    json_array_insert_new(sizes, 0, json_null());
    return sizes;
}

static bool is_chain(const Network *network) {
    for (int i = 1; i < network->node_count; i++) {
        const Node *node = &network->nodes[i];
        if (node->layer != i || node->input_count != 1 || node->inputs[0] != i - 1) return false;
    }
    return true;
}

static json_t *describe_input(const Design *design, const Node *node) {
    const FeatureGroup *group = &design->features.groups[node->group];
    json_t *columns = json_array();
    for (int i = 0; i < group->encoder_count; i++)
        json_array_append_new(columns, json_string(group->encoders[i]->column));
    return json_pack("{s:s, s:o, s:o}", "name", node->name, "shape", with_rows(node->output_shape), "columns", columns);
}

static json_t *describe_layer(const Node *node) {
    return json_pack("{s:s, s:s, s:s, s:o, s:i, s:[], s:[], s:n, s:[]}", "name", node->name, "type",
                     node->type->variant.name, "class_name", node->type->class_name, "output_shape",
                     with_rows(node->output_shape), "params", 0, "connected_to", "connections", "statistics",
                     "variables");
}

static void add_call(const Network *network, const Node *node, json_t *layer) {
    if (!shape_equals(node->output_shape, network->nodes[node->layer].output_shape))
        json_object_set_new(layer, "output_shape", json_string("multiple"));
    for (int i = 0; i < node->input_count; i++) {
        const Node *input = &network->nodes[node->inputs[i]];
        const char *name = network->nodes[input->layer].name;
        if (!input->is_implicit) json_array_append_new(json_object_get(layer, "connected_to"), json_string(name));
        json_array_append_new(json_object_get(layer, "connections"),
                              json_sprintf("%s[%d][0]", name, input->call_number));
    }
}

/* Returns the number of their elements. */
static int64_t add_variables(const Start *start, const Recipe *recipe, json_t **layers) {
    int64_t total = 0;
    for (int i = 0; i < start->design->variables.count; i++) {
        const Variable *variable = &start->design->variables.items[i];
        const char *source = start->loaded[i] ? "loaded" : "initialised";
        if (init_values(start->init, variable->name)) source = "given";
        json_t *layer = layers[variable->layer];
        json_t *row = json_pack("{s:s, s:o, s:b, s:s}", "name", variable->name, "shape", shape_to_json(variable->shape),
                                "trainable", variable->is_trainable, "source", source);
        recipe_describe(recipe, i, row);
        json_array_append_new(json_object_get(layer, "variables"), row);
        json_object_set_new(layer, "params", json_integer(json_integer_at(layer, "params") + variable->count));
        total += variable->count;
    }
    return total;
}

Summary summary_create(const Start *start, const Recipe *recipe, Arena *arena) {
    const Design *design = start->design;
    const Network *network = network_of(design);
    Summary summary = {.layers = arena_alloc(arena, (size_t)network->node_count, sizeof(json_t *))};
    json_t *layers = json_array(), *inputs = json_array();
    for (int i = 0; i < network->node_count; i++) {
        const Node *node = &network->nodes[i];
        if (node->type == &INPUT_LAYER) json_array_append_new(inputs, describe_input(design, node));
        if (node->is_implicit) continue;
        if (node->layer == i) json_array_append_new(layers, summary.layers[i] = describe_layer(node));
        add_call(network, node, summary.layers[node->layer]);
    }
    json_int_t total = add_variables(start, recipe, summary.layers);
    json_int_t trainable = variables_trainable_count(&design->variables);
    summary.json =
        json_pack("{s:s?, s:s, s:b, s:o, s:I, s:I, s:I, s:o}", "name", design->name, "model_type",
                  design->family->variant.name, "is_chain", is_chain(network), "layers", layers, "total_params", total,
                  "trainable_params", trainable, "non_trainable_params", total - trainable, "inputs", inputs);
    return summary;
}
