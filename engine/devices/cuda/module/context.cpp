/* The module's table: devices, memory, copies and CUDA graphs. */
#include "engine/devices/cuda/module/context.h"

#include "engine/devices/cuda/module/convolver.h"

#include <cassert>
#include <climits>
#include <cstdio>

enum { OLDEST_CAPABILITY = 75, SCRATCH_ALIGNMENT = 256, LEAST_SCRATCH_BYTES = 1 << 20 };

static bool report(Error *error, ErrorKind kind, const char *code, const char *detail) {
    if (error->kind != ERROR_NONE) return false;
    error->kind = kind;
    snprintf(error->code, sizeof error->code, "%s", code);
    snprintf(error->detail, sizeof error->detail, "%s", detail);
    return false;
}

bool fail(GpuContext &context, bool is_out_of_memory, const char *doing, const char *cause) {
    char detail[sizeof context.fault.detail];
    if (!is_out_of_memory) {
        snprintf(detail, sizeof detail, "the GPU failed while %s: %s", doing, cause);
        return report(&context.fault, ERROR_INTERNAL, "gpu_fault", detail);
    }
    snprintf(detail, sizeof detail,
             "the GPU ran out of memory while %s; use a smaller batch or model, or end what else is using the GPU",
             doing);
    return report(&context.fault, ERROR_TOO_LARGE, "gpu_out_of_memory", detail);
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

static int count_gpus(Error *error) {
    int count = 0, driver = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess && count > 0) return count;
    char detail[200];
    if (status == cudaSuccess || status == cudaErrorNoDevice)
        snprintf(detail, sizeof detail, "the NVIDIA driver shows no GPU%s",
                 getenv("CUDA_VISIBLE_DEVICES") ? " among those of CUDA_VISIBLE_DEVICES" : "");
    else if (status == cudaErrorInsufficientDriver && cudaDriverGetVersion(&driver) == cudaSuccess && driver > 0)
        snprintf(detail, sizeof detail, "the NVIDIA driver runs CUDA %d.%d at most, and traind was built with CUDA %d",
                 driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    else
        snprintf(detail, sizeof detail, "CUDA cannot start: %s", cudaGetErrorString(status));
    report(error, ERROR_INVALID, "no_gpu", detail);
    return 0;
}

static void write_uuid(const cudaUUID_t &uuid, char *text) {
    text += sprintf(text, "GPU");
    for (int i = 0; i < 16; i++)
        text += sprintf(text, "%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                        (unsigned char)uuid.bytes[i]);
}

/* Asking for the free memory starts a context, which takes some itself, so that is ended again. */
static bool describe_gpu(int number, GpuFacts *facts, Error *error) {
    cudaDeviceProp properties;
    size_t free_bytes = 0, bytes = 0;
    char detail[400];
    cudaError_t status = cudaGetDeviceProperties(&properties, number);
    if (status == cudaSuccess && 10 * properties.major + properties.minor < OLDEST_CAPABILITY) {
        snprintf(detail, sizeof detail, "%s has compute capability %d.%d, and the least is 7.5", properties.name,
                 properties.major, properties.minor);
        return report(error, ERROR_INVALID, "no_gpu", detail);
    }
    if (status == cudaSuccess && (status = cudaSetDevice(number)) == cudaSuccess) {
        status = cudaMemGetInfo(&free_bytes, &bytes);
        cudaDeviceReset();
    }
    if (status != cudaSuccess) {
        snprintf(detail, sizeof detail, "GPU %d cannot be used: %s", number, cudaGetErrorString(status));
        return report(error, ERROR_INVALID, "no_gpu", detail);
    }
    *facts = {"", "", properties.major, properties.minor, (int64_t)bytes, (int64_t)free_bytes};
    snprintf(facts->name, sizeof facts->name, "%s", properties.name);
    write_uuid(properties.uuid, facts->uuid);
    return true;
}

static void *allocate_raw(GpuContext &context, int64_t bytes) {
    void *memory = nullptr;
    char doing[64];
    snprintf(doing, sizeof doing, "allocating %.3g GB", (double)bytes / 1e9);
    if (has_failed(context)) return nullptr;
    return check(context, cudaMalloc(&memory, (size_t)size_max(bytes, 1)), doing) ? memory : nullptr;
}

static void *allocate(GpuContext *context, int64_t bytes) {
    void *memory = allocate_raw(*context, bytes);
    if (memory && bytes > 0) check(*context, cudaMemsetAsync(memory, 0, (size_t)bytes, context->stream), "zeroing");
    return memory;
}

static void release(void *memory) {
    if (memory) cudaFree(memory);
}

static void *allocate_pinned(GpuContext *context, int64_t bytes) {
    void *memory = nullptr;
    if (has_failed(*context)) return nullptr;
    cudaError_t status = cudaMallocHost(&memory, (size_t)size_max(bytes, 1));
    if (status == cudaSuccess) return memory;
    fail(*context, false, "pinning the host's memory", cudaGetErrorString(status));
    return nullptr;
}

static void release_pinned(void *memory) {
    if (memory) cudaFreeHost(memory);
}

static int64_t free_bytes(GpuContext *context) {
    size_t unused = 0, bytes = 0;
    return check(*context, cudaMemGetInfo(&unused, &bytes), "measuring its memory") ? (int64_t)unused : 0;
}

static void copy(GpuContext &context, void *to, const void *from, int64_t bytes, cudaMemcpyKind way) {
    if (bytes > 0 && !has_failed(context))
        check(context, cudaMemcpyAsync(to, from, (size_t)bytes, way, context.stream), "copying");
}

static void upload(GpuContext *context, void *to, const void *from, int64_t bytes) {
    copy(*context, to, from, bytes, cudaMemcpyHostToDevice);
}

static void download(GpuContext *context, void *to, const void *from, int64_t bytes) {
    copy(*context, to, from, bytes, cudaMemcpyDeviceToHost);
}

/* After a fault too, since copies that were queued before it may still touch the host's memory. */
static bool wait(GpuContext *context, Error *error) {
    if (context->stream) check(*context, cudaStreamSynchronize(context->stream), "running its kernels");
    return !has_failed(*context) || report(error, context->fault.kind, context->fault.code, context->fault.detail);
}

void *scratch_take(GpuContext &context, int64_t bytes) {
    bytes = size_round_up(size_max(bytes, 1), SCRATCH_ALIGNMENT);
    ScratchBlock **block = &context.scratch;
    while (*block && (*block)->bytes - (*block)->used < bytes)
        block = &(*block)->next;
    if (!*block) {
        int64_t block_bytes = size_max(bytes, LEAST_SCRATCH_BYTES);
        char *memory = (char *)allocate_raw(context, block_bytes);
        if (!memory) return nullptr;
        *block = new ScratchBlock{memory, block_bytes, 0, nullptr};
    }
    (*block)->used += bytes;
    return (*block)->memory + (*block)->used - bytes;
}

void scratch_reset(GpuContext &context) {
    for (ScratchBlock *block = context.scratch; block; block = block->next)
        block->used = 0;
}

/* With a workspace of ours, cuBLAS allocates nothing while it is recorded, and picks the same kernels every time.
 * Setting the stream forgets the workspace, so that comes second. The sizes are those that its manual advises. */
cublasHandle_t blas_of(GpuContext &context) {
    static const char DOING[] = "starting cuBLAS";
    if (has_failed(context)) return nullptr;
    if (context.blas) return context.blas;
    int major = 0;
    check(context, cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0), DOING);
    int64_t bytes = (major >= 9 ? 32 : 4) << 20;
    context.blas_workspace = allocate_raw(context, bytes);
    cublasMath_t math = context.allows_tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH;
    bool is_ready = !has_failed(context) && check(context, cublasCreate(&context.blas), DOING) &&
                    check(context, cublasSetStream(context.blas, context.stream), DOING) &&
                    check(context, cublasSetWorkspace(context.blas, context.blas_workspace, (size_t)bytes), DOING) &&
                    check(context, cublasSetMathMode(context.blas, math), DOING);
    return is_ready ? context.blas : nullptr;
}

cusolverDnHandle_t solver_of(GpuContext &context) {
    static const char DOING[] = "starting cuSOLVER";
    if (!context.solver && !has_failed(context) && check(context, cusolverDnCreate(&context.solver), DOING))
        check(context, cusolverDnSetStream(context.solver, context.stream), DOING);
    return has_failed(context) ? nullptr : context.solver;
}

static void close_context(GpuContext *context) {
    if (context->stream) cudaStreamSynchronize(context->stream);
    convolver_free(context->convolver);
    if (context->solver) cusolverDnDestroy(context->solver);
    if (context->blas) cublasDestroy(context->blas);
    while (ScratchBlock *block = context->scratch) {
        context->scratch = block->next;
        release(block->memory);
        delete block;
    }
    release(context->blas_workspace);
    release(context->arrivals);
    release(context->ledger);
    if (context->stream) cudaStreamDestroy(context->stream);
    delete context;
}

static GpuContext *open_context(ElementType type, bool allows_tf32, Error *error) {
    if (count_gpus(error) == 0) return nullptr;
    bool is_float = type == ELEMENT_FLOAT32;
    GpuContext *context = new GpuContext{type, allows_tf32 && is_float, is_float ? kernels_32() : kernels_64()};
    if (check(*context, cudaSetDevice(0), "starting"))
        check(*context, cudaStreamCreateWithFlags(&context->stream, cudaStreamNonBlocking), "starting");
    context->ledger = (GpuLedger *)allocate(context, sizeof(GpuLedger));
    context->arrivals = (unsigned *)allocate(context, MOST_MEETINGS * sizeof(unsigned));
    if (wait(context, error)) return context;
    close_context(context);
    return nullptr;
}

static void begin_recording(GpuContext *context) {
    assert(!context->is_recording);
    context->is_recording =
        !has_failed(*context) &&
        check(*context, cudaStreamBeginCapture(context->stream, cudaStreamCaptureModeThreadLocal), "recording");
}

/* Nothing has run since the recording began, so what failed in it has done no harm. */
static GpuRecording *end_recording(GpuContext *context) {
    if (!context->is_recording) return nullptr;
    context->is_recording = false;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    bool is_recorded = cudaStreamEndCapture(context->stream, &graph) == cudaSuccess && !has_failed(*context) &&
                       cudaGraphInstantiate(&executable, graph, 0) == cudaSuccess;
    if (graph) cudaGraphDestroy(graph);
    if (is_recorded) return (GpuRecording *)executable;
    cudaGetLastError();
    context->fault = {};
    return nullptr;
}

static void replay(GpuContext *context, GpuRecording *recording) {
    if (!has_failed(*context))
        check(*context, cudaGraphLaunch((cudaGraphExec_t)recording, context->stream), "running its kernels");
}

extern "C" __attribute__((visibility("default"))) const GpuModule traind_gpu_module = {
    .stamp = GPU_MODULE_STAMP,
    .count = count_gpus,
    .describe = describe_gpu,
    .open = open_context,
    .close = close_context,
    .wait = wait,
    .ledger = [](GpuContext *context) { return context->ledger; },
    .free_bytes = free_bytes,
    .allocate = allocate,
    .release = release,
    .allocate_pinned = allocate_pinned,
    .release_pinned = release_pinned,
    .upload = upload,
    .download = download,
    .gather = [](GpuContext *context, int count, int64_t most) { context->kernels->gather(context, count, most); },
    .run = [](GpuContext *context, const Call *call) { context->kernels->run(context, call); },
    .update = [](GpuContext *context, const GpuUpdate *update) { context->kernels->update(context, update); },
    .pass_on = [](GpuContext *context) { context->kernels->pass_on(context); },
    .sum_magnitudes = [](GpuContext *context, const Call *call,
                         double *sums) { context->kernels->sum_magnitudes(context, call, sums); },
    .begin_recording = begin_recording,
    .end_recording = end_recording,
    .replay = replay,
    .free_recording = [](GpuRecording *recording) { cudaGraphExecDestroy((cudaGraphExec_t)recording); },
};
