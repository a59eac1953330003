#include "engine/graph/graph.h"

#include "engine/base/memory.h"

static Value *add_value(Graph *graph, Value value) {
    value.id = graph->value_count++;
    return ARENA_COPY(graph->arena, &value);
}

Value *graph_input(Graph *graph, int slot, Shape shape, bool is_sparse) {
    return add_value(graph, (Value){.role = VALUE_INPUT, slot, graph->variables->type, shape, .per_row = 1, is_sparse});
}

Value *graph_constant(Graph *graph, Shape shape, const double *elements) {
    graph->constant_elements += shape_count(shape);
    return add_value(
        graph, (Value){.role = VALUE_CONSTANT, .type = graph->variables->type, .shape = shape, .constant = elements});
}

Value *graph_variable(Graph *graph, int index) {
    const VariableTable *table = graph->variables;
    return add_value(graph, (Value){.role = VALUE_VARIABLE, index, table->type, table->items[index].shape});
}

Value *graph_direction(Graph *graph, int index) {
    Value *direction = graph_variable(graph, index);
    direction->role = VALUE_DIRECTION;
    return direction;
}

Value *graph_rows(Graph *graph, const Value *like, Shape shape) {
    return add_value(
        graph, (Value){.type = like->type, .shape = shape, .per_row = like->per_row, .spans_batch = like->spans_batch});
}

Value *graph_whole(Graph *graph, const Value *like, Shape shape) {
    return add_value(graph, (Value){.type = like->type, .shape = shape});
}

Value *graph_sums(Graph *graph, Shape shape) {
    return add_value(graph, (Value){.type = ELEMENT_FLOAT64, .shape = shape});
}

Value *graph_emit(Graph *graph, Op op) {
    Op *added = ARENA_COPY(graph->arena, &op);
    added->layer = graph->layer;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        if (op.outputs[i]) op.outputs[i]->producer = added;
    *ARENA_PUSH(graph->arena, graph->ops, graph->op_count) = added;
    return op.outputs[0];
}

Readers *graph_find_readers(const Graph *graph) {
    Readers *readers = arena_alloc(graph->arena, (size_t)graph->value_count, sizeof *readers);
    for (int i = 0; i < graph_forward_op_count(graph); i++) {
        for (int input = 0; input < OP_MAX_INPUTS; input++) {
            const Value *value = graph->ops[i]->inputs[input];
            if (value) readers[value->id] = (Readers){readers[value->id].count + 1, graph->ops[i]};
        }
    }
    return readers;
}

const Value *value_input_behind(const Value *value) {
    while (value->producer && value->producer->kind == OP_VIEW)
        value = value->producer->inputs[0];
    return value->role == VALUE_INPUT ? value : NULL;
}

int64_t value_count(const Value *value, int64_t rows) {
    return size_multiply(shape_count(value->shape), value->per_row ? size_multiply(rows, value->per_row) : 1);
}
