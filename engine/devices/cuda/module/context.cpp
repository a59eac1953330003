#include "engine/devices/cuda/module/context.h"

#include "engine/devices/cuda/module/convolver.h"
#include "engine/devices/cuda/module/peers.h"

#include <algorithm>
#include <cassert>
#include <climits>
#include <cstdarg>
#include <cstdio>
#include <unistd.h>
#include <utility>

enum { SCRATCH_ALIGNMENT = 256, LEAST_SCRATCH_BYTES = 1 << 20 };

bool report(Error *error, ErrorKind kind, const char *code, const char *format, ...) {
    if (error->kind != ERROR_NONE) return false;
    error->kind = kind;
    snprintf(error->code, sizeof error->code, "%s", code);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->detail, sizeof error->detail, format, arguments);
    va_end(arguments);
    return false;
}

bool fail(GpuContext &context, bool is_out_of_memory, const char *doing, const char *cause) {
    if (!is_out_of_memory)
        return report(&context.fault, ERROR_INTERNAL, "gpu_fault", "the GPU failed while %s: %s", doing, cause);
    return report(&context.fault, ERROR_TOO_LARGE, "gpu_out_of_memory",
                  "the GPU ran out of memory while %s; use a smaller batch or model, or end what else is using the GPU",
                  doing);
}

bool check(GpuContext &context, cudaError_t status, const char *doing) {
    if (status == cudaSuccess) return !has_failed(context);
    return fail(context, status == cudaErrorMemoryAllocation, doing, cudaGetErrorString(status));
}

bool check(GpuContext &context, cublasStatus_t status, const char *doing) {
    if (status == CUBLAS_STATUS_SUCCESS) return !has_failed(context);
    return fail(context, status == CUBLAS_STATUS_ALLOC_FAILED, doing, cublasGetStatusName(status));
}

bool check(GpuContext &context, cusolverStatus_t status, const char *doing) {
    if (status == CUSOLVER_STATUS_SUCCESS) return !has_failed(context);
    char cause[32];
    snprintf(cause, sizeof cause, "cuSOLVER's status %d", (int)status);
    return fail(context, status == CUSOLVER_STATUS_ALLOC_FAILED, doing, cause);
}

bool check_side(GpuContext &context, int64_t length) {
    if (length <= INT_MAX) return !has_failed(context);
    return report(&context.fault, ERROR_TOO_LARGE, "too_large",
                  "a matrix on the GPU would have over 2,147,483,647 rows or columns; use a smaller batch");
}

static void *allocate_raw(GpuContext &context, int64_t bytes) {
    void *memory = nullptr;
    char doing[64];
    snprintf(doing, sizeof doing, "allocating %.3g GB", (double)bytes / 1e9);
    if (has_failed(context)) return nullptr;
    return check(context, cudaMalloc(&memory, (size_t)size_max(bytes, 1)), doing) ? memory : nullptr;
}

void *allocate(GpuContext &context, int64_t bytes) {
    void *memory = allocate_raw(context, bytes);
    if (memory && bytes > 0) check(context, cudaMemsetAsync(memory, 0, (size_t)bytes, context.stream), "zeroing");
    return memory;
}

PinnedMemory allocate_pinned(GpuContext &context, int64_t bytes) {
    void *memory = nullptr;
    cudaError_t status = has_failed(context) ? cudaSuccess : cudaMallocHost(&memory, (size_t)size_max(bytes, 1));
    if (status != cudaSuccess) fail(context, false, "pinning the host's memory", cudaGetErrorString(status));
    return PinnedMemory(has_failed(context) ? nullptr : (char *)memory);
}

int64_t free_bytes(GpuContext &context) {
    size_t unused = 0, bytes = 0;
    return check(context, cudaMemGetInfo(&unused, &bytes), "measuring its memory") ? (int64_t)unused : 0;
}

void copy_async(GpuContext &context, void *to, const void *from, int64_t bytes, cudaMemcpyKind kind) {
    if (bytes > 0 && !has_failed(context))
        check(context, cudaMemcpyAsync(to, from, (size_t)bytes, kind, context.stream), "copying");
}

static void abandon_peers_after_fault(const GpuContext &context) {
    if (!context.keeps_step_with_peers || !has_failed(context)) return;
    fprintf(stderr, "%s\n", context.fault.detail);
    _exit(EXIT_FAILURE);
}

/* After a fault too, since copies that were queued before it may still touch the host's memory. */
bool synchronize(GpuContext &context, Error *error) {
    abandon_peers_after_fault(context);
    if (context.stream) check(context, cudaStreamSynchronize(context.stream), "running its kernels");
    abandon_peers_after_fault(context);
    return !has_failed(context) || report(error, context.fault.kind, context.fault.code, "%s", context.fault.detail);
}

void *scratch_take(GpuContext &context, int64_t bytes) {
    bytes = size_round_up(size_max(bytes, 1), SCRATCH_ALIGNMENT);
    auto has_room = [=](const ScratchBlock &block) { return block.bytes - block.used >= bytes; };
    auto block = std::find_if(context.scratch.begin(), context.scratch.end(), has_room);
    if (block == context.scratch.end()) {
        int64_t block_bytes = size_max(bytes, LEAST_SCRATCH_BYTES);
        GpuMemory<char> memory((char *)allocate_raw(context, block_bytes));
        if (!memory) return nullptr;
        block = context.scratch.insert(block, {std::move(memory), block_bytes});
    }
    return block->memory.get() + std::exchange(block->used, block->used + bytes);
}

void scratch_reset(GpuContext &context) {
    for (ScratchBlock &block : context.scratch)
        block.used = 0;
}

/* With a workspace of ours, cuBLAS allocates nothing while it is captured, and picks the same kernels every time.
 * Setting the stream forgets the workspace, so that comes second. The sizes are those that its manual advises. */
cublasHandle_t blas_of(GpuContext &context) {
    static const char DOING[] = "starting cuBLAS";
    if (has_failed(context)) return nullptr;
    if (context.blas) return context.blas;
    int major = 0;
    check(context, cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0), DOING);
    int64_t bytes = (major >= 9 ? 32 : 4) << 20;
    void *workspace = context.owned.emplace_back(allocate_raw(context, bytes)).get();
    /* Each product says for itself whether it may use TF32. */
    cublasMath_t math = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    bool is_ready = !has_failed(context) && check(context, cublasCreate(&context.blas), DOING) &&
                    check(context, cublasSetStream(context.blas, context.stream), DOING) &&
                    check(context, cublasSetWorkspace(context.blas, workspace, (size_t)bytes), DOING) &&
                    check(context, cublasSetMathMode(context.blas, math), DOING);
    return is_ready ? context.blas : nullptr;
}

cusolverDnHandle_t solver_of(GpuContext &context) {
    static const char DOING[] = "starting cuSOLVER";
    if (!context.solver && !has_failed(context) && check(context, cusolverDnCreate(&context.solver), DOING))
        check(context, cusolverDnSetStream(context.solver, context.stream), DOING);
    return has_failed(context) ? nullptr : context.solver;
}

void context_close(GpuContext *context) {
    if (context->stream) cudaStreamSynchronize(context->stream);
    ExclusiveLock lock;
    peers_free(context->peers);
    convolver_free(context->convolver);
    if (context->solver) cusolverDnDestroy(context->solver);
    if (context->blas) cublasDestroy(context->blas);
    cudaStream_t stream = context->stream;
    delete context;
    free_now(lock);
    if (stream) cudaStreamDestroy(stream);
}

GpuContext *context_open(GpuPrecision precision, Error *error) {
    GpuContext *context = new GpuContext{precision};
    if (check(*context, cudaSetDevice(0), "starting"))
        check(*context, cudaStreamCreateWithFlags(&context->stream, cudaStreamNonBlocking), "starting");
    context->state = (StreamState *)context->owned.emplace_back(allocate(*context, sizeof(StreamState))).get();
    context->arrivals =
        (unsigned *)context->owned.emplace_back(allocate(*context, COUNTS_PER_TILE * MOST_SUM_TILES * sizeof(unsigned)))
            .get();
    if (synchronize(*context, error)) return context;
    context_close(context);
    return nullptr;
}

void begin_capture(GpuContext &context) {
    assert(!context.is_capturing);
    context.is_capturing =
        !has_failed(context) && check(context, cudaStreamBeginCapture(context.stream, cudaStreamCaptureModeThreadLocal),
                                      "capturing a CUDA graph");
}

/* Nothing has run since the capture began, so what failed in it has done no harm. Without its flag, a graph would run
 * the sums over the ranks at the priority of the stream that it is launched into. */
cudaGraphExec_t end_capture(GpuContext &context) {
    if (!context.is_capturing) return nullptr;
    context.is_capturing = false;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    bool is_captured = cudaStreamEndCapture(context.stream, &graph) == cudaSuccess && !has_failed(context) &&
                       cudaGraphInstantiate(&executable, graph, cudaGraphInstantiateFlagUseNodePriority) == cudaSuccess;
    if (graph) cudaGraphDestroy(graph);
    if (is_captured) return executable;
    cudaGetLastError();
    context.fault = {};
    return nullptr;
}
