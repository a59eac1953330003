/* Building blocks: each emits an op or two and returns the result. Callers have checked the shapes. */
#pragma once

#include "engine/graph/graph.h"

Value *op_reshape(Graph *graph, Value *x, Shape shape);
/* Also moves axes into the rows or out of them. */
Value *op_view(Graph *graph, Value *x, int64_t per_row, Shape shape);
/* A dense input, or a view of one, in another type. It is converted as its rows are gathered, so it takes no op. */
Value *op_read_as(Graph *graph, Value *x, ElementType type);
Value *op_all_reduce(Graph *graph, Value *sums);
Value *op_all_gather(Graph *graph, Value *x);

/* One of `x` and `sparse` may be NULL, and so may `bias`. */
Value *op_matmul(Graph *graph, Value *x, Value *sparse, Value *kernel, Value *bias);
Value *op_column_sum(Graph *graph, Value *x);
Value *op_densify(Graph *graph, Value *x, Value *sparse);
/* The ids are an input or a view of one, and are read as int32. */
Value *op_embed(Graph *graph, Value *ids, Value *table);

Value *op_activation(Graph *graph, Value *x, Activation activation);
Value *op_add(Graph *graph, Value *a, Value *b);
Value *op_multiply(Graph *graph, Value *a, Value *b);
Value *op_scale(Graph *graph, Value *x, double factor);
Value *op_dropout(Graph *graph, Value *x, double rate);
Value *op_augment(Graph *graph, Value *x, Augmentation augmentation);
/* `shape` is that of the result, and has the channels of x. */
Value *op_warp(Graph *graph, Value *x, Shape shape, Warp warp);

Value *op_concatenate(Graph *graph, Value *a, Value *b, int axis);
Value *op_slice(Graph *graph, Value *x, int axis, int64_t offset, int64_t size);
/* `shape` has the rank of x. */
Value *op_broadcast(Graph *graph, Value *x, Shape shape);

/* The results have the rank of x. */
Value *op_convolve(Graph *graph, Value *x, Value *kernel, Value *bias, Window window);
Value *op_convolve_transpose(Graph *graph, Value *x, Value *kernel, Value *bias, Window window);
Value *op_max_pool(Graph *graph, Value *x, Window window);
Value *op_average_pool(Graph *graph, Value *x, Value *mask, Window window);

typedef struct {
    Value *mean, *variance, *gamma, *beta;
    double epsilon;
} Normalization;

/* By the batch's own statistics, towards which it moves the given ones. */
Value *op_batch_norm(Graph *graph, Value *x, Normalization normalization, double momentum);
/* By the given statistics; all but the variance may be NULL. Only x has a gradient. */
Value *op_normalize(Graph *graph, Value *x, Normalization by);
Value *op_layer_norm(Graph *graph, Value *x, Value *gamma, Value *beta, double epsilon);

/* `projected` is [steps, gates·units]. Only a GRU has a bias here. Steps whose mask is 0 are skipped. */
Value *op_recurrent(Graph *graph, Value *projected, Value *kernel, Value *bias, Value *mask, Recurrence recurrence);

/* A target of classes is an input, and is read as int32. */
Value *op_loss(Graph *graph, LossKind loss, Value *z, Value *target, Value *weight);
Value *op_quantile_loss(Graph *graph, double quantile, Value *z, Value *target, Value *weight);
/* Stands in for the loss: its "gradient" by z is the loss's second derivative times u. */
Value *op_loss_curvature(Graph *graph, LossKind loss, Value *z, Value *target, Value *weight, Value *u);
