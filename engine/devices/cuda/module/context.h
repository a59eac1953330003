/* What the module's files share: a stream, the libraries' handles on it, scratch memory and the sticky fault. */
#pragma once

extern "C" {
#include "engine/base/memory.h"
#include "engine/devices/cuda/module.h"
}

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cusolverDn.h>

/* The most groups of blocks that add up their sums in one kernel; see kernels/sums.cuh. */
enum { MOST_MEETINGS = 1024 };

/* The kernels, for one floating type. */
struct Kernels {
    decltype(GpuModule::gather) gather;
    decltype(GpuModule::run) run;
    decltype(GpuModule::update) update;
    decltype(GpuModule::pass_on) pass_on;
    decltype(GpuModule::sum_magnitudes) sum_magnitudes;
};

const Kernels *kernels_32(), *kernels_64();

struct ScratchBlock {
    char *memory;
    int64_t bytes, used;
    ScratchBlock *next;
};

struct GpuContext {
    ElementType type;
    bool allows_tf32;
    const Kernels *kernels;
    Error fault;
    cudaStream_t stream;
    bool is_recording;
    GpuLedger *ledger;
    unsigned *arrivals; /* MOST_MEETINGS counts, all 0 between kernels */
    ScratchBlock *scratch;
    /* Each is made at its first use, since it loads much that many models never need. */
    cublasHandle_t blas;
    void *blas_workspace;
    cusolverDnHandle_t solver;
    struct Convolver *convolver;
};

inline bool has_failed(const GpuContext &context) {
    return context.fault.kind != ERROR_NONE;
}

/* Each returns false if there is a fault, now or from before. `doing` goes on from "while". */
bool fail(GpuContext &context, bool is_out_of_memory, const char *doing, const char *cause);
bool check(GpuContext &context, cudaError_t status, const char *doing);
bool check(GpuContext &context, cublasStatus_t status, const char *doing);
bool check(GpuContext &context, cusolverStatus_t status, const char *doing);
/* The libraries count in 32 bits. */
bool check_side(GpuContext &context, int64_t length);

/* Both are NULL after a fault. */
cublasHandle_t blas_of(GpuContext &context);
cusolverDnHandle_t solver_of(GpuContext &context);

/* Memory that lasts until the next scratch_reset. It grows but never moves, so that recordings stay valid, and the
 * same requests in the same order allocate nothing the second time. */
void *scratch_take(GpuContext &context, int64_t bytes);
void scratch_reset(GpuContext &context);
