/* A stand-in for CUDA and its libraries, on which the real kernels and the real host code run on the CPU. It is for
 * tests alone: it shows that the code keeps CUDA's rules and computes the right thing, and nothing about any GPU.
 *
 * It is as unhelpful as the rules allow, and ends the process when one is broken:
 * - Work is put off until the host waits for it, copies too.
 * - The GPU's memory starts as NaNs, and AddressSanitizer lets only that work touch it.
 * - A warp runs on until it must wait, and warps and blocks go forwards in one launch and backwards in the next.
 * - A stream runs only as far as another waits for it, but in a graph its work runs as early as it may.
 * - A thread that captures a graph may not allocate, wait or copy, and no thread may free meanwhile.
 * - cuDNN offers its algorithms that are not deterministic first, and rounds to TF32 unless it is told not to.
 * - cuBLASLt's ReLU hides a NaN, and writes its mask in an order of its own.
 *
 * The environment sets the scene:
 *   STANDIN_GPUS            how many there are, and then each job logs which it has; 1 by default
 *   STANDIN_MEMORY          the bytes of each; 16 GB by default
 *   STANDIN_FIRST_MEMORY    those of GPU 0, if it differs
 *   STANDIN_CAPABILITY      their major compute capability; 8 by default
 *   STANDIN_EXCLUSIVE       if set, each says that it admits one process
 *   STANDIN_GATE            a file: while it exists, a GPU that is asked for its properties does not answer
 *   STANDIN_LAST_ALLOCATION a job's allocations after so many fail
 *   STANDIN_LAST_LAUNCH     its kernel after so many faults
 *   STANDIN_REFUSES         "capture", which then breaks at a library call; "convolution", which cuDNN then offers but
 *                           does not run; "loading", for a cuDNN that lacks an engine; "graph", for one that lacks the
 *                           library of that name; "epilogues", or only "relu", for which cuBLASLt then has no
 *                           algorithm; or "nccl", which then does not start */
#pragma once

#include <cuda_runtime.h>
#include <functional>
#include <map>

namespace standin {

/* Ends the process unless the rule is kept. */
void require(bool is_kept, const char *rule);
/* They must all lie in one of the GPU's allocations. */
void require_device_bytes(const void *memory, size_t bytes);
bool refuses(const char *what);

/* For a library's call. False if the stream has failed. */
bool enqueue_call(cudaStream_t stream, std::function<void()> work);
/* For what a library must not do while its thread captures. */
void require_no_capture(const char *rule);

bool is_capturing(cudaStream_t stream);

void run_grid(dim3 grid, unsigned threads, void (*body)(const void *), const void *arguments);

/* Each runs the work, and counts it if a test has asked; see counts.h. */
void count_kernel(const std::map<const char *, size_t> &allocations, const std::function<void()> &kernel);
void count_call(const std::function<void()> &call);

bool has_bf16();

inline size_t type_bytes(cudaDataType_t type) {
    if (type == CUDA_R_16BF) return 2;
    return type == CUDA_R_32F ? 4 : 8;
}

inline double load(cudaDataType_t type, const void *elements, int64_t at) {
    if (type == CUDA_R_16BF) return __uint_as_float((uint32_t)((const uint16_t *)elements)[at] << 16);
    return type == CUDA_R_32F ? ((const float *)elements)[at] : ((const double *)elements)[at];
}

/* To the nearest number that has so many significant bits. */
inline double round_to_bits(double x, int bits) {
    int exponent;
    double mantissa = frexp(x, &exponent);
    return std::isfinite(x) ? ldexp(nearbyint(ldexp(mantissa, bits)), exponent - bits) : x;
}

inline void store(cudaDataType_t type, void *elements, int64_t at, double x) {
    if (type == CUDA_R_64F) ((double *)elements)[at] = x;
    if (type == CUDA_R_32F) ((float *)elements)[at] = (float)x;
    if (type == CUDA_R_16BF) ((uint16_t *)elements)[at] = (uint16_t)(__float_as_uint((float)round_to_bits(x, 8)) >> 16);
}

inline double operand(double x, bool rounds_to_tf32) {
    return rounds_to_tf32 ? round_to_bits(x, 11) : x;
}

} // namespace standin
