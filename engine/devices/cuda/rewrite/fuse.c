/* Passes that let one op do the work of several. No value is ever written twice, so an op may move to any place after
 * its inputs are made and before its outputs are read. */
#include "engine/devices/cuda/rewrite/draft.h"

/* Above this many rows, a product with few results must share out its depth, which an epilogue may forbid. */
enum { MOST_ROWS_FOR_BIAS_EPILOGUE = 8192 };

/* Drops an all-reduce and the op whose sums it adds up. */
static void drop_sums(const Value *totals) {
    op_drop(totals->producer->inputs[0]->producer);
    op_drop(totals->producer);
}

void fuse_batch_norms(Draft *draft) {
    OpList all = draft_begin_pass(draft);
    for (int i = 0; i < all.count; i++) {
        Op *norm = all.ops[i];
        if (norm->kind != OP_BATCH_NORM) continue;
        Value *moments = norm->inputs[1];
        Op fused = {OP_FUSED_BATCH_NORM,
                    norm->layer,
                    {norm->inputs[0], norm->inputs[2], norm->inputs[3]},
                    {norm->outputs[0], moments},
                    norm->attributes};
        Op *track = draft_reader(draft, moments, OP_TRACK_MOMENTS);
        if (track) {
            fused.inputs[3] = track->inputs[2];
            fused.inputs[4] = track->inputs[3];
            fused.attributes.momentum = track->attributes.momentum;
            op_drop(track);
        }
        drop_sums(moments);
        op_replace(norm, fused);
    }
}

enum { RESIDUAL_INPUT = 5 };

static bool can_take_residual(const Draft *draft, const Value *y, const Value *sum) {
    return (is_made_by(y, OP_FUSED_BATCH_NORM) || is_made_by(y, OP_NORMALIZE)) && draft_sole_reader(draft, y, OP_ADD) &&
           y->producer->attributes.activation == ACTIVATION_LINEAR && !y->producer->inputs[RESIDUAL_INPUT] &&
           shape_equals(y->shape, sum->shape);
}

/* The fused op has the sum's layer, whose activation it applies. */
void fuse_residuals(Draft *draft) {
    OpList all = draft_begin_pass(draft);
    for (int i = 0; i < all.count; i++) {
        Op *add = all.ops[i];
        for (int term = 0; term < 2 && add->kind == OP_ADD; term++) {
            if (!can_take_residual(draft, add->inputs[term], add->outputs[0])) continue;
            Op *norm = add->inputs[term]->producer, fused = *norm;
            fused.layer = add->layer;
            fused.inputs[RESIDUAL_INPUT] = add->inputs[1 - term];
            fused.outputs[0] = add->outputs[0];
            fused.attributes.activation = add->attributes.activation;
            op_drop(norm);
            op_replace(add, fused);
        }
    }
}

static bool is_pointwise_gradient(const Op *op) {
    return op && op->kind == OP_ACTIVATION_GRAD && op->attributes.activation != ACTIVATION_SOFTMAX;
}

/* A ReLU straight after the norm is known from x, which saves reading y. */
static void take_activation_gradient(const Draft *draft, Op *fused, const Op *slope) {
    enum { OWN_READERS = 2 };
    const Op *forward = fused->inputs[2]->producer;
    Value *dz = slope->outputs[0], *y = slope->inputs[1];
    Activation activation = fused->attributes.activation = slope->attributes.activation;
    bool follows_from_x = activation == ACTIVATION_RELU && y->producer == forward && !forward->inputs[RESIDUAL_INPUT];
    fused->inputs[0] = slope->inputs[0];
    fused->inputs[4] = follows_from_x ? forward->inputs[2] : y;
    if (draft->readers[dz->id].count > OWN_READERS) fused->outputs[3] = dz;
}

static void take_sum(const Draft *draft, Op *fused) {
    const Value *dy = fused->inputs[0];
    Op *add = dy->producer;
    if (!is_made_by(dy, OP_ADD) || draft->readers[dy->id].count > 1 || add->attributes.activation != ACTIVATION_LINEAR)
        return;
    fused->inputs[0] = add->inputs[0];
    fused->inputs[5] = add->inputs[1];
    op_drop(add);
}

/* It takes the place of the activation's gradient, whose result a residual branch may need first. */
void fuse_batch_norm_gradients(Draft *draft) {
    OpList all = draft_begin_pass(draft);
    for (int i = 0; i < all.count; i++) {
        Op *last = all.ops[i];
        if (last->kind != OP_BATCH_NORM_GRAD) continue;
        Op *sums = last->inputs[3]->producer->inputs[0]->producer, *slope = last->inputs[0]->producer;
        Op fused = {OP_FUSED_BATCH_NORM_GRAD,
                    last->layer,
                    {last->inputs[0], last->inputs[1], last->inputs[2], last->inputs[4]},
                    {last->outputs[0], sums->outputs[1], sums->outputs[2]},
                    {.epsilon = last->attributes.epsilon}};
        drop_sums(last->inputs[3]);
        op_drop(last);
        bool may_move = !fused.outputs[1]->adds && !fused.outputs[2]->adds;
        if (!may_move || !is_pointwise_gradient(slope)) {
            op_replace(sums, fused);
            continue;
        }
        take_activation_gradient(draft, &fused, slope);
        take_sum(draft, &fused);
        op_replace(slope, fused);
    }
}

/* Only a window's maximum gets a gradient, and the pool's output has its value. So the gradient of an activation before
 * the pool, and that of a bias before that, can be taken on the pool's small side. */
static void take_slope_before_unpooling(Draft *draft, Op *unpool, const Op *pool) {
    Op *slope = draft_sole_reader(draft, unpool->outputs[0], OP_ACTIVATION_GRAD);
    if (!is_pointwise_gradient(slope) || slope->inputs[1] != pool->inputs[0]) return;
    Op *bias_sum = draft_reader(draft, slope->outputs[0], OP_COLUMN_SUM), first = *slope, second = *unpool;
    first.inputs[0] = unpool->inputs[0];
    first.inputs[1] = pool->outputs[0];
    first.outputs[0] = second.inputs[0] = graph_like(draft->graph, pool->outputs[0]);
    second.outputs[0] = slope->outputs[0];
    if (bias_sum) bias_sum->inputs[0] = first.outputs[0];
    op_replace(unpool, first);
    op_replace(slope, second);
}

/* A gradient that has lost its third input has been moved here, and has its taps. */
void index_max_pools(Draft *draft) {
    OpList all = draft_begin_pass(draft);
    for (int i = 0; i < all.count; i++) {
        Op *unpool = all.ops[i];
        if (unpool->kind != OP_MAX_POOL_GRAD || !unpool->inputs[2]) continue;
        Op *pool = unpool->inputs[2]->producer;
        Value *taps = graph_like(draft->graph, pool->outputs[0]);
        taps->type = count_taps(&pool->attributes.window) <= UINT8_MAX + 1 ? ELEMENT_UINT8 : ELEMENT_INT32;
        op_set_output(pool, 1, taps);
        unpool->inputs[1] = taps;
        unpool->inputs[2] = NULL;
        take_slope_before_unpooling(draft, unpool, pool);
    }
}

void fuse_relu_gradients(Draft *draft) {
    OpList all = draft_begin_pass(draft);
    for (int i = 0; i < all.count; i++) {
        Op *slope = all.ops[i];
        if (slope->kind != OP_ACTIVATION_GRAD || slope->attributes.activation != ACTIVATION_RELU) continue;
        Value *dy = slope->inputs[0], *y = slope->inputs[1], *dz = slope->outputs[0];
        if (!is_made_by(dy, OP_MATMUL_INPUT_GRAD) || !is_made_by(y, OP_MATMUL) || !is_product(y->producer) ||
            !draft_sole_reader(draft, dy, OP_ACTIVATION_GRAD) || dy->type != dz->type || dy->producer->inputs[2])
            continue;
        int64_t mask_bytes = size_round_up(shape_last(y->shape), RELU_MASK_ALIGNMENT) / 8;
        Value *mask = graph_rows(draft->graph, y, shape_with_last(y->shape, mask_bytes));
        mask->type = ELEMENT_UINT8;
        op_set_output(y->producer, 1, mask);
        dy->producer->inputs[2] = y;
        dy->producer->inputs[3] = mask;
        op_set_output(dy->producer, 0, dz);
        op_drop(slope);
    }
}

/* cuBLASLt gives the sums of a product's result in that result's type, and those of a factor in float32. */
static Op *find_op_to_sum(const Draft *draft, const Value *dz) {
    Op *maker = dz->producer, *reader = draft_reader(draft, dz, OP_MATMUL_KERNEL_GRAD);
    bool is_masked_product = is_made_by(dz, OP_MATMUL_INPUT_GRAD) && maker->inputs[2] && dz->type != ELEMENT_BFLOAT16;
    if ((is_masked_product || is_pointwise_gradient(maker)) && !maker->outputs[1]) return maker;
    bool is_low = value_count(dz, draft->rows) / shape_last(dz->shape) <= MOST_ROWS_FOR_BIAS_EPILOGUE;
    return is_low && reader && reader->inputs[0] && reader->inputs[1] == dz && !reader->outputs[1] ? reader : NULL;
}

void fuse_bias_gradients(Draft *draft) {
    OpList all = draft_begin_pass(draft);
    for (int i = 0; i < all.count; i++) {
        Op *sum = all.ops[i];
        if (sum->kind != OP_COLUMN_SUM || !draft_is_sole_gradient(draft, sum->outputs[0])) continue;
        Op *host = find_op_to_sum(draft, sum->inputs[0]);
        if (!host) continue;
        op_set_output(host, 1, sum->outputs[0]);
        op_drop(sum);
    }
}
