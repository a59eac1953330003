/* The CPU back end: one set of kernels for each kind of processor, picked at run time. */
#pragma once

#include "engine/graph/backend.h"

typedef enum { CPU_PORTABLE, CPU_AVX2, CPU_AVX512, CPU_KERNEL_SETS } CpuKernelSet;

/* Before any thread starts. */
void cpu_start(void);

/* Whether OP_CHOLESKY and the ops that work with triangles can run. It loads OpenBLAS. */
bool cpu_has_lapack(void);

/* The best that this processor runs, or a lesser one that the environment variable TRAIND_KERNELS names. */
const Backend *cpu_backend(ElementType type);
/* NULL if this processor cannot run that set. */
const Backend *cpu_backend_with(CpuKernelSet set, ElementType type);
