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
 *
 * The environment sets the scene:
 *   STANDIN_GPUS            how many there are, and then each job logs which it has; 1 by default
 *   STANDIN_MEMORY          the bytes of each; 16 GB by default
 *   STANDIN_FIRST_MEMORY    those of GPU 0, if it differs
 *   STANDIN_EXCLUSIVE       if set, each says that it admits one process
 *   STANDIN_GATE            a file: while it exists, a GPU that is asked for its properties does not answer
 *   STANDIN_LAST_ALLOCATION a job's allocations after so many fail
 *   STANDIN_LAST_LAUNCH     its kernel after so many faults
 *   STANDIN_REFUSES         "capture", which then breaks at a library call; "convolution", which cuDNN then offers but
 *                           does not run; "loading", for a cuDNN that lacks a part; or "nccl", which then does not
 * start */
#pragma once

#include <cuda_runtime.h>
#include <functional>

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

/* To 10 bits of mantissa, if it is allowed. */
inline double operand(float x, bool allows_tf32) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    if (allows_tf32 && std::isfinite(x)) bits = (bits + 0x1000) & ~0x1FFFu;
    memcpy(&x, &bits, sizeof x);
    return x;
}

inline double operand(double x, bool) {
    return x;
}

} // namespace standin
