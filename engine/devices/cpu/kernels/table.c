#include "engine/devices/cpu/kernels/kernels.h"

static Kernel *const KERNELS[OP_KIND_COUNT] = {
#define OP(kind, name) [kind] = SUFFIXED(kernel_##name),
#include "engine/graph/ops.def"
};

static int64_t scratch_bytes(const Op *op, int64_t rows) {
    static const OpKind WITH_SCRATCH[] = {
        OP_AUGMENT,         OP_AUGMENT_GRAD,    OP_CONVOLVE,      OP_CONVOLVE_TRANSPOSE, OP_CONVOLVE_KERNEL_GRAD,
        OP_MAX_POOL,        OP_MAX_POOL_GRAD,   OP_AVERAGE_POOL,  OP_AVERAGE_POOL_GRAD,  OP_BATCH_NORM,
        OP_BATCH_NORM_SUMS, OP_BATCH_NORM_GRAD, OP_NORMALIZE,     OP_RECURRENT,          OP_RECURRENT_GRAD,
        OP_COVARIANCE,      OP_COVARIANCE_GRAD, OP_MARGINALS,     OP_MARGINALS_GRAD,     OP_LOSS,
        OP_LOSS_CURVATURE,  OP_ATTENTION,       OP_ATTENTION_GRAD};
    Call sizing = {op, &(Chunk){.rows.count = rows}};
    for (size_t i = 0; i < COUNT_OF(WITH_SCRATCH); i++)
        if (op->kind == WITH_SCRATCH[i]) KERNELS[op->kind](&sizing);
    return sizing.scratch_used;
}

const KernelSet SUFFIXED(kernels) = {KERNELS,     scratch_bytes,    reduce_terms,
                                     gather_rows, settle_gradients, update_weights};
