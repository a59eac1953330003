#include "engine/devices/cpu/cpu.h"

#include "engine/base/text.h"
#include "engine/devices/cpu/blas.h"
#include "engine/devices/cpu/program.h"

#include <limits.h>
#include <string.h>

static int64_t scratch_bytes(const Device *device, const Op *op, int64_t rows) {
    return kernels_for(device, op_float_type(op))->scratch_bytes(op, rows);
}

static void *allocate(const Device *device, int64_t bytes, Error *error) {
    (void)device;
    return memory_map(bytes, error);
}

static bool copy(const Device *device, void *to, const void *from, int64_t bytes, CopyKind kind, Error *error) {
    (void)device, (void)kind, (void)error;
    memcpy(to, from, (size_t)bytes);
    return true;
}

/* A chunk should stay in a core's own cache. The context is the kernels, by floating type. */
/* clang-format off */
#define DEFINE_DEVICE(set) \
    extern const KernelSet kernels_##set##_32, kernels_##set##_64; \
    static const KernelSet *set##_by_type[] = {&kernels_##set##_32, &kernels_##set##_64}; \
    static const Device set##_device = { \
        .name = "cpu", .kernels = #set, .context = set##_by_type, \
        .speed = {.flops_per_second = 1e11, .seconds_per_pass = 1e-6, .seconds_per_watched_op = 1e-7}, \
        .most_lanes = INT_MAX, .most_chunk_rows = 256, .most_chunk_bytes = 1 << 20, .scratch_bytes = scratch_bytes, \
        .has_epilogues = true, .has_host_memory = true, .allocate = allocate, .release = memory_unmap, .copy = copy, \
        .compile = pass_compile, .compile_update = updater_compile, \
        .queue = pass_run, .settle = updater_settle, .update = updater_update}
/* clang-format on */

DEFINE_DEVICE(portable);
#if defined(__x86_64__)
DEFINE_DEVICE(avx2);
DEFINE_DEVICE(avx512);
#endif

const Device *cpu_device_with(InstructionSet set) {
#if defined(__x86_64__)
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (set == CPU_AVX512 && has_avx512) return &avx512_device;
    if (set == CPU_AVX2 && has_avx2) return &avx2_device;
#endif
    return set == CPU_PORTABLE ? &portable_device : NULL;
}

static InstructionSet chosen_set(void) {
    const char *wanted = getenv("TRAIND_KERNELS");
    InstructionSet best = CPU_PORTABLE;
    for (InstructionSet set = CPU_PORTABLE; set < CPU_INSTRUCTION_SETS; set++) {
        const Device *device = cpu_device_with(set);
        if (device && text_equals(wanted, device->kernels)) return set;
        if (device) best = set;
    }
    return best;
}

const Device *cpu_device(void) {
    return cpu_device_with(chosen_set());
}

void cpu_gather(const Source *source, int64_t width, RowSet rows, ElementType type, void *batch) {
    pass_gather(cpu_device(), source, width, rows, type, batch);
}

bool cpu_has_bfloat16(void) {
#if defined(__x86_64__)
    return chosen_set() == CPU_AVX512 && __builtin_cpu_supports("avx512bf16");
#else
    return false;
#endif
}

bool cpu_has_lapack(void) {
    const Blas *blas = blas_get();
    return blas && blas->spotrf && blas->dpotrf;
}

void cpu_start(void) {
    /* Each lane calls OpenBLAS for itself, so it must start no threads of its own. */
    setenv("OPENBLAS_NUM_THREADS", "1", true);
#if defined(__x86_64__)
    /* OpenBLAS's kernels follow ours, whatever the environment says. Ranks on several machines must round alike, a
     * variable inherited from another machine may name instructions that this one lacks, and left to itself OpenBLAS
     * takes processors newer than itself for very old ones. */
    static const char *const CORES[] = {[CPU_PORTABLE] = "Prescott", [CPU_AVX2] = "Haswell", [CPU_AVX512] = "SkylakeX"};
    setenv("OPENBLAS_CORETYPE", CORES[chosen_set()], true);
#endif
}
