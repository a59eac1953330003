/* From a list of layers to nodes: their names, who reads whom, and an order in which they can run. */
#include "engine/base/memory.h"
#include "engine/families/network/layers/registry.h"
#include "engine/families/network/network.h"

typedef struct {
    Network *network;
    Design *design;
    Arena *arena;
    json_t *mistakes;
    NameMap index_by_name;
} Wiring;

int network_find_node(const Network *network, const char *name) {
    for (int i = network->node_count - 1; i >= 0; i--)
        if (text_equals(network->nodes[i].name, name)) return i;
    return -1;
}

Suggestion network_suggest_node(const Network *network, const char *name) {
    Suggestion suggestion = {.word = name};
    for (int i = 0; i < network->node_count; i++)
        suggestion_offer(&suggestion, network->nodes[i].name);
    return suggestion;
}

static Pointer pointer_into(const Node *node, const char *field) {
    return pointer_to_member(node->pointer, field);
}

static void list_nodes(const Wiring *wiring, LayerList layers) {
    static const LayerSpec PLAIN = {.trainable = true};
    Network *network = wiring->network;
    bool has_input = false;
    for (int64_t i = 0; i < layers.count; i++)
        has_input |= layers.items[i]->type == &INPUT_LAYER;
    network->nodes = arena_alloc(wiring->arena, (size_t)layers.count + 2, sizeof(Node));
    if (!has_input)
        network->nodes[network->node_count++] = (Node){&INPUT_LAYER, &PLAIN, "input", "/model", .is_implicit = true};
    if (network->traits->layer)
        network->nodes[network->node_count++] =
            (Node){network->traits->layer, &PLAIN, network->traits->layer->variant.name, "/model"};
    for (int64_t i = 0; i < layers.count; i++) {
        const LayerSpec *config = layers.items[i];
        network->nodes[network->node_count++] =
            (Node){config->type, config, config->name, arena_format(wiring->arena, "/model/layers/%d", (int)i)};
    }
}

/* Names that were given come first, so that a made one never takes their place. */
static void name_nodes(Wiring *wiring) {
    Network *network = wiring->network;
    for (int i = 0; i < network->node_count; i++) {
        const Node *node = &network->nodes[i];
        if (!node->name) continue;
        int64_t earlier = name_map_find(&wiring->index_by_name, node->name);
        if (earlier >= 0 && !network->nodes[earlier].is_implicit)
            mistake_add(wiring->mistakes, pointer_into(node, "name").text, "an earlier layer is already named \"%s\"",
                        node->name);
        if (strchr(node->name, '/'))
            mistake_add(wiring->mistakes, pointer_into(node, "name").text,
                        "cannot hold \"/\", which parts a layer from its variables");
        *name_map_slot(&wiring->index_by_name, wiring->arena, node->name) = i;
    }
    NameMap last_numbers = {0};
    for (int i = 0; i < network->node_count; i++) {
        Node *node = &network->nodes[i];
        if (node->name) continue;
        const char *stem = node->type ? node->type->variant.name : "reuse";
        int64_t *number = name_map_slot(&last_numbers, wiring->arena, stem);
        do
            node->name = arena_format(wiring->arena, "%s_%lld", stem, (long long)++*number);
        while (!name_map_add(&wiring->index_by_name, wiring->arena, node->name, i));
        LayerSpec *named = ARENA_COPY(wiring->arena, node->config);
        named->name = node->name;
        node->config = named;
    }
}

/* The listed layers are the last nodes. */
static const ModelSpec *model_with_names(const Wiring *wiring, LayerList layers) {
    const Node *first = wiring->network->nodes + wiring->network->node_count - layers.count;
    layers.items = arena_alloc(wiring->arena, (size_t)layers.count, sizeof *layers.items);
    for (int64_t i = 0; i < layers.count; i++)
        layers.items[i] = first[i].config;
    return network_spec_new(layers, wiring->arena);
}

static int find_node(const Wiring *wiring, const char *name, const char *pointer) {
    int index = (int)name_map_find(&wiring->index_by_name, name);
    if (index < 0 && !mistakes_are_full(wiring->mistakes))
        mistake_add_unknown(wiring->mistakes, pointer, "layer", network_suggest_node(wiring->network, name));
    return index;
}

static void connect_input_layer(const Wiring *wiring, Node *node) {
    Features *features = &wiring->design->features;
    Names columns = node->config->columns;
    if (features->encoder_count == 0) return; /* only the wiring is being checked */
    for (int64_t i = 0; i < columns.count; i++) {
        Suggestion suggestion = {.word = columns.items[i]};
        if (features_find(features, suggestion.word)) continue;
        for (int k = 0; k < features->encoder_count; k++)
            suggestion_offer(&suggestion, features->encoders[k].column);
        mistake_add_unknown(wiring->mistakes, pointer_to_item(pointer_into(node, "columns").text, (size_t)i).text,
                            "feature", suggestion);
        return;
    }
    node->group = features_add_group(features, wiring->arena, columns, wiring->design->target->sequence.window);
}

static void connect_inputs(const Wiring *wiring, int index) {
    Node *node = &wiring->network->nodes[index];
    Names names = node->config->inputs;
    node->input_count = names.items ? (int)names.count : 1;
    node->inputs = arena_alloc(wiring->arena, (size_t)node->input_count, sizeof *node->inputs);
    node->inputs[0] = index - 1;
    if (node->config->layer && node->config->layer->inputs.items)
        mistake_add(wiring->mistakes, pointer_to_member(pointer_into(node, "layer").text, "inputs").text,
                    "would do nothing: a wrapped layer reads what its wrapper does");
    if (!names.items && index == 0)
        mistake_add(wiring->mistakes, node->pointer, "\"%s\" has no layer before it, so it needs \"inputs\"",
                    node->name);
    for (int64_t i = 0; names.items && i < names.count; i++)
        node->inputs[i] =
            find_node(wiring, names.items[i], pointer_to_item(pointer_into(node, "inputs").text, (size_t)i).text);
}

/* A node that reuses a layer takes on its type and config. */
static void connect_reuse(const Wiring *wiring, int index, int *calls) {
    Node *nodes = wiring->network->nodes, *node = &nodes[index];
    Pointer pointer = pointer_into(node, "reuse");
    int reused = find_node(wiring, node->config->reuse, pointer.text);
    if (reused >= index || (reused >= 0 && nodes[reused].type == &INPUT_LAYER))
        mistake_add(wiring->mistakes, pointer.text, "must name a layer that is listed earlier, and is not an input");
    if (reused < 0 || reused >= index) return;
    node->layer = nodes[reused].layer;
    node->type = nodes[reused].type;
    node->config = nodes[reused].config;
    node->call_number = ++calls[node->layer];
}

/* "layer1" covers "layer1.0.conv1", as a module of PyTorch's holds those under it. */
static bool is_covered(const NameMap *names, const char *name) {
    SCOPED char *start = memory_copy_text(name);
    for (char *point; !name_map_has(names, start); *point = '\0')
        if (!(point = strrchr(start, '.'))) return false;
    return true;
}

static void check_input_count(const Wiring *wiring, const Node *node) {
    const LayerType *type = node->type;
    if (type->merges ? node->input_count > 1 : node->input_count <= size_max(1, type->most_inputs)) return;
    const char *wanted = type->merges ? "two or more inputs" : "one input";
    if (type->most_inputs) wanted = arena_format(wiring->arena, "at most %d inputs", type->most_inputs);
    mistake_add(wiring->mistakes, pointer_into(node, "inputs").text, "%s \"%s\" takes %s, not %d", type->variant.name,
                node->name, wanted, node->input_count);
}

static void connect_nodes(const Wiring *wiring) {
    Network *network = wiring->network;
    NameMap frozen = names_index(wiring->design->frozen, wiring->arena);
    int *calls = arena_alloc(wiring->arena, (size_t)network->node_count, sizeof *calls);
    for (int i = 0; i < network->node_count; i++) {
        Node *node = &network->nodes[i];
        node->layer = i;
        if (node->type == &INPUT_LAYER) {
            connect_input_layer(wiring, node);
            continue;
        }
        connect_inputs(wiring, i);
        if (!node->type) connect_reuse(wiring, i, calls);
        node->is_frozen = !node->config->trainable || is_covered(&frozen, network->nodes[node->layer].name);
        if (node->type) check_input_count(wiring, node);
    }
}

typedef enum { UNSEEN, OPEN, DONE } Visit;

/* Depth first from the output, on a stack of our own. A node is placed once all that it reads are. */
static void order_nodes(const Wiring *wiring) {
    Network *network = wiring->network;
    size_t count = (size_t)network->node_count;
    Visit *visits = arena_alloc(wiring->arena, count, sizeof *visits);
    int *stack = arena_alloc(wiring->arena, count, sizeof *stack),
        *next_input = arena_alloc(wiring->arena, count, sizeof(int));
    network->order = arena_alloc(wiring->arena, count, sizeof *network->order);
    int depth = 0, placed = 0;
    stack[depth++] = network->node_count - 1;
    while (depth > 0) {
        int index = stack[depth - 1];
        const Node *node = &network->nodes[index];
        visits[index] = next_input[index] < node->input_count ? OPEN : DONE;
        if (visits[index] == DONE) {
            network->order[placed++] = stack[--depth];
            continue;
        }
        int input = node->inputs[next_input[index]++];
        if (visits[input] == UNSEEN) stack[depth++] = input;
        if (visits[input] != OPEN) continue;
        mistake_add(wiring->mistakes, node->pointer,
                    "the layers form a cycle: \"%s\" reads \"%s\", which depends on it", node->name,
                    network->nodes[input].name);
        return;
    }
    for (int i = 0; i < network->node_count; i++)
        if (visits[i] == UNSEEN)
            mistake_add(wiring->mistakes, network->nodes[i].pointer,
                        "\"%s\" leads nowhere: the output, \"%s\", does not depend on it", network->nodes[i].name,
                        network->nodes[network->node_count - 1].name);
}

static int64_t count_connections(LayerList layers) {
    int64_t count = 0;
    for (int64_t i = 0; i < layers.count; i++)
        count += layers.items[i]->inputs.count;
    return count;
}

bool network_wire(Network *network, Design *design, Arena *arena, json_t *mistakes) {
    LayerList layers = network->traits->layer ? (LayerList){0} : ((const NetworkSpec *)design->model)->layers;
    if (count_connections(layers) > MOST_CONNECTIONS)
        return mistake_add(mistakes, "/model/layers", "must list at most %d inputs in all", MOST_CONNECTIONS);
    json_auto_t *found = json_array();
    Wiring wiring = {network, design, arena, found};
    list_nodes(&wiring, layers);
    name_nodes(&wiring);
    if (layers.items) design->model = model_with_names(&wiring, layers);
    connect_nodes(&wiring);
    if (json_array_size(found) == 0) order_nodes(&wiring);
    json_array_extend(mistakes, found);
    return json_array_size(found) == 0;
}
