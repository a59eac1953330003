/* Fusing the ops that follow a dense layer or a convolution into it, for inference. */
#pragma once

#include "engine/graph/graph.h"

/* The further operands of a fused OP_MATMUL or OP_CONVOLVE, which gives activation(product·scale + bias + residual).
 * The scale has one element for each column, and the residual is shaped as the result is. Either may be absent. */
enum { EPILOGUE_BIAS = 2, EPILOGUE_SCALE = 4, EPILOGUE_RESIDUAL = 5 };

/* Folds in a normalisation by given statistics, a scale for each channel, a residual sum and any activation, where
 * nothing else reads what comes between. Each of them would otherwise take a pass of its own through memory.
 *
 * Only a device that `has_epilogues` runs the result, which has no gradient. `kept` is the value that the caller reads.
 */
void graph_fuse_epilogues(Graph *graph, const Value *kept);
