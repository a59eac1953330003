#include "engine/devices/cpu/kernels/kernels.h"

#define AS_ENTRY(kind, name) [kind] = VARIANT(kernel_##name),
#define AS_NOTHING(kind, name)

static void (*const KERNELS[OP_KIND_COUNT])(Call *) = {EACH_KERNEL(AS_ENTRY, AS_ENTRY)};
static void (*const SCRATCH_KERNELS[OP_KIND_COUNT])(Call *) = {EACH_KERNEL(AS_NOTHING, AS_ENTRY)};

static void run(Call *call) {
    KERNELS[call->op->kind](call);
}

static int64_t scratch_bytes(const Op *op, int64_t rows) {
    Call sizing = {.op = op, .slice = &(Slice){.rows.count = rows}};
    if (SCRATCH_KERNELS[op->kind]) SCRATCH_KERNELS[op->kind](&sizing);
    return sizing.scratch_used;
}

#define QUOTED(name) #name
#define NAME_OF(macro) QUOTED(macro)

const Backend VARIANT(backend) = {
    .device = "cpu",
    .kernels = NAME_OF(KERNEL_SET),
    .type = REAL_BITS == 32 ? ELEMENT_FLOAT32 : ELEMENT_FLOAT64,
    .allocate = memory_map,
    .release = memory_unmap,
    .scratch_bytes = scratch_bytes,
    .run = run,
    .gather = gather_rows,
    .reduce = sum_terms,
    .settle_gradient = settle_gradients,
    .update = update_weights,
};
