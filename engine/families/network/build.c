/* From nodes to a graph: each layer's builder in turn, and then the link or the loss. */
#include "engine/families/network/layers/registry.h"
#include "engine/families/network/network.h"
#include "engine/graph/passes.h"
#include "engine/graph/split.h"
#include "engine/prepare/backbone.h"

static const Node *last_node(const Design *design) {
    return &network_of(design)->nodes[network_of(design)->node_count - 1];
}

static Signal read_features(const Design *design, Graph *graph, int index) {
    const FeatureGroup *group = &design->features.groups[index];
    Signal signal = {0};
    if (group->dense_width) signal.value = graph_input(graph, dense_slot(index), group->shape, false);
    if (group->sparse_width) signal.sparse = graph_input(graph, sparse_slot(index), SHAPE(group->sparse_width), true);
    return signal;
}

static Shape shape_of(Signal signal) {
    if (!signal.sparse) return signal.value->shape;
    return SHAPE((signal.value ? shape_last(signal.value->shape) : 0) + shape_last(signal.sparse->shape));
}

/* Some layers make ops or constants for each channel or step, so a short spec could ask for a graph that fills the
 * server's memory. */
static bool is_within_limits(const LayerCall *call) {
    bool has_many_ops = call->graph->op_count > MOST_OPS;
    if (!has_many_ops && call->graph->constant_elements <= MOST_CONSTANTS) return true;
    layer_refuse(call, "takes the network past %d %s; use fewer layers of this type",
                 has_many_ops ? MOST_OPS : MOST_CONSTANTS, has_many_ops ? "operations" : "constants");
    return false;
}

/* `call` comes with what all layers share. An empty signal is a refusal, by this layer or by one that it reads. */
static Signal build_node(const Design *design, LayerCall call, const Node *node, const Signal *outputs) {
    Graph *graph = call.graph;
    Signal *inputs = arena_alloc(graph->arena, (size_t)node->input_count + 1, sizeof *inputs);
    graph->layer = node->layer;
    if (node->type == &INPUT_LAYER) inputs[0] = read_features(design, graph, node->group);
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = outputs[node->inputs[i]];
        if (!inputs[i].value && !inputs[i].sparse) return (Signal){0};
        if (inputs[i].sparse && !node->type->reads_sparse)
            inputs[i] = (Signal){op_densify(graph, inputs[i].value, inputs[i].sparse)};
    }
    call.type = node->type;
    call.config = node->config;
    call.name = network_of(design)->nodes[node->layer].name;
    call.model = design->model;
    call.is_frozen = node->is_frozen;
    call.inputs = inputs;
    call.input_count = node->input_count;
    call.pointer = node->pointer;
    Signal output = node->type->build(&call);
    if (!output.value && !output.sparse)
        return node->type == &INPUT_LAYER
                   ? layer_refuse(&call, "has no inputs: no training row has a value in its columns")
                   : output;
    if (shape_count(shape_of(output)) > MOST_ROW_ELEMENTS)
        return layer_refuse(&call, "would give %s, which is more than %d numbers for each row",
                            shape_text(shape_of(output)).text, MOST_ROW_ELEMENTS);
    return !call.declared || is_within_limits(&call) ? output : (Signal){0};
}

static Signal *build_nodes(const Design *design, LayerCall call) {
    const Network *network = network_of(design);
    Signal *outputs = arena_alloc(call.graph->arena, (size_t)network->node_count, sizeof *outputs);
    for (const int *index = network->order; index < network->order + network->node_count; index++)
        outputs[*index] = build_node(design, call, &network->nodes[*index], outputs);
    return outputs;
}

static Value *dense_value(Graph *graph, Signal signal) {
    return signal.sparse ? op_densify(graph, signal.value, signal.sparse) : signal.value;
}

static Activation final_activation(const Value *output) {
    return output->producer && output->producer->kind == OP_ACTIVATION ? output->producer->attributes.activation
                                                                       : ACTIVATION_LINEAR;
}

/* The loss applies the link, so a last activation that is the link is passed over. */
static bool is_the_link(const Link *link, Activation activation) {
    return (link->loss == LOSS_SOFTMAX && activation == ACTIVATION_SOFTMAX) ||
           (link->loss == LOSS_LOGISTIC && activation == ACTIVATION_SIGMOID);
}

/* A lone logit is the positive class's, and the link takes the second class's. */
static Value *link_input(const Design *design, Graph *graph, Value *output) {
    if (is_the_link(&design->link, final_activation(output))) output = output->producer->inputs[0];
    return design->link.loss == LOSS_LOGISTIC && design->target->positive == 0 ? op_scale(graph, output, -1) : output;
}

static void warn_of_last_activation(const Design *design, Activation activation, json_t *warnings) {
    const Target *target = design->target;
    bool is_raw = target->task == TASK_REGRESSION && target->centers[0] == 0 && target->spreads[0] == 1;
    if (activation == ACTIVATION_LINEAR || is_raw || is_the_link(&design->link, activation)) return;
    const char *harm = "bends the standardised target, whose mean is 0";
    if (target->classes) harm = "is not this task's link and limits how sure the model can be";
    if (target->task == TASK_COUNT) harm = "bends the log of the count, not the count";
    warning_add(warnings, target->classes ? "squashed_logits" : "squashed_output",
                "the output layer \"%s\" ends in %s, which %s; leave it out", last_node(design)->name,
                ACTIVATION_NAMES[activation], harm);
}

static bool check_output(Design *design, const Value *output, json_t *mistakes, json_t *warnings) {
    const Node *last = last_node(design);
    const Target *target = design->target;
    const NetworkTraits *traits = network_of(design)->traits;
    if (target_is_embedding(target)) {
        design->link.width = shape_count(output->shape);
        return output->shape.rank == 1 || mistake_add(mistakes, last->pointer, "an embedding must be a vector");
    }
    if (traits->link) {
        design->link = (Link){target, .width = shape_last(output->shape), .methods = traits->link};
        return true;
    }
    Shape expected = SHAPE(target_output_width(target));
    const char *for_each_class = target->classes ? ", one for each class" : "";
    bool is_binary = target->task == TASK_BINARY;
    if (!shape_equals(output->shape, expected) && !(is_binary && shape_equals(output->shape, SHAPE(2))))
        return mistake_add(mistakes, last->pointer, "the output layer \"%s\" gives %s, but this %s task needs %s%s%s",
                           last->name, shape_text(output->shape).text, TASK_NAMES[target->task],
                           shape_text(expected).text, is_binary ? " or [2]" : for_each_class,
                           output->shape.rank > 1 ? "; flatten or pool before the last dense layer" : "");
    design->link = link_of_task(target, design->loss, shape_last(output->shape));
    if (design->link.loss == LOSS_SOFTMAX && traits->is_one_vs_rest && traits->is_one_vs_rest(design->model))
        design->link.loss = LOSS_ONE_VS_REST;
    Activation activation = final_activation(output);
    if (activation == ACTIVATION_SOFTMAX && design->link.width == 1)
        return mistake_add(mistakes, last->pointer, "a softmax over the one output of \"%s\" is always 1; leave it out",
                           last->name);
    warn_of_last_activation(design, activation, warnings);
    return true;
}

/* A name is a variable's, or the start of some: a layer's, one direction's, or what some layers' names have
 * before a point. */
static bool freeze(Design *design, const char *name) {
    bool has_match = false;
    for (Variable *variable = design->variables.items; variable < design->variables.items + design->variables.count;
         variable++) {
        bool is_in_module = text_starts_with(variable->name, name) && variable->name[strlen(name)] == '.';
        if (!is_in_module && !text_is_under(variable->name, name)) continue;
        variable->is_trainable = false;
        has_match = true;
    }
    return has_match;
}

static bool refuse_frozen(const Design *design, const char *name, const char *pointer, json_t *mistakes) {
    int node = network_find_node(network_of(design), name);
    if (node >= 0)
        return mistake_add(mistakes, pointer, "\"%s\" has no variables of its own; freeze \"%s\", which it reuses",
                           name, network_of(design)->nodes[network_of(design)->nodes[node].layer].name);
    Suggestion suggestion = strchr(name, '/') ? variables_suggest(&design->variables, name)
                                              : network_suggest_node(network_of(design), name);
    return mistake_add_unknown(mistakes, pointer, "layer or variable", suggestion);
}

/* A layer with no variables may be listed, as it is among a whole base's layers. */
static bool apply_frozen(Design *design, json_t *mistakes) {
    bool is_right = true;
    for (int64_t i = 0; i < design->frozen.count && !mistakes_are_full(mistakes); i++) {
        const char *name = design->frozen.items[i];
        if (freeze(design, name)) continue;
        int node = network_find_node(network_of(design), name);
        if (node < 0 || network_of(design)->nodes[node].layer != node)
            is_right = refuse_frozen(design, name, pointer_to_item("/frozen", (size_t)i).text, mistakes);
    }
    return is_right;
}

bool network_declare(Design *design, Arena *arena, Findings findings) {
    json_t *mistakes = findings.mistakes;
    Network *network = ARENA_NEW(arena, Network);
    network->traits = design->family->traits;
    design->own = network;
    if (!network_wire(network, design, arena, mistakes)) return false;
    Graph graph = {.arena = arena, .variables = &design->variables};
    LayerCall call = {&graph, BUILD_INFERENCE, design->target, .declared = &design->variables, .mistakes = mistakes};
    const Signal *outputs = build_nodes(design, call);
    Signal last = outputs[network->node_count - 1];
    if (!last.value && !last.sparse) return false;
    for (int i = 0; i < network->node_count; i++)
        network->nodes[i].output_shape = shape_of(outputs[i]);
    if ((double)design->variables.size > MOST_PARAMETERS)
        return mistake_add(mistakes, "/model", "has %.3g parameters, and the most is %.3g",
                           (double)design->variables.size, MOST_PARAMETERS);
    bool has_right_output = check_output(design, dense_value(&graph, last), mistakes, findings.warnings);
    return apply_frozen(design, mistakes) && has_right_output;
}

static void add_loss(const Design *design, GraphRequest request, Graph *graph, Signal output) {
    Value *z = link_input(design, graph, dense_value(graph, output));
    Value *target = graph_input(graph, SLOT_TARGET, SHAPE(design->target->width), false);
    Value *weight = request.has_weights ? graph_input(graph, SLOT_WEIGHT, SHAPE(1), false) : NULL;
    Value *offset = design->target->exposure_column ? graph_input(graph, SLOT_OFFSET, SHAPE(1), false) : NULL;
    if (design->link.methods) {
        design->link.methods->add_loss(&design->link, graph, z, target, weight, offset);
        return;
    }
    if (offset) z = op_add(graph, z, offset);
    if (request.purpose == BUILD_CURVATURE)
        op_loss_curvature(graph, design->link.loss, z, target, weight, link_input(design, graph, output.direction));
    else if (design->link.loss == LOSS_QUANTILE)
        op_quantile_loss(graph, design->target->quantile, z, target, weight);
    else
        op_loss(graph, design->link.loss, z, target, weight);
}

const Value *network_build(const Design *design, GraphRequest request, Arena *arena, Graph *graph) {
    *graph = (Graph){.arena = arena, .variables = &design->variables};
    const Signal *outputs =
        build_nodes(design, (LayerCall){graph, request.purpose, design->target, request.training_rows});
    Signal last = outputs[network_of(design)->node_count - 1];
    if (request.purpose != BUILD_INFERENCE) {
        add_loss(design, request, graph, last);
        graph_fuse_activations(graph, NULL);
        if (request.lanes > 1) graph_split_dense_pairs(graph, request.lanes, request.batch_rows);
        graph_differentiate(graph);
        for (int i = 0; i < graph->op_count; i++)
            graph->ops[i]->attributes.may_round = request.may_round;
        return NULL;
    }
    const Value *result = request.node == NO_LAYER ? link_input(design, graph, dense_value(graph, last))
                                                   : dense_value(graph, outputs[request.node]);
    graph_fuse_activations(graph, result);
    return result;
}
