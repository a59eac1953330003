/* Convolutions and pooling. ONNX's are channels first, so each stands between two transposes; a runtime cancels those
 * that meet. */
#include "engine/base/memory.h"
#include "engine/families/network/onnx/translation.h"

static int window_rank(const Op *op) {
    return op->inputs[0]->shape.rank - 1;
}

/* These two and then a run of `count` from `first`: the shape of every permutation here. */
static Integers axes_after(int64_t a, int64_t b, int first, int count) {
    Integers axes = INTEGERS(a, b);
    for (int i = 0; i < count; i++)
        axes.items[axes.count++] = first + i;
    return axes;
}

static OnnxValue *channels_first(OnnxValue *x, const Op *op) {
    return onnx_transpose(x, axes_after(0, window_rank(op) + 1, 1, window_rank(op)));
}

static OnnxValue *channels_last(OnnxValue *y, const Op *op) {
    Integers axes = axes_after(0, 2, 3, window_rank(op) - 1);
    axes.items[axes.count++] = 1;
    return onnx_transpose(y, axes);
}

/* How far the last window reaches past the input; negative if it stops short of the end. */
static int64_t overhang(const WindowAxis *axis) {
    return (axis->output - 1) * axis->stride + (axis->size - 1) * axis->dilation + 1 - axis->before - axis->input;
}

static OnnxValue *with_window(OnnxValue *node, const Op *op) {
    int rank = window_rank(op);
    Integers sizes = {rank}, strides = {rank}, dilations = {rank}, pads = {2 * rank}, unreached = {rank};
    for (int i = 0; i < rank; i++) {
        const WindowAxis *axis = &op->attributes.window.axes[WINDOW_AXES - rank + i];
        sizes.items[i] = axis->size;
        strides.items[i] = axis->stride;
        dilations.items[i] = axis->dilation;
        pads.items[i] = axis->before;
        pads.items[rank + i] = size_max(overhang(axis), 0);
        unreached.items[i] = size_max(-overhang(axis), 0);
    }
    onnx_with_integers(node, "kernel_shape", sizes);
    onnx_with_integers(node, "strides", strides);
    onnx_with_integers(node, "pads", pads);
    if (op->kind == OP_CONVOLVE_TRANSPOSE) onnx_with_integers(node, "output_padding", unreached);
    if (op->kind == OP_CONVOLVE || op->kind == OP_CONVOLVE_TRANSPOSE) {
        onnx_with_integers(node, "dilations", dilations);
        onnx_with_integer(node, "group", op->attributes.window.groups);
    }
    return node;
}

static OnnxValue *convolve(Translation *translation, const Op *op, const char *op_type) {
    int rank = window_rank(op);
    OnnxValue *x = channels_first(onnx_value_of(translation, op->inputs[0]), op);
    OnnxValue *kernel = onnx_transpose(onnx_value_of(translation, op->inputs[1]), axes_after(rank + 1, rank, 0, rank));
    return channels_last(with_window(ONNX(op_type, x, kernel, onnx_value_of(translation, op->inputs[2])), op), op);
}

OnnxValue *onnx_convolve(Translation *translation, const Op *op) {
    return convolve(translation, op, "Conv");
}

OnnxValue *onnx_convolve_transpose(Translation *translation, const Op *op) {
    return convolve(translation, op, "ConvTranspose");
}

static OnnxValue *pool(OnnxValue *x, const Op *op, const char *op_type) {
    return channels_last(with_window(ONNX(op_type, channels_first(x, op)), op), op);
}

OnnxValue *onnx_max_pool(Translation *translation, const Op *op) {
    return pool(onnx_value_of(translation, op->inputs[0]), op, "MaxPool");
}

/* With a mask it is the mean with masked cells as zeros, over the share of cells that count; 0 if none does. */
OnnxValue *onnx_average_pool(Translation *translation, const Op *op) {
    OnnxValue *x = onnx_value_of(translation, op->inputs[0]);
    if (!op->inputs[1]) return pool(x, op, "AveragePool");
    Shape cells = shape_with_last(op->inputs[0]->shape, 1);
    OnnxValue *mask = onnx_reshape_rows(onnx_mask_of(translation, op->inputs[1]), cells);
    OnnxValue *mean = pool(ONNX("Mul", x, mask), op, "AveragePool"), *share = pool(mask, op, "AveragePool");
    return ONNX("Div", mean, ONNX("Max", share, onnx_float(translation->graph, 1 / (double)shape_count(cells))));
}
