/* Every kernel, for one floating type. They are one translation unit because nvcc takes seconds to start on each. */
#include "engine/devices/cuda/module/kernels/attention.cuh"
#include "engine/devices/cuda/module/kernels/augment.cuh"
#include "engine/devices/cuda/module/kernels/batch_norm.cuh"
#include "engine/devices/cuda/module/kernels/convolve.cuh"
#include "engine/devices/cuda/module/kernels/covariance.cuh"
#include "engine/devices/cuda/module/kernels/dense.cuh"
#include "engine/devices/cuda/module/kernels/elementwise.cuh"
#include "engine/devices/cuda/module/kernels/layer_norm.cuh"
#include "engine/devices/cuda/module/kernels/loss.cuh"
#include "engine/devices/cuda/module/kernels/measure.cuh"
#include "engine/devices/cuda/module/kernels/pack.cuh"
#include "engine/devices/cuda/module/kernels/pool.cuh"
#include "engine/devices/cuda/module/kernels/posterior.cuh"
#include "engine/devices/cuda/module/kernels/rearrange.cuh"
#include "engine/devices/cuda/module/kernels/recurrent.cuh"
#include "engine/devices/cuda/module/kernels/transformer.cuh"
#include "engine/devices/cuda/module/kernels/triangle.cuh"
#include "engine/devices/cuda/module/kernels/update.cuh"
#include "engine/devices/cuda/module/kernels/warp.cuh"

/* A GPU is one lane, so the ops that join lanes have nothing to do. */
static void run(GpuContext &context, const Call &call) {
#define OP(op_kind, kernel) \
    if (call.op->kind == op_kind) return kernel(Task(context, call));
#define GPU_OP OP
#include "engine/graph/ops.def"
}

const Kernels &WITH_BITS(kernels_)() {
    static const Kernels KERNELS = {gather, run, settle, update, next_chunk, sum_magnitudes, measure_variables};
    return KERNELS;
}
