#include "engine/devices/cpu/kernels/kernels.h"

#define AS_KERNEL(kind, name) [kind] = VARIANT(kernel_##name),
#define AS_TRUE(kind, name) [kind] = true,
#define AS_NOTHING(kind, name)

const KernelSet VARIANT(kernels) = {
    .kernels = {EACH_KERNEL(AS_KERNEL, AS_KERNEL)},
    .takes_scratch = {EACH_KERNEL(AS_NOTHING, AS_TRUE)},
    .sum_terms = reduce_terms,
    .gather = gather_rows,
    .settle = settle_gradients,
    .update = update_weights,
};
