/* What a GPU makes of a plan's ops: fewer of them, on operands that lie as the tensor cores want. It needs no CUDA, and
 * comes before the values are placed, so the memory plan holds for what really runs.
 *
 * Beyond the ops that only a GPU has (see ops.def), its kernels take these further operands:
 *
 *   OP_MATMUL               … → y, ReLU mask?
 *   OP_MATMUL_INPUT_GRAD    dz, kernel, x?, ReLU mask? → dx through the ReLU that gave x, its column sums?
 *   OP_MATMUL_KERNEL_GRAD   … → dkernel, the column sums of dz?
 *   OP_ACTIVATION_GRAD      … → dx, its column sums?
 *   OP_NORMALIZE            …, residual? → activation(y + residual)
 *   OP_MAX_POOL             x → y, the tap of each maximum?
 *   OP_MAX_POOL_GRAD        dy, those taps → dx
 *
 * The kernel of a convolution that is not depthwise is packed: [filters, taps, channels of a group]. */
#pragma once

#include "engine/devices/cuda/gpu.h"
#include "engine/graph/plan.h"

/* For Device.rewrite. */
const Graph *gpu_rewrite(GpuPrecision precision, const Plan *plan, const Graph *graph, int64_t rows,
                         const Value **result);

/* A kernel is [taps…, channels, filters]; a dense layer's has one tap. */
typedef struct {
    int64_t taps[WINDOW_AXES], channels, filters;
} KernelSizes;

/* How OP_PACK lays out a kernel. What it adds is zeros. */
typedef struct Packing {
    KernelSizes given, packed;
    int64_t taps_before[WINDOW_AXES]; /* added in front; all else is added behind */
    bool has_filters_first;
} Packing;

/* cuBLASLt's mask has a bit for each unit, in rows of a multiple of so many. */
enum { RELU_MASK_ALIGNMENT = 128 };

/* For any of the three ops of a convolution. */
static inline bool is_depthwise(const Op *op) {
    const Value *x = op->kind == OP_CONVOLVE_TRANSPOSE ? op->outputs[0] : op->inputs[0];
    return op->attributes.window.groups > 1 && op->attributes.window.groups == shape_last(x->shape);
}

/* Whether a recurrent layer takes a library's product for each step, in place of one launch for them all. On an H100
 * that launch needs 22 µs for a step of 256 units and 1,024 gates, and less in proportion for fewer weights, while a
 * product on the tensor cores and a launch need about 7. */
enum { MOST_GATES_IN_ONE_LAUNCH = 1024, LEAST_WEIGHTS_FOR_TENSOR_CORES = 1 << 16 };

static inline bool runs_step_by_step(const Op *op, GpuPrecision precision) {
    int64_t gates = shape_last(op->inputs[0]->shape), units = gates / cell_gate_count(op->attributes.recurrence.cell);
    bool has_tensor_cores = op_float_type(op) == ELEMENT_FLOAT32 && (precision.allows_tf32 || precision.uses_bf16);
    return gates > MOST_GATES_IN_ONE_LAUNCH || (has_tensor_cores && units * gates >= LEAST_WEIGHTS_FOR_TENSOR_CORES);
}
