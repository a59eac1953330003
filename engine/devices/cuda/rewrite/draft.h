/* A copy of a plan's ops and their values, which the passes of the rewrite change in turn. */
#pragma once

#include "engine/base/memory.h"
#include "engine/devices/cuda/rewrite/rewrite.h"

typedef struct {
    Op **ops;
    int count;
} OpList;

typedef struct {
    Graph *graph;
    GpuPrecision precision;
    int64_t rows; /* the most in a chunk */
    Value *result;
    int *gradient_writers; /* by variable: how many ops write its gradient */
    OpList *readers;       /* by value, as they were when the pass began */
} Draft;

/* Lists the readers anew, and returns the ops. */
OpList draft_begin_pass(Draft *draft);
/* The same for a pass that adds ops. It leaves the graph empty, and the pass emits all that stay. */
OpList draft_begin_emitting(Draft *draft);
/* Appends it with its own layer, and returns the graph's copy. */
Op *draft_emit(Draft *draft, Op op);

/* An op of that kind that reads the value, or NULL. For the second it must be all that does. */
Op *draft_reader(const Draft *draft, const Value *value, OpKind kind);
Op *draft_sole_reader(const Draft *draft, const Value *value, OpKind kind);
/* Whether it is a gradient that no other op adds to, so that it may be written sooner or later than it was. */
bool draft_is_sole_gradient(const Draft *draft, const Value *value);

/* Puts `op` in the place of another. */
void op_replace(Op *place, Op op);
void op_set_output(Op *op, int number, Value *value);
/* It keeps its place, as a view of nothing. */
void op_drop(Op *op);

static inline bool is_made_by(const Value *value, OpKind kind) {
    return value->producer && value->producer->kind == kind;
}

static inline int64_t count_taps(const Window *window) {
    return size_multiply(window->axes[0].size, size_multiply(window->axes[1].size, window->axes[2].size));
}

static inline bool is_convolution(const Op *op) {
    return op->kind == OP_CONVOLVE || op->kind == OP_CONVOLVE_TRANSPOSE || op->kind == OP_CONVOLVE_KERNEL_GRAD;
}

/* Whether a library multiplies all its operands. */
bool is_product(const Op *op);
/* The type in which a library gets the op's factors, and the multiple that tensor cores want their widths to be. */
ElementType draft_factor_type(const Draft *draft, const Op *op);
int64_t draft_width_multiple(const Draft *draft, const Op *op);

/* The passes, in the order in which they apply. */
void fuse_batch_norms(Draft *draft);
void fuse_residuals(Draft *draft);
void fuse_batch_norm_gradients(Draft *draft);
void index_max_pools(Draft *draft);
void turn_convolutions_into_matmuls(Draft *draft);
void narrow_to_bf16(Draft *draft);
void pack_operands(Draft *draft);
void fuse_relu_gradients(Draft *draft);
void fuse_bias_gradients(Draft *draft);
