/* Layers that make one tensor of several. */
#include "engine/families/network/layers/registry.h"

#include "engine/base/memory.h"

/* A step counts only where it does in every input. */
static Value *merge_masks(const LayerCall *call) {
    Value *merged = NULL;
    for (int i = 0; i < call->input_count; i++) {
        Value *mask = call->inputs[i].mask;
        if (!mask || mask == merged) continue;
        if (merged && !shape_equals(merged->shape, mask->shape)) return NULL;
        merged = merged ? op_multiply(call->graph, merged, mask) : mask;
    }
    return merged;
}

static Shape with_rank(Shape shape, int rank) {
    Shape padded = {.rank = rank};
    for (int axis = 0, own = shape.rank - rank; axis < rank; axis++, own++)
        padded.sizes[axis] = own < 0 ? 1 : shape.sizes[own];
    return padded;
}

/* As in NumPy, shapes line up at their ends, and an axis of size 1 repeats. */
static bool common_shape(Shape a, Shape b, Shape *common) {
    int rank = (int)size_max(a.rank, b.rank);
    *common = with_rank(a, rank);
    b = with_rank(b, rank);
    for (int axis = 0; axis < rank; axis++) {
        if (common->sizes[axis] == 1) common->sizes[axis] = b.sizes[axis];
        if (b.sizes[axis] != 1 && b.sizes[axis] != common->sizes[axis]) return false;
    }
    return true;
}

static Value *stretch(Graph *graph, Value *x, Shape shape) {
    return op_broadcast(graph, op_reshape(graph, x, with_rank(x->shape, shape.rank)), shape);
}

static Signal build_elementwise(const LayerCall *call) {
    Value *y = call->inputs[0].value;
    for (int i = 1; i < call->input_count; i++) {
        Value *x = call->inputs[i].value;
        Shape shape;
        if (!common_shape(y->shape, x->shape, &shape))
            return layer_refuse(call, "needs inputs of one shape, but gets %s and %s", shape_text(y->shape).text,
                                shape_text(x->shape).text);
        y = stretch(call->graph, y, shape);
        x = stretch(call->graph, x, shape);
        y = call->type == &ADD_LAYER ? op_add(call->graph, y, x) : op_multiply(call->graph, y, x);
    }
    return (Signal){y, .mask = merge_masks(call)};
}

const LayerType ADD_LAYER = {
    {"add", LAYER_FIELDS, "The sum of its inputs. An axis of size 1 repeats."},
    "Add",
    build_elementwise,
    .merges = true,
};
const LayerType MULTIPLY_LAYER = {
    {"multiply", LAYER_FIELDS, "The product of its inputs, element by element. An axis of size 1 repeats."},
    "Multiply",
    build_elementwise,
    .merges = true,
};

static Signal build_concatenate(const LayerCall *call) {
    Value *y = call->inputs[0].value;
    int given = (int)call->config->axis, axis = given < 0 ? y->shape.rank + given : given - 1;
    if (axis < 0 || axis >= y->shape.rank)
        return layer_refuse(call, "gets %s, which has no axis %d (0 is the rows)", shape_text(y->shape).text, given);
    for (int i = 1; i < call->input_count; i++) {
        Value *x = call->inputs[i].value;
        Shape others = x->shape;
        others.sizes[axis] = y->shape.sizes[axis];
        if (!shape_equals(others, y->shape))
            return layer_refuse(call, "needs inputs that differ only along its axis, but gets %s and %s",
                                shape_text(call->inputs[0].value->shape).text, shape_text(x->shape).text);
        y = op_concatenate(call->graph, y, x, axis);
    }
    return (Signal){y, .mask = axis > 0 ? merge_masks(call) : NULL};
}

const LayerType CONCATENATE_LAYER = {
    {"concatenate",
     TABLE(INCLUDE(LAYER_FIELDS), {FIELD(LayerSpec, axis), "-1", "Counted from the rows, which are 0, or from the end.",
                                   BETWEEN(-SHAPE_MAX_RANK, SHAPE_MAX_RANK)}),
     "Its inputs side by side."},
    "Concatenate",
    build_concatenate,
    .merges = true,
};
