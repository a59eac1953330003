/* Every kernel, for one floating type. They are one translation unit because nvcc takes seconds to start on each. */
#include "engine/devices/cuda/module/kernels/augment.cuh"
#include "engine/devices/cuda/module/kernels/convolve.cuh"
#include "engine/devices/cuda/module/kernels/covariance.cuh"
#include "engine/devices/cuda/module/kernels/dense.cuh"
#include "engine/devices/cuda/module/kernels/elementwise.cuh"
#include "engine/devices/cuda/module/kernels/loss.cuh"
#include "engine/devices/cuda/module/kernels/normalize.cuh"
#include "engine/devices/cuda/module/kernels/pool.cuh"
#include "engine/devices/cuda/module/kernels/posterior.cuh"
#include "engine/devices/cuda/module/kernels/rearrange.cuh"
#include "engine/devices/cuda/module/kernels/recurrent.cuh"
#include "engine/devices/cuda/module/kernels/triangle.cuh"
#include "engine/devices/cuda/module/kernels/update.cuh"

#include <cassert>

namespace {

/* The switch has no default, and the build makes a missing case an error. */
void run(GpuContext &context, const Call &call) {
    const Task task(context, call);
    switch (task.op.kind) {
    case OP_ACCUMULATE: return accumulate(task);
    case OP_MATMUL: return matmul(task);
    case OP_MATMUL_INPUT_GRAD: return matmul_input_grad(task);
    case OP_MATMUL_KERNEL_GRAD: return matmul_kernel_grad(task);
    case OP_COLUMN_SUM: return column_sum(task);
    case OP_DENSIFY: return densify(task);
    case OP_EMBED: return embed(task);
    case OP_EMBED_GRAD: return embed_grad(task);
    case OP_ACTIVATION: return activation(task);
    case OP_ACTIVATION_GRAD: return activation_grad(task);
    case OP_ADD: return add(task);
    case OP_MULTIPLY: return multiply(task);
    case OP_SCALE: return scale(task);
    case OP_DROPOUT: return dropout(task);
    case OP_AUGMENT: return resample(task, false);
    case OP_AUGMENT_GRAD: return resample(task, true);
    case OP_CONCATENATE: return concatenate(task);
    case OP_SLICE: return slice(task);
    case OP_SLICE_GRAD: return slice_grad(task);
    case OP_BROADCAST: return broadcast(task);
    case OP_BROADCAST_GRAD: return broadcast_grad(task);
    case OP_CONVOLVE: return convolve(task, Wanted::Y);
    case OP_CONVOLVE_TRANSPOSE: return convolve(task, Wanted::X);
    case OP_CONVOLVE_KERNEL_GRAD: return convolve(task, Wanted::KERNEL);
    case OP_MAX_POOL: return max_pool(task);
    case OP_MAX_POOL_GRAD: return max_pool_grad(task);
    case OP_AVERAGE_POOL: return average_pool(task);
    case OP_AVERAGE_POOL_GRAD: return average_pool_grad(task);
    case OP_MOMENTS: return moments(task);
    case OP_TRACK_MOMENTS: return track_moments(task);
    case OP_BATCH_NORM: return batch_norm(task);
    case OP_BATCH_NORM_SUMS: return batch_norm_sums(task);
    case OP_BATCH_NORM_GRAD: return batch_norm_grad(task);
    case OP_NORMALIZE: return normalize(task);
    case OP_LAYER_NORM: return layer_norm(task);
    case OP_LAYER_NORM_GRAD: return layer_norm_grad(task);
    case OP_RECURRENT: return recurrent(task);
    case OP_RECURRENT_GRAD: return recurrent_grad(task);
    case OP_LOSS: return loss(task, false);
    case OP_LOSS_CURVATURE: return loss(task, true);
    case OP_COVARIANCE: return covariance(task);
    case OP_COVARIANCE_GRAD: return covariance_grad(task);
    case OP_CHOLESKY: return cholesky(task);
    case OP_CHOLESKY_GRAD: return cholesky_grad(task);
    case OP_TRIANGULAR_SOLVE: return triangular_solve(task);
    case OP_TRIANGULAR_SOLVE_GRAD: return triangular_solve_grad(task);
    case OP_MARGINALS: return marginals(task);
    case OP_MARGINALS_GRAD: return marginals_grad(task);
    case OP_DIVERGENCE: return divergence(task);
    case OP_EXPECTED_LOSS: return expected_losses(task);
    /* A GPU is one lane, so these have nothing to do. */
    case OP_VIEW:
    case OP_ALL_REDUCE:
    case OP_ALL_GATHER:
    case OP_REDUCE_SCATTER:
    case OP_KIND_COUNT: assert(!"an op that needs no kernel");
    }
}

} // namespace

const Kernels &WITH_BITS(kernels_)() {
    static const Kernels KERNELS = {gather, run, settle, update, next_chunk, sum_magnitudes};
    return KERNELS;
}
