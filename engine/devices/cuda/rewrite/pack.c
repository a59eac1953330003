/* Gives each product operands that a library can take as they are: of one type, with widths that fill the tensor cores,
 * and for cuDNN with the filters first and the same padding at both ends.
 *
 * The variables themselves keep their type and order, which the optimizer, checkpoints and the CPU share. A kernel's
 * packed copy is made once in a pass, for the layer and its gradients, and one launch makes several. */
#include "engine/devices/cuda/rewrite/draft.h"
#include "engine/graph/op_traits.h"

#include <string.h>

/* Padding a dense product takes launches, which only a large one repays. TF32 loses less by an odd width than bfloat16
 * does, and nothing while memory sets the pace. */
enum { LEAST_PADDED_ELEMENTS = 1 << 18, LEAST_WIDTH_PADDED_FOR_TF32 = 64 };

typedef struct {
    Value *value;
    const Packing *packing; /* of a kernel */
} Copy;

/* An OP_PACK or an OP_UNPACK that has room for more. */
typedef struct {
    Op *op;
    Packing *packings;
    int count;
} Batch;

typedef struct {
    Draft *draft;
    Copy *copies;  /* by the original */
    Batch packs;   /* already emitted */
    Batch unpacks; /* not yet */
} Packer;

static Batch begin_batch(const Draft *draft, OpKind kind, int layer) {
    Packing *packings = arena_alloc(draft->graph->arena, OP_MAX_OUTPUTS, sizeof *packings);
    return (Batch){ARENA_COPY(draft->graph->arena, &((Op){kind, layer, .attributes.packings = packings})), packings};
}

static const Packing *add_to_batch(Batch *batch, Value *from, Value *to, const Packing *packing) {
    _Static_assert(OP_MAX_OUTPUTS <= OP_MAX_INPUTS, "each output has an input");
    batch->op->inputs[batch->count] = from;
    op_set_output(batch->op, batch->count, to);
    batch->packings[batch->count] = *packing;
    return &batch->packings[batch->count++];
}

static bool are_alike(const Packing *a, const Packing *b) {
    return memcmp(&a->packed, &b->packed, sizeof a->packed) == 0 && a->has_filters_first == b->has_filters_first &&
           memcmp(a->taps_before, b->taps_before, sizeof a->taps_before) == 0;
}

static bool is_as_packed(const Value *kernel, const Packing *packing, ElementType type) {
    return kernel->type == type && are_alike(packing, &(Packing){.packed = packing->given});
}

static Value *new_packed(const Draft *draft, const Value *kernel, const Packing *packing, ElementType type) {
    const KernelSizes *sizes = &packing->packed;
    int64_t depth = shape_count(SHAPE(sizes->taps[0], sizes->taps[1], sizes->taps[2], sizes->channels));
    Shape shape = packing->has_filters_first ? SHAPE(sizes->filters, depth) : SHAPE(depth, sizes->filters);
    Value *packed = graph_whole(draft->graph, kernel, shape);
    packed->type = type;
    return packed;
}

/* A variable is there from the start, so it may join an earlier launch. */
static Value *pack_kernel(Packer *packer, int layer, Value *kernel, const Packing *packing, ElementType type) {
    Copy *known = &packer->copies[kernel->id];
    if (is_as_packed(kernel, packing, type)) return kernel;
    if (known->packing && known->value->type == type && are_alike(known->packing, packing)) return known->value;
    Batch *batch = &packer->packs;
    if (!batch->op || batch->count == OP_MAX_OUTPUTS || kernel->role == VALUE_COMPUTED) {
        *batch = begin_batch(packer->draft, OP_PACK, layer);
        batch->op = draft_emit(packer->draft, *batch->op);
    }
    known->value = new_packed(packer->draft, kernel, packing, type);
    known->packing = add_to_batch(batch, kernel, known->value, packing);
    return known->value;
}

static void flush_unpacks(Packer *packer) {
    if (packer->unpacks.op) draft_emit(packer->draft, *packer->unpacks.op);
    packer->unpacks = (Batch){0};
}

/* A gradient that nothing else touches may wait for others. */
static void unpack_gradient(Packer *packer, int layer, Value *packed, Value *gradient, const Packing *packing) {
    if (!packer->unpacks.op) packer->unpacks = begin_batch(packer->draft, OP_UNPACK, layer);
    add_to_batch(&packer->unpacks, packed, gradient, packing);
    if (packer->unpacks.count == OP_MAX_OUTPUTS || !draft_is_sole_gradient(packer->draft, gradient))
        flush_unpacks(packer);
}

static bool has_form(const Value *rows, ElementType type, int64_t width) {
    return rows->type == type && shape_last(rows->shape) == width;
}

static Value *new_rows(const Draft *draft, const Value *like, ElementType type, int64_t width) {
    Value *rows = graph_rows(draft->graph, like, shape_with_last(like->shape, width));
    rows->type = type;
    return rows;
}

static Value *convert_rows(Packer *packer, int layer, Value *rows, ElementType type, int64_t width) {
    Copy *known = &packer->copies[rows->id];
    if (has_form(rows, type, width)) return rows;
    if (known->value && !known->packing && has_form(known->value, type, width)) return known->value;
    *known = (Copy){new_rows(packer->draft, rows, type, width)};
    draft_emit(packer->draft, (Op){OP_CONVERT, layer, {rows}, {known->value}});
    return known->value;
}

static bool is_even(WindowAxis axis) {
    int64_t reach = (axis.size - 1) * axis.dilation + 1, room = axis.input + 2 * axis.before - reach;
    return axis.before >= 0 && axis.before < reach && room >= 0 && room / axis.stride + 1 == axis.output;
}

/* cuDNN pads both ends alike, but "same" pads a strided or even window more at its end. One more tap, whose weights are
 * zero, makes up for that with no copy of the pictures: three taps with padding (0, 1) become four with (1, 1). A
 * window that needs more, such as a long causal one, stays as it is. */
static void even_out(Window *window, Packing *packing) {
    Window wide = *window;
    int64_t taps_before[WINDOW_AXES] = {0};
    for (int i = 0; i < WINDOW_AXES; i++) {
        WindowAxis *axis = &wide.axes[i];
        if (is_even(*axis)) continue;
        axis->size++;
        if (is_even(*axis)) continue;
        axis->before += axis->dilation;
        taps_before[i] = 1;
        if (!is_even(*axis)) return;
    }
    *window = wide;
    for (int i = 0; i < WINDOW_AXES; i++) {
        packing->packed.taps[i] = wide.axes[i].size;
        packing->taps_before[i] = taps_before[i];
    }
}

static Packing matrix_packing(int64_t depth, int64_t units) {
    KernelSizes sizes = {{1, 1, 1}, depth, units};
    return (Packing){sizes, sizes};
}

static void pad(Packing *packing, int64_t multiple) {
    packing->packed.channels = size_round_up(packing->packed.channels, multiple);
    packing->packed.filters = size_round_up(packing->packed.filters, multiple);
}

/* The operands of y = x·kernel, whichever of the three the op computes. */
typedef struct {
    Value **x, **kernel, **y;
} Factors;

static Factors factors_of(Op *op) {
    if (op->kind == OP_MATMUL || op->kind == OP_CONVOLVE) return (Factors){op->inputs, op->inputs + 1, op->outputs};
    if (op->kind == OP_MATMUL_KERNEL_GRAD || op->kind == OP_CONVOLVE_KERNEL_GRAD)
        return (Factors){op->inputs, op->outputs, op->inputs + 1};
    return (Factors){op->outputs, op->inputs + 1, op->inputs};
}

/* Patches are already wider than the kernel is deep. */
static Packing plan_matmul(const Draft *draft, const Op *op, Factors of) {
    int64_t depth = shape_last((*of.x)->shape), units = shape_last((*of.y)->shape);
    Packing packing = matrix_packing(shape_count((*of.kernel)->shape) / units, units);
    packing.packed.channels = depth;
    bool is_large = size_max(value_count(*of.x, draft->rows), value_count(*of.y, draft->rows)) >= LEAST_PADDED_ELEMENTS;
    bool gains =
        draft_factor_type(draft, op) == ELEMENT_BFLOAT16 || size_min(depth, units) >= LEAST_WIDTH_PADDED_FOR_TF32;
    if (is_large && gains) pad(&packing, draft_width_multiple(draft, op));
    return packing;
}

static Packing plan_convolution(const Draft *draft, Op *op, Factors of) {
    Window *window = &op->attributes.window;
    KernelSizes sizes = {{window->axes[0].size, window->axes[1].size, window->axes[2].size},
                         shape_last((*of.x)->shape) / window->groups,
                         shape_last((*of.y)->shape)};
    Packing packing = {sizes, sizes, .has_filters_first = true};
    even_out(window, &packing);
    if (window->groups == 1) pad(&packing, draft_width_multiple(draft, op));
    return packing;
}

/* cuBLASLt wants a bias in the type of the result. */
static void emit_for_rows(Packer *packer, Op *op, ElementType type, int64_t width) {
    Value *rows = op->outputs[0], *bias = op->inputs[2];
    if (has_form(rows, type, width)) {
        Packing as_row = matrix_packing(1, width);
        if (op->kind == OP_MATMUL && bias) op->inputs[2] = pack_kernel(packer, op->layer, bias, &as_row, type);
        draft_emit(packer->draft, *op);
        return;
    }
    Op convert = {OP_CONVERT, op->layer, {new_rows(packer->draft, rows, type, width), bias}, {rows}};
    if (OP_TRAITS[op->kind].fuses_activation) convert.attributes.activation = op->attributes.activation;
    op->outputs[0] = convert.inputs[0];
    op->inputs[2] = NULL;
    op->attributes.activation = ACTIVATION_LINEAR;
    draft_emit(packer->draft, *op);
    draft_emit(packer->draft, convert);
}

static void emit_for_kernel(Packer *packer, Op *op, ElementType type, const Packing *packing) {
    Value *gradient = op->outputs[0];
    if (!is_as_packed(gradient, packing, type)) op->outputs[0] = new_packed(packer->draft, gradient, packing, type);
    draft_emit(packer->draft, *op);
    if (op->outputs[0] != gradient) unpack_gradient(packer, op->layer, op->outputs[0], gradient, packing);
}

/* cuBLAS can give float32 from narrow factors, while cuDNN gives what it gets. */
static void emit_product(Packer *packer, Op op) {
    const Draft *draft = packer->draft;
    Factors of = factors_of(&op);
    bool is_dense = !is_convolution(&op);
    Packing packing = is_dense ? plan_matmul(draft, &op, of) : plan_convolution(draft, &op, of);
    int64_t channels = packing.packed.channels * (is_dense ? 1 : op.attributes.window.groups);
    int64_t filters = packing.packed.filters;
    ElementType type = draft_factor_type(draft, &op), result_type = is_dense ? op.outputs[0]->type : type;
    if (of.x != op.outputs) *of.x = convert_rows(packer, op.layer, *of.x, type, channels);
    if (of.y != op.outputs) *of.y = convert_rows(packer, op.layer, *of.y, type, filters);
    if (of.kernel == op.outputs) {
        emit_for_kernel(packer, &op, result_type, &packing);
        return;
    }
    *of.kernel = pack_kernel(packer, op.layer, *of.kernel, &packing, type);
    emit_for_rows(packer, &op, result_type, of.x == op.outputs ? channels : filters);
}

/* Each step multiplies the kernel by what the step before has written. */
static void pack_recurrent_kernel(Packer *packer, Op *op) {
    const Value *factor = op->outputs[2];
    if (op->kind == OP_RECURRENT_GRAD) factor = op->outputs[op->outputs[1] ? 1 : 0];
    Packing packing = matrix_packing(op->inputs[1]->shape.sizes[0], op->inputs[1]->shape.sizes[1]);
    op->inputs[1] = pack_kernel(packer, op->layer, op->inputs[1], &packing, factor->type);
}

void pack_operands(Draft *draft) {
    SCOPED Copy *copies = memory_alloc((size_t)draft->graph->value_count, sizeof *copies);
    Packer packer = {draft, copies};
    OpList all = draft_begin_emitting(draft);
    for (int i = 0; i < all.count; i++) {
        Op op = *all.ops[i];
        bool is_recurrent = op.kind == OP_RECURRENT || op.kind == OP_RECURRENT_GRAD;
        if (is_recurrent && runs_step_by_step(&op, draft->precision)) pack_recurrent_kernel(&packer, &op);
        if (is_product(&op))
            emit_product(&packer, op);
        else
            draft_emit(draft, op);
    }
    flush_unpacks(&packer);
}
