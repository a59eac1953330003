/* The ops are emitted anew. One that can be fused is replaced by a copy of the product before it, which does its work
 * too. That comes at its place, where all its operands are ready; the plan drops the old product, which nothing reads.
 */
#include "engine/graph/epilogues.h"

#include "engine/graph/ops.h"

typedef struct {
    Graph *graph;
    const Readers *readers;
    const Value *kept;
} Fusion;

static bool is_private(const Fusion *fusion, const Value *value, int readers) {
    return value != fusion->kept && fusion->readers[value->id].count == readers;
}

/* The vector of a multiplication that scales each channel of that input; else NULL. The op that repeats the vector
 * reads the input too, but only for its rows. */
static Value *find_factors(const Fusion *fusion, const Op *op, int input) {
    const Value *x = op->inputs[input], *repeated = op->inputs[1 - input];
    if (op->kind != OP_MULTIPLY || !repeated) return NULL;
    const Op *repeat = repeated->producer;
    bool is_for_x = repeat && repeat->kind == OP_REPEAT && repeat->inputs[1] == x && is_private(fusion, repeated, 1);
    return is_for_x && shape_equals(repeat->inputs[0]->shape, SHAPE(shape_last(x->shape))) ? repeat->inputs[0] : NULL;
}

static bool can_take_more(const Op *op) {
    return op && (op->kind == OP_MATMUL || op->kind == OP_CONVOLVE) && op->attributes.activation == ACTIVATION_LINEAR;
}

static Value *filled_like(Graph *graph, const Value *vector, double number) {
    int64_t count = shape_count(vector->shape);
    double *elements = arena_alloc(graph->arena, (size_t)count, sizeof *elements);
    for (int64_t i = 0; i < count; i++)
        elements[i] = number;
    return graph_constant(graph, vector->shape, elements);
}

/* normalize(product·scale + bias) = product·(scale·gamma/√(variance + ε)) + normalize(bias) */
static void fold_normalization(Graph *graph, const Op *op, Op *product) {
    Normalization by = {op->inputs[1], op->inputs[2], op->inputs[3], op->inputs[4], op->attributes.epsilon};
    Normalization scaling = {.variance = by.variance, .gamma = by.gamma, .epsilon = by.epsilon};
    Value **scale = &product->inputs[EPILOGUE_SCALE], **bias = &product->inputs[EPILOGUE_BIAS];
    *scale = op_normalize(graph, *scale ? *scale : filled_like(graph, by.variance, 1), scaling);
    *bias = op_normalize(graph, *bias ? *bias : filled_like(graph, by.variance, 0), by);
}

static void fold_scale(Graph *graph, Value *factors, Op *product) {
    Value **scale = &product->inputs[EPILOGUE_SCALE], **bias = &product->inputs[EPILOGUE_BIAS];
    *scale = *scale ? op_multiply(graph, *scale, factors) : factors;
    if (*bias) *bias = op_multiply(graph, *bias, factors);
}

/* Makes the product, which gives the op's input of that number, do the op's work too. False if it cannot. */
static bool absorb(const Fusion *fusion, const Op *op, int input, Op *product) {
    Value *factors = find_factors(fusion, op, input);
    if (!is_private(fusion, op->inputs[input], factors ? 2 : 1)) return false;
    if (op->kind == OP_ACTIVATION) return true;
    if (product->inputs[EPILOGUE_RESIDUAL]) return false;
    if (op->kind == OP_ADD)
        product->inputs[EPILOGUE_RESIDUAL] = op->inputs[1 - input];
    else if (op->kind == OP_NORMALIZE)
        fold_normalization(fusion->graph, op, product);
    else if (factors)
        fold_scale(fusion->graph, factors, product);
    else
        return false;
    return true;
}

static Op fuse(const Fusion *fusion, const Op *op) {
    for (int input = 0; input < 2; input++) {
        if (!op->inputs[input] || !can_take_more(op->inputs[input]->producer)) continue;
        Op product = *op->inputs[input]->producer;
        if (!absorb(fusion, op, input, &product)) continue;
        product.outputs[0] = op->outputs[0];
        product.attributes.activation = op->attributes.activation;
        return product;
    }
    return *op;
}

void graph_fuse_epilogues(Graph *graph, const Value *kept) {
    Fusion fusion = {graph, graph_find_readers(graph), kept};
    Op *const *ops = graph->ops;
    int count = graph->op_count;
    graph->ops = NULL;
    graph->op_count = 0;
    for (int i = 0; i < count; i++) {
        graph->layer = ops[i]->layer;
        graph_emit(graph, fuse(&fusion, ops[i]));
    }
}
