#include "engine/graph/passes.h"

#include "engine/base/memory.h"
#include "engine/graph/op_traits.h"
#include "engine/graph/ops.h"

static bool can_absorb(const Op *producer, const Op *activation) {
    return producer && OP_TRAITS[producer->kind].fuses_activation &&
           producer->attributes.activation == ACTIVATION_LINEAR &&
           !activation_needs_input(activation->attributes.activation);
}

void graph_fuse_activations(Graph *graph, const Value *kept) {
    const Readers *readers = graph_find_readers(graph);
    int remaining = 0;
    for (int i = 0; i < graph->op_count; i++) {
        Op *op = graph->ops[i];
        const Value *x = op->inputs[0];
        if (op->kind != OP_ACTIVATION || x == kept || readers[x->id].count > 1 || !can_absorb(x->producer, op)) {
            graph->ops[remaining++] = op;
            continue;
        }
        x->producer->attributes.activation = op->attributes.activation;
        x->producer->outputs[0] = op->outputs[0];
        op->outputs[0]->producer = x->producer;
    }
    graph->op_count = remaining;
}

typedef struct {
    Graph *graph;
    bool *is_trained;  /* by value: it depends on a trainable variable */
    Value **gradients; /* by value: the sum of what has reached it so far */
    bool *is_begun;    /* by variable: an op writes its gradient */
} Differentiation;

static bool wants_gradient(const Differentiation *pass, const Value *value) {
    if (!value) return false;
    if (value->role == VALUE_VARIABLE) return pass->graph->variables->items[value->slot].is_trainable;
    return pass->is_trained[value->id];
}

static void mark_trained_values(Differentiation *pass) {
    for (int i = 0; i < pass->graph->op_count; i++) {
        const Op *op = pass->graph->ops[i];
        for (int input = 0; OP_TRAITS[op->kind].gradient && input < OP_MAX_INPUTS; input++)
            if (wants_gradient(pass, op->inputs[input])) pass->is_trained[op->outputs[0]->id] = true;
    }
}

/* Where the op that makes a variable's gradient can add, it writes straight to the flat buffer. Values from
 * `first_fresh` on were made by the present rule, so nothing else reads them. */
static void deliver_to_variable(Differentiation *pass, int variable, Value *gradient, int first_fresh) {
    Graph *graph = pass->graph;
    if (gradient->id < first_fresh || gradient->role != VALUE_COMPUTED || !OP_TRAITS[gradient->producer->kind].can_add)
        gradient =
            graph_emit(graph, (Op){OP_ACCUMULATE, .inputs = {gradient}, .outputs = {graph_like(graph, gradient)}});
    gradient->role = VALUE_GRADIENT;
    gradient->slot = variable;
    gradient->adds = pass->is_begun[variable];
    pass->is_begun[variable] = true;
}

static void differentiate_op(Differentiation *pass, const Op *op) {
    Graph *graph = pass->graph;
    const OpTraits *traits = &OP_TRAITS[op->kind];
    Value *y = op->outputs[0], *dy = pass->gradients[y->id], *dinputs[OP_MAX_INPUTS] = {0};
    if (!dy && !traits->is_loss) return;
    graph->layer = op->layer;
    if (traits->fuses_activation && op->attributes.activation != ACTIVATION_LINEAR)
        dy = graph_emit(graph, (Op){OP_ACTIVATION_GRAD, .inputs = {dy, y}, .outputs = {graph_like(graph, y)},
                                    .attributes.activation = op->attributes.activation});
    int first_fresh = graph->value_count;
    traits->gradient(graph, op, dy, dinputs);
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        const Value *input = op->inputs[i];
        if (!dinputs[i] || !wants_gradient(pass, input)) continue;
        Value **sum = &pass->gradients[input->id];
        if (input->role == VALUE_VARIABLE)
            deliver_to_variable(pass, input->slot, dinputs[i], first_fresh);
        else
            *sum = *sum ? op_add(graph, dinputs[i], *sum) : dinputs[i];
    }
}

void graph_differentiate(Graph *graph) {
    SCOPED bool *is_trained = memory_alloc((size_t)graph->value_count, sizeof *is_trained);
    SCOPED Value **gradients = memory_alloc((size_t)graph->value_count, sizeof *gradients);
    SCOPED bool *is_begun = memory_alloc((size_t)graph->variables->count, sizeof *is_begun);
    Differentiation pass = {graph, is_trained, gradients, is_begun};
    mark_trained_values(&pass);
    int forward_count = graph->op_count;
    for (int i = forward_count - 1; i >= 0; i--) {
        const Op *op = graph->ops[i];
        if (OP_TRAITS[op->kind].gradient && pass.is_trained[op->outputs[0]->id]) differentiate_op(&pass, op);
    }
    graph->gradient_op_count = graph->op_count - forward_count;
}
