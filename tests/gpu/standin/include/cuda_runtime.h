/* The stand-in's part of the CUDA runtime and of the kernel language; see standin.h. */
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#define CUDART_VERSION 13000

enum cudaError_t {
    cudaSuccess,
    cudaErrorMemoryAllocation,
    cudaErrorInsufficientDriver,
    cudaErrorNoDevice,
    cudaErrorIllegalAddress,
    cudaErrorStreamCaptureInvalidated,
};
enum cudaDataType_t { CUDA_R_32F, CUDA_R_64F, CUDA_R_16BF };
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice };
enum cudaDeviceAttr { cudaDevAttrComputeCapabilityMajor, cudaDevAttrComputeMode };
enum { cudaComputeModeDefault = 0, cudaComputeModeExclusiveProcess = 3 };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal };
enum { cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2, cudaGraphInstantiateFlagUseNodePriority = 8 };

using cudaStream_t = struct Stream *;
using cudaEvent_t = struct Event *;
using cudaGraph_t = struct CapturedGraph *;
using cudaGraphExec_t = struct ExecutableGraph *;

struct cudaUUID_t {
    char bytes[16];
};

struct cudaDeviceProp {
    char name[256];
    cudaUUID_t uuid;
    int major, minor;
};

struct dim3 {
    unsigned x, y;
    dim3(unsigned across = 1, unsigned down = 1) : x(across), y(down) {
    }
};

struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    cudaStream_t stream;
};

const char *cudaGetErrorString(cudaError_t error);
cudaError_t cudaGetLastError();
cudaError_t cudaDriverGetVersion(int *version);
cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device);
cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaDeviceReset();
cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes);
cudaError_t cudaMalloc(void **memory, size_t bytes);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMallocHost(void **memory, size_t bytes);
cudaError_t cudaFreeHost(void *memory);
cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest);
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int priority);
cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long flags);
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable);

namespace standin {

/* It takes a copy of the arguments, and each thread is body(that copy). */
cudaError_t launch(const cudaLaunchConfig_t &configuration, void (*body)(const void *), const void *arguments,
                   size_t bytes);
/* Waits for the block's threads, and returns whether any has voted. */
bool meet_block(bool vote);
/* Waits for the warp's lanes, and returns what each has brought. */
const uint64_t *meet_warp(unsigned mask, uint64_t brought);

} // namespace standin

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t *configuration, void (*kernel)(Parameters...),
                               Arguments... arguments) {
    auto call = [=] { kernel(arguments...); };
    static_assert(__is_trivially_copyable(decltype(call)) && sizeof call <= 4096, "a GPU gets a few plain bytes");
    auto body = [](const void *copy) { (*(const decltype(call) *)copy)(); };
    return standin::launch(*configuration, body, &call, sizeof call);
}

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __noinline__
#define __launch_bounds__(threads)
/* Blocks run one at a time. */
#define __shared__ static

extern dim3 threadIdx, blockIdx, gridDim;

inline void __syncthreads() {
    standin::meet_block(false);
}

inline int __syncthreads_or(int vote) {
    return standin::meet_block(vote);
}

inline void __syncwarp() {
    standin::meet_warp(0xFFFFFFFF, 0);
}

inline void __threadfence() {
}

void __threadfence_block();
void __nanosleep(unsigned nanoseconds);

template <class Value> Value __shfl_sync(unsigned mask, Value value, int lane) {
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof value);
    memcpy(&value, &standin::meet_warp(mask, bits)[lane % 32], sizeof value);
    return value;
}

template <class Value> Value __shfl_xor_sync(unsigned mask, Value value, int distance) {
    return __shfl_sync(mask, value, (int)(threadIdx.x % 32) ^ distance);
}

inline unsigned __ballot_sync(unsigned mask, bool vote) {
    const uint64_t *votes = standin::meet_warp(mask, vote);
    unsigned ballot = 0;
    for (int lane = 0; lane < 32; lane++)
        ballot |= (unsigned)votes[lane] << lane;
    return ballot;
}

inline unsigned atomicInc(unsigned *count, unsigned most) {
    unsigned before = *count;
    *count = before >= most ? 0 : before + 1;
    return before;
}

inline unsigned atomicExch(unsigned *count, unsigned value) {
    return std::exchange(*count, value);
}

inline unsigned atomicSub(unsigned *count, unsigned amount) {
    return std::exchange(*count, *count - amount);
}

inline float __uint_as_float(uint32_t bits) {
    return __builtin_bit_cast(float, bits);
}

inline uint32_t __float_as_uint(float x) {
    return __builtin_bit_cast(uint32_t, x);
}

inline int __ffs(int bits) {
    return __builtin_ffs(bits);
}

inline uint64_t __umul64hi(uint64_t a, uint64_t b) {
    return (uint64_t)((unsigned __int128)a * b >> 64);
}
