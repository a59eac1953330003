/* Which values are kept in bfloat16. Kernels still compute and sum in float32, and variables, statistics, an LSTM's
 * cell state, a loss's inputs and the plan's result stay float32.
 *
 * As with PyTorch's autocast, a product's result is narrow, and so is whatever follows from a narrow value. What comes
 * before the first product keeps its precision, unless nothing but products read it. */
#include "engine/devices/cuda/rewrite/draft.h"

#define AT(number) (1u << (number))

/* The operands that a kernel takes in either type. */
typedef struct {
    unsigned inputs, outputs;
} Operands;

static const Operands MAY_BE_NARROW[OP_KIND_COUNT] = {
    [OP_VIEW] = {AT(0), AT(0)},
    [OP_MATMUL] = {AT(0), AT(0)},
    [OP_MATMUL_INPUT_GRAD] = {AT(0), AT(0)},
    [OP_MATMUL_KERNEL_GRAD] = {AT(0) | AT(1)},
    [OP_COLUMN_SUM] = {AT(0)},
    [OP_EMBED] = {0, AT(0)},
    [OP_EMBED_GRAD] = {AT(1)},
    [OP_ACTIVATION] = {AT(0), AT(0)},
    [OP_ACTIVATION_GRAD] = {AT(0) | AT(1), AT(0)},
    [OP_ADD] = {AT(0) | AT(1), AT(0)},
    [OP_MULTIPLY] = {AT(0) | AT(1), AT(0)},
    [OP_SCALE] = {AT(0), AT(0)},
    [OP_DROPOUT] = {AT(0), AT(0)},
    [OP_CONCATENATE] = {AT(0) | AT(1), AT(0)},
    [OP_SLICE] = {AT(0), AT(0)},
    [OP_SLICE_GRAD] = {AT(0), AT(0)},
    [OP_BROADCAST] = {AT(0), AT(0)},
    [OP_BROADCAST_GRAD] = {AT(0), AT(0)},
    [OP_CONVOLVE] = {AT(0), AT(0)},
    [OP_CONVOLVE_TRANSPOSE] = {AT(0), AT(0)},
    [OP_CONVOLVE_KERNEL_GRAD] = {AT(0) | AT(1)},
    [OP_PATCHES] = {AT(0), AT(0)},
    [OP_MAX_POOL] = {AT(0), AT(0)},
    [OP_MAX_POOL_GRAD] = {AT(0), AT(0)},
    [OP_AVERAGE_POOL] = {AT(0), AT(0)},
    [OP_AVERAGE_POOL_GRAD] = {AT(0), AT(0)},
    [OP_MOMENTS] = {AT(0)},
    [OP_TRACK_MOMENTS] = {AT(0)},
    [OP_BATCH_NORM] = {AT(0), AT(0)},
    [OP_BATCH_NORM_SUMS] = {AT(0) | AT(1)},
    [OP_BATCH_NORM_GRAD] = {AT(0) | AT(1), AT(0)},
    [OP_FUSED_BATCH_NORM] = {AT(0) | AT(5), AT(0)},
    [OP_FUSED_BATCH_NORM_GRAD] = {AT(0) | AT(1) | AT(4) | AT(5), AT(0) | AT(3)},
    [OP_NORMALIZE] = {AT(0) | AT(5), AT(0)},
    [OP_LAYER_NORM] = {AT(0), AT(0)},
    [OP_LAYER_NORM_GRAD] = {AT(0) | AT(1), AT(0)},
    [OP_RECURRENT] = {AT(0), AT(0) | AT(1) | AT(2)},
    [OP_RECURRENT_GRAD] = {AT(0) | AT(2) | AT(3), AT(0) | AT(1)},
    [OP_ATTENTION] = {AT(0) | AT(1) | AT(2), AT(0)},
    [OP_ATTENTION_GRAD] = {AT(0) | AT(1) | AT(2) | AT(4), AT(0) | AT(1) | AT(2)},
    [OP_REPEAT] = {AT(1)},
    [OP_REPEAT_GRAD] = {AT(0)},
    [OP_LOSS] = {0, AT(1)},
};

/* Of a value and all its views. */
typedef struct {
    bool must_be_wide;
    bool feeds_product, feeds_other;
} Uses;

static Value *owner_of(Value *value) {
    while (is_made_by(value, OP_VIEW))
        value = value->producer->inputs[0];
    return value;
}

static Operands may_be_narrow(const Op *op) {
    bool is_matmul = op->kind == OP_MATMUL || op->kind == OP_MATMUL_INPUT_GRAD || op->kind == OP_MATMUL_KERNEL_GRAD;
    return is_matmul && !is_product(op) ? (Operands){0} : MAY_BE_NARROW[op->kind];
}

static void note_uses(const Op *op, Uses *uses) {
    Operands allowed = may_be_narrow(op);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++)
        if (op->outputs[i] && !(allowed.outputs & AT(i))) uses[op->outputs[i]->id].must_be_wide = true;
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (!op->inputs[i]) continue;
        Uses *own = &uses[owner_of(op->inputs[i])->id];
        own->must_be_wide |= !(allowed.inputs & AT(i));
        own->feeds_product |= is_product(op);
        own->feeds_other |= !is_product(op) && op->kind != OP_VIEW && op->kind != OP_COLUMN_SUM;
    }
}

static void choose_type(Value *value, const Uses *uses, bool follows_narrow) {
    Uses own = uses[value->id];
    bool is_free = value->type == ELEMENT_FLOAT32 && value->per_row && !value->is_sparse && !own.must_be_wide;
    if (is_free && (follows_narrow || (own.feeds_product && !own.feeds_other))) value->type = ELEMENT_BFLOAT16;
}

void narrow_to_bf16(Draft *draft) {
    const Graph *graph = draft->graph;
    SCOPED Uses *uses = memory_alloc((size_t)graph->value_count, sizeof *uses);
    for (int i = 0; i < graph->op_count; i++)
        note_uses(graph->ops[i], uses);
    if (draft->result) uses[owner_of(draft->result)->id].must_be_wide = true;
    for (int i = 0; i < graph->op_count; i++) {
        const Op *op = graph->ops[i];
        bool follows_narrow = is_product(op);
        for (int input = 0; input < OP_MAX_INPUTS; input++) {
            Value *value = op->inputs[input];
            if (value && value->role == VALUE_INPUT) choose_type(value, uses, false);
            follows_narrow |= value && value->type == ELEMENT_BFLOAT16;
        }
        for (int output = 0; output < OP_MAX_OUTPUTS; output++) {
            Value *value = op->outputs[output];
            if (value && op->kind == OP_VIEW) value->type = op->inputs[0]->type;
            if (value && op->kind != OP_VIEW) choose_type(value, uses, follows_narrow);
        }
    }
}
