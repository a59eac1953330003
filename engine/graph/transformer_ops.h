/* The building blocks that transformers add to those of ops.h. */
#pragma once

#include "engine/graph/graph.h"

/* softmax(q·kᵀ/√size)·v for each head (Vaswani et al., 2017). The queries are [queries, heads·size], and the keys and
 * the values [keys, heads·size]. No query sees a key whose mask is 0, and one that sees none gives zeros. */
Value *op_attention(Graph *graph, Value *queries, Value *keys, Value *values, Value *mask, Attention attention);
/* A tensor for each of `like`'s, filled with the elements of `x`, which has no rows, cut short or repeated to fit. */
Value *op_repeat(Graph *graph, Value *x, Value *like, Shape shape);
/* Each vector along the last axis, divided by its length or by UNIT_NORM_FLOOR, whichever is more. */
Value *op_unit_norm(Graph *graph, Value *x);

#define UNIT_NORM_FLOOR 1e-12
