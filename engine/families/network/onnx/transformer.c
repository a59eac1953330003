/* Attention, and the small ops that go with it. Opset 17 has no operator for it, so all the scores are written out. */
#include "engine/base/memory.h"
#include "engine/families/network/onnx/translation.h"
#include "engine/graph/transformer_ops.h"

/* From [N, steps, heads·size] to those four axes, in this order. */
static OnnxValue *split_heads(Translation *translation, const Op *op, int index, Integers order) {
    Shape shape = op->inputs[index]->shape;
    int64_t heads = op->attributes.attention.heads;
    OnnxValue *x = onnx_value_of(translation, op->inputs[index]);
    return onnx_transpose(onnx_reshape_rows(x, SHAPE(shape.sizes[0], heads, shape.sizes[1] / heads)), order);
}

/* 1 where a query sees a key, and else 0; NULL if each sees all. */
static OnnxValue *visibility(Translation *translation, const Op *op) {
    OnnxGraph *graph = translation->graph;
    int64_t queries = op->inputs[0]->shape.sizes[0], keys = op->inputs[1]->shape.sizes[0];
    OnnxValue *mask =
        op->inputs[3] ? onnx_reshape_rows(onnx_mask_of(translation, op->inputs[3]), SHAPE(1, 1, keys)) : NULL;
    if (!op->attributes.attention.is_causal) return mask;
    OnnxValue *ones = ONNX("Expand", onnx_float(graph, 1), onnx_integers(graph, INTEGERS(queries, keys)));
    OnnxValue *earlier = onnx_with_integer(ONNX("Trilu", ones), "upper", 0);
    return mask ? ONNX("Mul", mask, earlier) : earlier;
}

OnnxValue *onnx_attention(Translation *translation, const Op *op) {
    static const double UNSEEN_SCORE = -1e30;
    OnnxGraph *graph = translation->graph;
    Shape shape = op->outputs[0]->shape;
    OnnxValue *q = split_heads(translation, op, 0, INTEGERS(0, 2, 1, 3));
    OnnxValue *scores = ONNX("MatMul", q, split_heads(translation, op, 1, INTEGERS(0, 2, 3, 1)));
    scores = onnx_scale(scores, sqrt((double)op->attributes.attention.heads / (double)shape_last(shape)));
    OnnxValue *seen = visibility(translation, op);
    if (seen) scores = ONNX("Add", scores, onnx_scale(ONNX("Sub", onnx_float(graph, 1), seen), UNSEEN_SCORE));
    OnnxValue *weights = ONNX("Softmax", scores);
    if (seen) weights = ONNX("Mul", weights, seen);
    OnnxValue *mixed = ONNX("MatMul", weights, split_heads(translation, op, 2, INTEGERS(0, 2, 1, 3)));
    return onnx_reshape_rows(onnx_transpose(mixed, INTEGERS(0, 2, 1, 3)), shape);
}

OnnxValue *onnx_repeat(Translation *translation, const Op *op) {
    OnnxGraph *graph = translation->graph;
    Shape shape = op->outputs[0]->shape;
    int64_t size = shape_count(shape), repeats = size_divide_up(size, shape_count(op->inputs[0]->shape));
    OnnxValue *x = onnx_reshape(onnx_value_of(translation, op->inputs[0]), INTEGERS(-1));
    OnnxValue *one = onnx_slice(ONNX("Tile", x, onnx_integers(graph, INTEGERS(repeats))), 0, 0, size);
    OnnxValue *rows = onnx_with_integer(ONNX("Shape", onnx_value_of(translation, op->inputs[1])), "end", 1);
    OnnxValue *sizes = onnx_concatenate((OnnxValue *[]){rows, onnx_integers(graph, INTEGERS(size))}, 2, 0);
    return onnx_reshape_rows(ONNX("Expand", one, sizes), shape);
}

OnnxValue *onnx_unit_norm(Translation *translation, const Op *op) {
    OnnxValue *x = onnx_value_of(translation, op->inputs[0]);
    OnnxValue *length = onnx_with_integers(ONNX("ReduceL2", x), "axes", INTEGERS(-1));
    return ONNX("Div", x, ONNX("Max", length, onnx_float(translation->graph, UNIT_NORM_FLOOR)));
}
