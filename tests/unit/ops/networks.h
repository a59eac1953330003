/* The benchmark's networks and their parts, as graphs. */
#pragma once

#include "engine/graph/ops.h"

/* Where a graph's variables come from. */
typedef struct Builder Builder;
struct Builder {
    Graph *graph;
    void *context;
    Value *(*variable)(Builder *builder, VariableKind kind, Shape shape, double mean);
};

Value *build_dense(Builder *builder, Value *x, int64_t units, Activation activation);
/* A square one with no bias, padded as "same": at the end alone, where the padding is odd. */
Value *build_convolution(Builder *builder, Value *x, int64_t filters, int64_t size, int64_t stride);
/* A ResNet's basic block. One that is wider than its input halves the picture. */
Value *build_block(Builder *builder, Value *x, int64_t width);
/* Its stem, a block for each width up to a 0, and ten outputs. */
Value *build_resnet(Builder *builder, Value *x, const int64_t *widths);

Window same_window(const Value *x, int64_t size, int64_t stride);
