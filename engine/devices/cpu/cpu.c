#include "engine/devices/cpu/cpu.h"

#include "engine/base/text.h"
#include "engine/devices/cpu/blas.h"

#include <stdlib.h>

extern const Backend backend_portable_32, backend_portable_64;
extern const Backend backend_avx2_32, backend_avx2_64;
extern const Backend backend_avx512_32, backend_avx512_64;

const Backend *cpu_backend_with(CpuKernelSet set, ElementType type) {
    bool is_float = type == ELEMENT_FLOAT32;
#if defined(__x86_64__)
    bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (set == CPU_AVX512 && has_avx512) return is_float ? &backend_avx512_32 : &backend_avx512_64;
    if (set == CPU_AVX2 && has_avx2) return is_float ? &backend_avx2_32 : &backend_avx2_64;
#endif
    if (set == CPU_PORTABLE) return is_float ? &backend_portable_32 : &backend_portable_64;
    return NULL;
}

const Backend *cpu_backend(ElementType type) {
    const char *wanted = getenv("TRAIND_KERNELS");
    const Backend *best = NULL;
    for (CpuKernelSet set = CPU_PORTABLE; set < CPU_KERNEL_SETS; set++) {
        const Backend *backend = cpu_backend_with(set, type);
        if (backend && text_equals(wanted, backend->kernels)) return backend;
        if (backend) best = backend;
    }
    return best;
}

bool cpu_has_lapack(void) {
    const Blas *blas = blas_get();
    return blas && blas->spotrf && blas->dpotrf;
}

void cpu_start(void) {
    /* Each lane calls OpenBLAS for itself, so it must start no threads of its own. */
    setenv("OPENBLAS_NUM_THREADS", "1", true);
    /* It takes processors newer than itself for very old ones, unless it is told. */
    if (cpu_backend_with(CPU_AVX512, ELEMENT_FLOAT32))
        setenv("OPENBLAS_CORETYPE", "SkylakeX", false);
    else if (cpu_backend_with(CPU_AVX2, ELEMENT_FLOAT32))
        setenv("OPENBLAS_CORETYPE", "Haswell", false);
}
