#include "engine/graph/ops.h"

#include "engine/base/memory.h"

#include <assert.h>

Value *op_view(Graph *graph, Value *x, int64_t per_row, Shape shape) {
    if (per_row == x->per_row && shape_equals(shape, x->shape)) return x;
    Value *view = graph_rows(graph, x, shape);
    view->per_row = per_row;
    return graph_emit(graph, (Op){OP_VIEW, .inputs = {x}, .outputs = {view}});
}

Value *op_reshape(Graph *graph, Value *x, Shape shape) {
    return op_view(graph, x, x->per_row, shape);
}

Value *op_read_as(Graph *graph, Value *x, ElementType type) {
    if (x->type == type) return x;
    const Value *input = value_input_behind(x);
    assert(input && !input->is_sparse);
    Value *converted = graph_input(graph, input->slot, input->shape, false);
    converted->type = type;
    return op_view(graph, converted, x->per_row, x->shape);
}

Value *op_all_reduce(Graph *graph, Value *sums) {
    return graph_emit(graph, (Op){OP_ALL_REDUCE, .inputs = {sums}, .outputs = {graph_sums(graph, sums->shape)}});
}

Value *op_all_gather(Graph *graph, Value *x) {
    Value *whole = graph_like(graph, x);
    whole->spans_batch = true;
    return graph_emit(graph, (Op){OP_ALL_GATHER, .inputs = {x}, .outputs = {whole}});
}

Value *op_matmul(Graph *graph, Value *x, Value *sparse, Value *kernel, Value *bias) {
    const Value *either = x ? x : sparse;
    Value *y = graph_rows(graph, either, shape_with_last(either->shape, shape_last(kernel->shape)));
    return graph_emit(graph, (Op){OP_MATMUL, .inputs = {x, kernel, bias, sparse}, .outputs = {y}});
}

Value *op_column_sum(Graph *graph, Value *x) {
    Value *sums = graph_whole(graph, x, SHAPE(shape_last(x->shape)));
    sums->cut = x->cut;
    return graph_emit(graph, (Op){OP_COLUMN_SUM, .inputs = {x}, .outputs = {sums}});
}

Value *op_densify(Graph *graph, Value *x, Value *sparse) {
    Value *y = graph_rows(graph, sparse, SHAPE((x ? shape_last(x->shape) : 0) + shape_last(sparse->shape)));
    return graph_emit(graph, (Op){OP_DENSIFY, .inputs = {x, sparse}, .outputs = {y}});
}

Value *op_embed(Graph *graph, Value *ids, Value *table) {
    Shape shape = ids->shape;
    shape.sizes[shape.rank++] = shape_last(table->shape);
    ids = op_read_as(graph, ids, ELEMENT_INT32);
    Value *y = graph_rows(graph, ids, shape);
    y->type = table->type;
    return graph_emit(graph, (Op){OP_EMBED, .inputs = {ids, table}, .outputs = {y}});
}

static Value *emit_elementwise(Graph *graph, OpKind kind, Value *a, Value *b, OpAttributes attributes) {
    return graph_emit(graph, (Op){kind, .inputs = {a, b}, .outputs = {graph_like(graph, a)}, .attributes = attributes});
}

Value *op_activation(Graph *graph, Value *x, Activation activation) {
    if (activation == ACTIVATION_LINEAR) return x;
    return emit_elementwise(graph, OP_ACTIVATION, x, NULL, (OpAttributes){.activation = activation});
}

Value *op_add(Graph *graph, Value *a, Value *b) {
    return emit_elementwise(graph, OP_ADD, a, b, (OpAttributes){0});
}

Value *op_multiply(Graph *graph, Value *a, Value *b) {
    return emit_elementwise(graph, OP_MULTIPLY, a, b, (OpAttributes){0});
}

Value *op_scale(Graph *graph, Value *x, double factor) {
    return emit_elementwise(graph, OP_SCALE, x, NULL, (OpAttributes){.factor = factor});
}

Value *op_dropout(Graph *graph, Value *x, double rate) {
    return emit_elementwise(graph, OP_DROPOUT, x, NULL, (OpAttributes){.rate = rate, .stream = graph->streams++});
}

Value *op_augment(Graph *graph, Value *x, Augmentation augmentation) {
    OpAttributes attributes = {.augmentation = augmentation, .stream = graph->streams++};
    return emit_elementwise(graph, OP_AUGMENT, x, NULL, attributes);
}

Value *op_warp(Graph *graph, Value *x, Shape shape, Warp warp) {
    return graph_emit(graph, (Op){OP_WARP, .inputs = {x}, .outputs = {graph_rows(graph, x, shape)},
                                  .attributes = {.warp = warp, .stream = graph->streams++}});
}

Value *op_concatenate(Graph *graph, Value *a, Value *b, int axis) {
    Value *both = graph_like(graph, a);
    both->shape.sizes[axis] = size_add(a->shape.sizes[axis], b->shape.sizes[axis]);
    return graph_emit(graph, (Op){OP_CONCATENATE, .inputs = {a, b}, .outputs = {both}, .attributes.axis = axis});
}

Value *op_slice(Graph *graph, Value *x, int axis, int64_t offset, int64_t size) {
    Value *part = graph_like(graph, x);
    part->shape.sizes[axis] = size;
    return graph_emit(graph,
                      (Op){OP_SLICE, .inputs = {x}, .outputs = {part}, .attributes = {.axis = axis, .offset = offset}});
}

Value *op_broadcast(Graph *graph, Value *x, Shape shape) {
    if (shape_equals(shape, x->shape)) return x;
    return graph_emit(graph, (Op){OP_BROADCAST, .inputs = {x}, .outputs = {graph_rows(graph, x, shape)}});
}

/* An op whose result lies on the window's output side or, for a transpose, on its input side. */
static Value *emit_windowed(Graph *graph, Op op, Window window, int64_t channels) {
    Shape shape = shape_with_last(op.inputs[0]->shape, channels);
    for (int axis = 0; axis < shape.rank - 1; axis++) {
        const WindowAxis *lengths = &window.axes[WINDOW_AXES - (shape.rank - 1) + axis];
        shape.sizes[axis] = op.kind == OP_CONVOLVE_TRANSPOSE ? lengths->input : lengths->output;
    }
    op.outputs[0] = graph_rows(graph, op.inputs[0], shape);
    op.attributes.window = window;
    return graph_emit(graph, op);
}

Value *op_convolve(Graph *graph, Value *x, Value *kernel, Value *bias, Window window) {
    return emit_windowed(graph, (Op){OP_CONVOLVE, .inputs = {x, kernel, bias}}, window, shape_last(kernel->shape));
}

Value *op_convolve_transpose(Graph *graph, Value *x, Value *kernel, Value *bias, Window window) {
    int64_t channels = kernel->shape.sizes[kernel->shape.rank - 2] * window.groups;
    return emit_windowed(graph, (Op){OP_CONVOLVE_TRANSPOSE, .inputs = {x, kernel, bias}}, window, channels);
}

Value *op_max_pool(Graph *graph, Value *x, Window window) {
    return emit_windowed(graph, (Op){OP_MAX_POOL, .inputs = {x}}, window, shape_last(x->shape));
}

Value *op_average_pool(Graph *graph, Value *x, Value *mask, Window window) {
    return emit_windowed(graph, (Op){OP_AVERAGE_POOL, .inputs = {x, mask}}, window, shape_last(x->shape));
}

Value *op_batch_norm(Graph *graph, Value *x, Normalization normalization, double momentum) {
    Value *sums = graph_sums(graph, SHAPE(2, shape_last(x->shape)));
    Value *moments = op_all_reduce(graph, graph_emit(graph, (Op){OP_MOMENTS, .inputs = {x}, .outputs = {sums}}));
    graph_emit(graph, (Op){OP_TRACK_MOMENTS, .inputs = {x, moments, normalization.mean, normalization.variance},
                           .attributes.momentum = momentum});
    return graph_emit(graph, (Op){OP_BATCH_NORM, .inputs = {x, moments, normalization.gamma, normalization.beta},
                                  .outputs = {graph_like(graph, x)}, .attributes.epsilon = normalization.epsilon});
}

Value *op_normalize(Graph *graph, Value *x, Normalization by) {
    return graph_emit(graph, (Op){OP_NORMALIZE, .inputs = {x, by.mean, by.variance, by.gamma, by.beta},
                                  .outputs = {graph_like(graph, x)}, .attributes.epsilon = by.epsilon});
}

Value *op_layer_norm(Graph *graph, Value *x, Value *gamma, Value *beta, double epsilon) {
    return graph_emit(graph, (Op){OP_LAYER_NORM, .inputs = {x, gamma, beta}, .outputs = {graph_like(graph, x)},
                                  .attributes.epsilon = epsilon});
}

Value *op_recurrent(Graph *graph, Value *projected, Value *kernel, Value *bias, Value *mask, Recurrence recurrence) {
    int64_t units = kernel->shape.sizes[0];
    Shape sequence = shape_with_last(projected->shape, units);
    Value *y = graph_rows(graph, projected, recurrence.returns_sequences ? sequence : SHAPE(units));
    Value *gates = graph_like(graph, projected), *before = graph_rows(graph, projected, sequence);
    Value *saved = recurrence.cell == CELL_SIMPLE ? NULL : graph_rows(graph, projected, sequence);
    return graph_emit(graph, (Op){OP_RECURRENT, .inputs = {projected, kernel, bias, mask},
                                  .outputs = {y, gates, before, saved}, .attributes.recurrence = recurrence});
}

static Value *emit_loss(Graph *graph, Op op, LossKind loss) {
    if (loss_takes_classes(loss)) op.inputs[1] = op_read_as(graph, op.inputs[1], ELEMENT_INT32);
    op.outputs[0] = graph_sums(graph, SHAPE(1));
    op.outputs[1] = graph_like(graph, op.inputs[0]);
    op.attributes.loss = loss;
    return graph_emit(graph, op);
}

Value *op_loss(Graph *graph, LossKind loss, Value *z, Value *target, Value *weight) {
    return emit_loss(graph, (Op){OP_LOSS, .inputs = {z, target, weight}}, loss);
}

Value *op_quantile_loss(Graph *graph, double quantile, Value *z, Value *target, Value *weight) {
    return emit_loss(graph, (Op){OP_LOSS, .inputs = {z, target, weight}, .attributes.quantile = quantile},
                     LOSS_QUANTILE);
}

Value *op_loss_curvature(Graph *graph, LossKind loss, Value *z, Value *target, Value *weight, Value *u) {
    return emit_loss(graph, (Op){OP_LOSS_CURVATURE, .inputs = {z, target, weight, u}}, loss);
}
