/* The gradient rules, and the table of ops. */
#include "engine/graph/op_traits.h"

#include "engine/graph/ops.h"

/* Emits an op with the attributes of the forward one, whose result has the shape of `like`. */
#define EMIT_LIKE(like, kind, ...)                                                              \
    graph_emit(graph, (Op){kind, .inputs = {__VA_ARGS__}, .outputs = {graph_like(graph, like)}, \
                           .attributes = op->attributes})

/* The same for an op whose outputs are the gradients of `count` inputs, from `first` on. */
static void emit_gradients(Graph *graph, const Op *op, Op backward, int first, int count, Value **dinputs) {
    for (int i = 0; i < count; i++)
        backward.outputs[i] = dinputs[first + i] = graph_like(graph, op->inputs[first + i]);
    backward.attributes = op->attributes;
    graph_emit(graph, backward);
}

static void view_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[0] = op_view(graph, dy, op->inputs[0]->per_row, op->inputs[0]->shape);
}

static void reduce_scatter_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    (void)op;
    dinputs[0] = op_all_gather(graph, dy);
    dinputs[1] = op_column_sum(graph, dy);
}

static void matmul_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *x = op->inputs[0], *kernel = op->inputs[1], *sparse = op->inputs[3];
    dinputs[2] = op_column_sum(graph, dy);
    dinputs[1] = EMIT_LIKE(kernel, OP_MATMUL_KERNEL_GRAD, x, dy, sparse);
    if (x) dinputs[0] = EMIT_LIKE(x, OP_MATMUL_INPUT_GRAD, dy, kernel);
}

static void embed_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[1] = EMIT_LIKE(op->inputs[1], OP_EMBED_GRAD, op->inputs[0], dy);
}

static void activation_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *known = activation_needs_input(op->attributes.activation) ? op->inputs[0] : op->outputs[0];
    dinputs[0] = EMIT_LIKE(dy, OP_ACTIVATION_GRAD, dy, known);
}

static void add_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    (void)graph, (void)op;
    dinputs[0] = dinputs[1] = dy;
}

static void multiply_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[0] = op_multiply(graph, dy, op->inputs[1]);
    dinputs[1] = op_multiply(graph, dy, op->inputs[0]);
}

/* For an op that is linear in its first input. Any second one, such as a mask, is passed on. */
static void adjoint_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[0] = EMIT_LIKE(op->inputs[0], OP_TRAITS[op->kind].adjoint, dy, op->inputs[1]);
}

static void concatenate_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    int axis = op->attributes.axis;
    int64_t first_size = op->inputs[0]->shape.sizes[axis];
    dinputs[0] = op_slice(graph, dy, axis, 0, first_size);
    dinputs[1] = op_slice(graph, dy, axis, first_size, op->inputs[1]->shape.sizes[axis]);
}

static void convolve_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *x = op->inputs[0], *kernel = op->inputs[1];
    dinputs[2] = op_column_sum(graph, dy);
    dinputs[1] = EMIT_LIKE(kernel, OP_CONVOLVE_KERNEL_GRAD, x, dy);
    dinputs[0] = op_convolve_transpose(graph, dy, kernel, NULL, op->attributes.window);
}

static void convolve_transpose_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *x = op->inputs[0], *kernel = op->inputs[1];
    dinputs[2] = op_column_sum(graph, dy);
    dinputs[1] = EMIT_LIKE(kernel, OP_CONVOLVE_KERNEL_GRAD, dy, x);
    dinputs[0] = op_convolve(graph, dy, kernel, NULL, op->attributes.window);
}

static void max_pool_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[0] = EMIT_LIKE(op->inputs[0], OP_MAX_POOL_GRAD, dy, op->inputs[0], op->outputs[0]);
}

/* It covers the path through the moments too, which is why OP_MOMENTS has no rule. */
static void batch_norm_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *x = op->inputs[0], *moments = op->inputs[1], *gamma = op->inputs[2];
    dinputs[2] = graph_like(graph, gamma);
    dinputs[3] = graph_like(graph, gamma);
    Value *sums = graph_emit(graph, (Op){OP_BATCH_NORM_SUMS, .inputs = {dy, x, moments},
                                         .outputs = {graph_sums(graph, moments->shape), dinputs[2], dinputs[3]},
                                         .attributes = op->attributes});
    Value *totals = op_all_reduce(graph, sums);
    dinputs[0] = EMIT_LIKE(x, OP_BATCH_NORM_GRAD, dy, x, moments, totals, gamma);
}

static void normalize_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Normalization scaling = {.variance = op->inputs[2], .gamma = op->inputs[3], .epsilon = op->attributes.epsilon};
    dinputs[0] = op_normalize(graph, dy, scaling);
}

static void layer_norm_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    emit_gradients(graph, op, (Op){OP_LAYER_NORM_GRAD, .inputs = {dy, op->inputs[0], op->inputs[1]}}, 0, 3, dinputs);
}

/* The op only carries the gradient back through time. The kernel's is then one product over all the steps. */
static void recurrent_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *kernel = op->inputs[1], *gates = op->outputs[1], *before = op->outputs[2];
    dinputs[0] = graph_like(graph, gates);
    Value *gru_dproduct = op->attributes.recurrence.cell == CELL_GRU ? graph_like(graph, gates) : NULL;
    graph_emit(graph, (Op){OP_RECURRENT_GRAD, .inputs = {gates, kernel, dy, before, op->outputs[3], op->inputs[3]},
                           .outputs = {dinputs[0], gru_dproduct}, .attributes = op->attributes});
    Value *dproduct = gru_dproduct ? gru_dproduct : dinputs[0];
    dinputs[1] = EMIT_LIKE(kernel, OP_MATMUL_KERNEL_GRAD, before, dproduct);
    dinputs[2] = op_column_sum(graph, dproduct);
}

static void attention_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *const *in = op->inputs;
    emit_gradients(graph, op, (Op){OP_ATTENTION_GRAD, .inputs = {in[0], in[1], in[2], in[3], dy}}, 0, 3, dinputs);
}

static void repeat_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[0] = EMIT_LIKE(op->inputs[0], OP_REPEAT_GRAD, dy);
}

static void unit_norm_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[0] = EMIT_LIKE(dy, OP_UNIT_NORM_GRAD, dy, op->inputs[0]);
}

/* A loss has already worked out its gradients, as its further outputs. */
static void loss_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    (void)graph, (void)dy;
    dinputs[0] = op->outputs[1];
    dinputs[1] = op->outputs[2];
}

/* The rows are data, so they get no gradient. */
static void covariance_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *const *in = op->inputs;
    emit_gradients(graph, op, (Op){OP_COVARIANCE_GRAD, .inputs = {in[0], in[1], in[2], in[3], dy}}, 1, 3, dinputs);
}

static void cholesky_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    dinputs[0] = EMIT_LIKE(dy, OP_CHOLESKY_GRAD, dy, op->outputs[0]);
}

static void triangular_solve_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Op backward = {OP_TRIANGULAR_SOLVE_GRAD, .inputs = {dy, op->inputs[1], op->outputs[0]}};
    emit_gradients(graph, op, backward, 0, 2, dinputs);
}

static void marginals_gradient(Graph *graph, const Op *op, Value *dy, Value **dinputs) {
    Value *const *in = op->inputs;
    Op backward = {OP_MARGINALS_GRAD, .inputs = {in[0], in[1], in[2], in[3], op->outputs[1], dy}};
    emit_gradients(graph, op, backward, 0, 4, dinputs);
    if (in[4]) dinputs[4] = op_column_sum(graph, op_slice(graph, dy, 0, shape_last(dy->shape) - 1, 1));
}

const OpTraits OP_TRAITS[OP_KIND_COUNT] = {
    [OP_VIEW] = {"view", view_gradient},
    [OP_ALL_REDUCE] = {"all_reduce", .joins_lanes = true},
    [OP_ALL_GATHER] = {"all_gather", adjoint_gradient, OP_REDUCE_SCATTER, .joins_lanes = true},
    [OP_REDUCE_SCATTER] = {"reduce_scatter", reduce_scatter_gradient, .fuses_activation = true, .joins_lanes = true},
    [OP_ACCUMULATE] = {"accumulate", .can_add = true},

    [OP_MATMUL] = {"matmul", matmul_gradient, .fuses_activation = true},
    [OP_MATMUL_INPUT_GRAD] = {"matmul_input_grad"},
    [OP_MATMUL_KERNEL_GRAD] = {"matmul_kernel_grad", .can_add = true},
    [OP_COLUMN_SUM] = {"column_sum", .can_add = true},
    [OP_DENSIFY] = {"densify"},
    [OP_EMBED] = {"embed", embed_gradient},
    [OP_EMBED_GRAD] = {"embed_grad", .can_add = true},

    [OP_ACTIVATION] = {"activation", activation_gradient, .in_place_output = 1},
    [OP_ACTIVATION_GRAD] = {"activation_grad", .in_place_output = 1},
    [OP_ADD] = {"add", add_gradient, .fuses_activation = true, .in_place_output = 1},
    [OP_MULTIPLY] = {"multiply", multiply_gradient, .in_place_output = 1},
    [OP_SCALE] = {"scale", adjoint_gradient, OP_SCALE, .in_place_output = 1},
    [OP_DROPOUT] = {"dropout", adjoint_gradient, OP_DROPOUT, .in_place_output = 1},
    [OP_AUGMENT] = {"augment", adjoint_gradient, OP_AUGMENT_GRAD},
    [OP_AUGMENT_GRAD] = {"augment_grad"},
    [OP_WARP] = {"warp", adjoint_gradient, OP_WARP_GRAD},
    [OP_WARP_GRAD] = {"warp_grad"},

    [OP_CONCATENATE] = {"concatenate", concatenate_gradient},
    [OP_SLICE] = {"slice", adjoint_gradient, OP_SLICE_GRAD},
    [OP_SLICE_GRAD] = {"slice_grad"},
    [OP_BROADCAST] = {"broadcast", adjoint_gradient, OP_BROADCAST_GRAD},
    [OP_BROADCAST_GRAD] = {"broadcast_grad"},

    [OP_CONVOLVE] = {"convolve", convolve_gradient, .fuses_activation = true},
    [OP_CONVOLVE_TRANSPOSE] = {"convolve_transpose", convolve_transpose_gradient},
    [OP_CONVOLVE_KERNEL_GRAD] = {"convolve_kernel_grad", .can_add = true},
    [OP_MAX_POOL] = {"max_pool", max_pool_gradient},
    [OP_MAX_POOL_GRAD] = {"max_pool_grad"},
    [OP_AVERAGE_POOL] = {"average_pool", adjoint_gradient, OP_AVERAGE_POOL_GRAD},
    [OP_AVERAGE_POOL_GRAD] = {"average_pool_grad"},

    [OP_MOMENTS] = {"moments"},
    [OP_TRACK_MOMENTS] = {"track_moments", .has_effect = true},
    [OP_BATCH_NORM] = {"batch_norm", batch_norm_gradient, .fuses_activation = true},
    [OP_BATCH_NORM_SUMS] = {"batch_norm_sums", .can_add = true},
    [OP_BATCH_NORM_GRAD] = {"batch_norm_grad", .in_place_output = 1},
    [OP_NORMALIZE] = {"normalize", normalize_gradient, .fuses_activation = true, .in_place_output = 1},
    [OP_LAYER_NORM] = {"layer_norm", layer_norm_gradient, .in_place_output = 1},
    [OP_LAYER_NORM_GRAD] = {"layer_norm_grad", .can_add = true, .in_place_output = 1},

    [OP_RECURRENT] = {"recurrent", recurrent_gradient, .in_place_output = 2},
    [OP_RECURRENT_GRAD] = {"recurrent_grad", .in_place_output = 1},

    [OP_ATTENTION] = {"attention", attention_gradient},
    [OP_ATTENTION_GRAD] = {"attention_grad"},
    [OP_REPEAT] = {"repeat", repeat_gradient},
    [OP_REPEAT_GRAD] = {"repeat_grad", .can_add = true},
    [OP_UNIT_NORM] = {"unit_norm", unit_norm_gradient},
    [OP_UNIT_NORM_GRAD] = {"unit_norm_grad"},

    [OP_LOSS] = {"loss", loss_gradient, .is_loss = true},
    [OP_LOSS_CURVATURE] = {"loss_curvature", loss_gradient, .is_loss = true},

    [OP_COVARIANCE] = {"covariance", covariance_gradient},
    [OP_COVARIANCE_GRAD] = {"covariance_grad", .can_add = true},
    [OP_CHOLESKY] = {"cholesky", cholesky_gradient, .factors_matrix = true},
    [OP_CHOLESKY_GRAD] = {"cholesky_grad", .in_place_output = 1},
    [OP_TRIANGULAR_SOLVE] = {"triangular_solve", triangular_solve_gradient, .in_place_output = 1},
    [OP_TRIANGULAR_SOLVE_GRAD] = {"triangular_solve_grad", .in_place_output = 1},
    [OP_MARGINALS] = {"marginals", marginals_gradient},
    [OP_MARGINALS_GRAD] = {"marginals_grad", .can_add = true},
    [OP_DIVERGENCE] = {"divergence", loss_gradient, .is_loss = true},
    [OP_EXPECTED_LOSS] = {"expected_loss", loss_gradient, .is_loss = true},

    [OP_CONVERT] = {"convert", .fuses_activation = true},
    [OP_PATCHES] = {"patches"},
    [OP_PACK] = {"pack"},
    [OP_UNPACK] = {"unpack", .can_add = true},
    [OP_FUSED_BATCH_NORM] = {"fused_batch_norm", .fuses_activation = true, .has_effect = true, .spans_rows = true},
    [OP_FUSED_BATCH_NORM_GRAD] = {"fused_batch_norm_grad", .can_add = true, .spans_rows = true, .in_place_output = 1},
};
