#include "engine/devices/cuda/rewrite/draft.h"

OpList draft_begin_pass(Draft *draft) {
    Graph *graph = draft->graph;
    draft->readers = arena_alloc(graph->arena, (size_t)graph->value_count, sizeof *draft->readers);
    for (int i = 0; i < graph->op_count; i++) {
        for (int input = 0; input < OP_MAX_INPUTS; input++) {
            if (!graph->ops[i]->inputs[input]) continue;
            OpList *readers = &draft->readers[graph->ops[i]->inputs[input]->id];
            *ARENA_PUSH(graph->arena, readers->ops, readers->count) = graph->ops[i];
        }
    }
    return (OpList){graph->ops, graph->op_count};
}

OpList draft_begin_emitting(Draft *draft) {
    OpList before = {draft->graph->ops, draft->graph->op_count};
    draft->graph->ops = NULL;
    draft->graph->op_count = 0;
    return before;
}

Op *draft_emit(Draft *draft, Op op) {
    Graph *graph = draft->graph;
    graph->layer = op.layer;
    graph_emit(graph, op);
    return graph->ops[graph->op_count - 1];
}

Op *draft_reader(const Draft *draft, const Value *value, OpKind kind) {
    OpList readers = draft->readers[value->id];
    for (int i = 0; i < readers.count; i++)
        if (readers.ops[i]->kind == kind) return readers.ops[i];
    return NULL;
}

Op *draft_sole_reader(const Draft *draft, const Value *value, OpKind kind) {
    return draft->readers[value->id].count == 1 && value != draft->result ? draft_reader(draft, value, kind) : NULL;
}

bool draft_is_sole_gradient(const Draft *draft, const Value *value) {
    return value->role == VALUE_GRADIENT && draft->gradient_writers[value->slot] == 1;
}

void op_set_output(Op *op, int number, Value *value) {
    op->outputs[number] = value;
    if (value) value->producer = op;
}

void op_replace(Op *place, Op op) {
    *place = op;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        op_set_output(place, i, op.outputs[i]);
}

void op_drop(Op *op) {
    *op = (Op){OP_VIEW};
}

/* A kernel that has rows for sparse inputs too is read in place. */
bool is_product(const Op *op) {
    switch (op->kind) {
    case OP_MATMUL: return !op->inputs[3];
    case OP_MATMUL_KERNEL_GRAD: return !op->inputs[2];
    case OP_MATMUL_INPUT_GRAD:
        return shape_count(op->inputs[1]->shape) <=
               size_multiply(shape_last(op->outputs[0]->shape), shape_last(op->inputs[0]->shape));
    default: return is_convolution(op) && !is_depthwise(op);
    }
}

ElementType draft_factor_type(const Draft *draft, const Op *op) {
    ElementType type = op_float_type(op);
    return type == ELEMENT_FLOAT32 && draft->precision.uses_bf16 ? ELEMENT_BFLOAT16 : type;
}

int64_t draft_width_multiple(const Draft *draft, const Op *op) {
    enum { FRAGMENT_BYTES = 16 };
    ElementType type = draft_factor_type(draft, op);
    bool has_tensor_cores = type == ELEMENT_BFLOAT16 || (type == ELEMENT_FLOAT32 && draft->precision.allows_tf32);
    return has_tensor_cores ? FRAGMENT_BYTES / element_bytes(type) : 1;
}

/* `copies` is by id. */
static Value *copy_value(Draft *draft, Value **copies, const Value *value) {
    if (!value) return NULL;
    if (!copies[value->id]) copies[value->id] = ARENA_COPY(draft->graph->arena, value);
    return copies[value->id];
}

static void copy_ops(Draft *draft, const Plan *plan) {
    SCOPED Value **copies = memory_alloc((size_t)draft->graph->value_count, sizeof *copies);
    for (int i = 0; i < plan->op_count; i++) {
        Op op = *plan->ops[i];
        for (int input = 0; input < OP_MAX_INPUTS; input++)
            op.inputs[input] = copy_value(draft, copies, op.inputs[input]);
        for (int number = 0; number < OP_MAX_OUTPUTS; number++) {
            const Value *output = op.outputs[number] = copy_value(draft, copies, op.outputs[number]);
            if (output && output->role == VALUE_GRADIENT) draft->gradient_writers[output->slot]++;
        }
        draft_emit(draft, op);
    }
    draft->result = copy_value(draft, copies, plan->result);
}

const Graph *gpu_rewrite(GpuPrecision precision, const Plan *plan, const Graph *graph, int64_t rows,
                         const Value **result) {
    Draft draft = {ARENA_COPY(graph->arena, graph), precision, size_min(rows, plan->device->most_chunk_rows)};
    draft.gradient_writers = arena_alloc(graph->arena, (size_t)graph->variables->count, sizeof(int));
    draft_begin_emitting(&draft);
    copy_ops(&draft, plan);
    /* Ranks add up a batch norm's sums between its passes. */
    if (!plan->device->has_ranks) fuse_batch_norms(&draft);
    fuse_residuals(&draft);
    if (!plan->device->has_ranks) fuse_batch_norm_gradients(&draft);
    index_max_pools(&draft);
    turn_convolutions_into_matmuls(&draft);
    if (precision.uses_bf16) narrow_to_bf16(&draft);
    pack_operands(&draft);
    fuse_relu_gradients(&draft);
    fuse_bias_gradients(&draft);
    *result = draft.result;
    return draft.graph;
}
