/* An NVIDIA GPU as a device. The work is done by the CUDA module, traind-cuda.so, which brings in some hundred
 * megabytes of libraries and so is loaded only when it is needed. The server leaves that to its children. */
#pragma once

#include "engine/graph/device.h"

typedef struct Gpu Gpu;

/* What CUDA and its libraries take of the host's memory and of the GPU's, roughly, once in each process. */
#define GPU_HOST_BYTES (INT64_C(3) << 29)
#define GPU_PROCESS_BYTES (INT64_C(3) << 28)

extern const Speed GPU_SPEED;

/* How far a float32 model may be rounded, for the tensor cores. */
typedef struct {
    bool allows_tf32; /* the factors of products, to 10 bits */
    bool uses_bf16;   /* the activations and their gradients, to 7 */
} GpuPrecision;

/* It touches no GPU, and its device serves only for planning until gpu_start. Its executors and buffers must end before
 * the arena does. */
Gpu *gpu_create(GpuPrecision precision, Arena *arena);
/* For a distributed job, before it is planned. */
void gpu_expect_ranks(Gpu *gpu);
/* Another with the same settings, which has not started. Each has a stream of its own, for a thread of its own. */
Gpu *gpu_create_like(const Gpu *other, Arena *arena);
const Device *gpu_device(const Gpu *gpu);
/* Takes the first visible GPU, unless it has already, and fails if that has not so much memory free. */
bool gpu_start(Gpu *gpu, int64_t needed_bytes, Error *error);

/* Counts of what it has done since it started. */
typedef struct {
    int64_t launched, replayed; /* chunks whose kernels were launched one by one, and as a CUDA graph */
    int64_t refused;            /* of the first: because they could not be captured */
    int64_t streamed;           /* of all: with rows that had to be sent */
    int64_t refused_epilogues;  /* products launched without theirs, for want of an algorithm */
    int64_t downloads;          /* of a flat buffer to the host */
} GpuTally;

/* NULL stands for the one that this thread has started last. */
GpuTally gpu_tally(const Gpu *gpu);

/* See engine_list_gpus and engine_keep_to_gpu. */
json_t *gpu_survey(void);
void gpu_keep_to(int number);
