#include "engine/families/network/feature_order.h"

/* How a value is arranged over there. Zeroed, it is as here. */
typedef struct {
    int map_rank;         /* so many axes at the end are a feature map, whose channels come first there */
    const int64_t *order; /* for each of their channels or features, its place along our last axis */
} Arrangement;

typedef struct {
    Arena *arena;
    const VariableTable *variables;
    Arrangement *arrangements; /* by value */
    const int64_t **orders;    /* by variable */
    bool *is_met;              /* by variable */
    Error *error;
} Walk;

/* An input of fewer axes is steps of features, or a picture with no channels. */
enum { LEAST_PICTURE_RANK = 3 };

static int64_t place_in(const int64_t *order, int64_t index) {
    return order ? order[index] : index;
}

static Arrangement arrangement_of(const Walk *walk, const Value *value) {
    if (!value) return (Arrangement){0};
    if (value->role == VALUE_INPUT && value->shape.rank >= LEAST_PICTURE_RANK) return (Arrangement){value->shape.rank};
    return walk->arrangements[value->id];
}

static Shape last_axes(Shape shape, int count) {
    Shape end = {0};
    for (int axis = shape.rank > count ? shape.rank - count : 0; axis < shape.rank; axis++)
        end.sizes[end.rank++] = shape.sizes[axis];
    return end;
}

/* Whole blocks, each a map or a vector that was flattened before, laid end to end. */
static const int64_t *flattened_order(const Walk *walk, Arrangement from, Shape block, int64_t length) {
    int64_t *order = arena_alloc(walk->arena, (size_t)length, sizeof *order);
    int64_t size = shape_count(block), channels = shape_last(block), pixels = size / channels;
    for (int64_t i = 0; i < length; i++) {
        int64_t inside = i % size;
        order[i] = i - inside + inside % pixels * channels + place_in(from.order, inside / pixels);
    }
    return order;
}

static Arrangement through_view(const Walk *walk, const Value *x, const Value *y) {
    Arrangement from = arrangement_of(walk, x);
    if (!from.map_rank && !from.order) return from;
    /* Folding steps into the rows shows that an input's first axis was no part of its pictures. */
    if (y->per_row != x->per_row && from.map_rank > y->shape.rank)
        return (Arrangement){y->shape.rank >= LEAST_PICTURE_RANK ? y->shape.rank : 0};
    Shape block = last_axes(x->shape, from.map_rank ? from.map_rank : 1);
    if (shape_equals(block, last_axes(y->shape, block.rank))) return from;
    if (shape_last(y->shape) % shape_count(block) != 0) return (Arrangement){0};
    return (Arrangement){.order = flattened_order(walk, from, block, shape_last(y->shape))};
}

static Arrangement through_merge(const Walk *walk, const Op *op) {
    Arrangement first = arrangement_of(walk, op->inputs[0]);
    return first.map_rank || first.order ? first : arrangement_of(walk, op->inputs[1]);
}

static Arrangement through_concatenation(const Walk *walk, const Op *op) {
    const int64_t *left = arrangement_of(walk, op->inputs[0]).order, *right = arrangement_of(walk, op->inputs[1]).order;
    Shape shape = op->outputs[0]->shape;
    if (op->attributes.axis != shape.rank - 1 || (!left && !right)) return through_merge(walk, op);
    int64_t *order = arena_alloc(walk->arena, (size_t)shape_last(shape), sizeof *order);
    int64_t middle = shape_last(op->inputs[0]->shape);
    for (int64_t i = 0; i < shape_last(shape); i++)
        order[i] = i < middle ? place_in(left, i) : middle + place_in(right, i - middle);
    return (Arrangement){through_merge(walk, op).map_rank, order};
}

static void refuse(const Walk *walk, const Value *variable, const char *cause) {
    error_set(walk->error, ERROR_INVALID, "no_layout", "\"%s\" has no channels-first form, as %s",
              walk->variables->items[variable->slot].name, cause);
}

/* The operand, if it is a variable, runs along the features of the op's first input. */
static void meet(Walk *walk, const Op *op, const Value *operand) {
    if (!operand || operand->role != VALUE_VARIABLE) return;
    const int64_t *order = arrangement_of(walk, op->inputs[0]).order, *earlier = walk->orders[operand->slot];
    bool agrees = true;
    for (int64_t i = 0; walk->is_met[operand->slot] && order != earlier && i < shape_last(op->inputs[0]->shape); i++)
        agrees &= place_in(order, i) == place_in(earlier, i);
    if (!agrees) refuse(walk, operand, "it is shared by calls that read differently shaped feature maps");
    walk->orders[operand->slot] = order;
    walk->is_met[operand->slot] = true;
}

static Arrangement through_convolution(Walk *walk, const Op *op) {
    if (op->kind == OP_CONVOLVE && op->attributes.window.groups == 1)
        meet(walk, op, op->inputs[1]);
    else if (arrangement_of(walk, op->inputs[0]).order)
        refuse(walk, op->inputs[1], "it is grouped or transposed, and its channels are a flattened feature map");
    return (Arrangement){op->outputs[0]->shape.rank};
}

/* The variable runs along the features of the value whose rows it is repeated for. */
static Arrangement through_repeat(Walk *walk, const Op *op) {
    const Value *variable = op->inputs[0];
    if (variable->shape.rank == 1)
        meet(walk, &(Op){.inputs = {op->inputs[1]}}, variable);
    else if (arrangement_of(walk, op->inputs[1]).order)
        refuse(walk, variable, "its vectors are added to flattened feature maps");
    return (Arrangement){0};
}

static Arrangement through_op(Walk *walk, const Op *op) {
    switch (op->kind) {
    case OP_VIEW: return through_view(walk, op->inputs[0], op->outputs[0]);
    case OP_CONCATENATE: return through_concatenation(walk, op);
    case OP_REPEAT: return through_repeat(walk, op);
    case OP_SLICE:
        return op->attributes.axis < op->inputs[0]->shape.rank - 1 ? through_merge(walk, op) : (Arrangement){0};
    case OP_UNIT_NORM:
    case OP_ACTIVATION:
    case OP_ADD:
    case OP_MULTIPLY:
    case OP_SCALE: return through_merge(walk, op);
    case OP_BROADCAST: return shape_last(op->inputs[0]->shape) > 1 ? through_merge(walk, op) : (Arrangement){0};
    case OP_CONVOLVE:
    case OP_CONVOLVE_TRANSPOSE: return through_convolution(walk, op);
    case OP_MAX_POOL:
    case OP_AVERAGE_POOL: return (Arrangement){op->outputs[0]->shape.rank, arrangement_of(walk, op->inputs[0]).order};
    case OP_NORMALIZE:
    case OP_LAYER_NORM:
        for (int i = 1; i < OP_MAX_INPUTS; i++)
            meet(walk, op, op->inputs[i]);
        return arrangement_of(walk, op->inputs[0]);
    case OP_MATMUL: meet(walk, op, op->inputs[1]); return (Arrangement){0};
    default: return (Arrangement){0};
    }
}

const int64_t **feature_order_by_variable(const Design *design, Arena *arena, Error *error) {
    Graph graph;
    network_build(design, (GraphRequest){BUILD_INFERENCE, NO_LAYER}, arena, &graph);
    Walk walk = {arena, &design->variables, .error = error};
    walk.arrangements = arena_alloc(arena, (size_t)graph.value_count, sizeof *walk.arrangements);
    walk.orders = arena_alloc(arena, (size_t)design->variables.count, sizeof *walk.orders);
    walk.is_met = arena_alloc(arena, (size_t)design->variables.count, sizeof *walk.is_met);
    for (int i = 0; i < graph.op_count; i++)
        walk.arrangements[graph.ops[i]->outputs[0]->id] = through_op(&walk, graph.ops[i]);
    return error_is_set(error) ? NULL : walk.orders;
}
