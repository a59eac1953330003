/* What the CUDA module exports: a way to list the GPUs, and a way to fill in a Device for the first of them. */
#pragma once

#include "engine/devices/cuda/gpu.h"
#include "engine/graph/binding.h"

typedef struct {
    char name[256];
    char uuid[48]; /* as CUDA_VISIBLE_DEVICES takes it */
    int major, minor;
    int64_t memory_bytes, free_bytes;
    bool is_exclusive; /* its compute mode admits one process */
} GpuFacts;

/* It changes with nearly any change to what the two sides share, so that a module of another build is refused. */
#define CUDA_MODULE_STAMP                                                                                              \
    (OP_KIND_COUNT + 3 * sizeof(Op) + 5 * sizeof(Value) + 7 * sizeof(Plan) + 11 * sizeof(Pass) + 13 * sizeof(Device) + \
     17 * sizeof(StepSettings) + 19 * sizeof(FlatBuffer) + 23 * offsetof(Executor, step_count))

typedef struct {
    size_t stamp;
    /* Without any GPU, or with a driver that will not do, the error says why. */
    int (*count)(Error *error);
    bool (*describe)(int number, GpuFacts *facts, Error *error);
    bool (*load_nccl)(Error *error);
    /* Sets the device's context and functions; see gpu_start. */
    bool (*open)(Device *device, GpuPrecision precision, int64_t needed_bytes, Error *error);
    void (*close)(Device *device);
    GpuTally (*tally)(const Device *device);
} CudaModule;
