/* A GPU as a back end. One thread uses it, and all that is made with it, at a time. */
#pragma once

#include "engine/graph/accelerator.h"

typedef struct Gpu Gpu;

/* What the ticket queue, the libraries and their workspaces may take, beyond any plan. */
#define GPU_RESERVE_BYTES (INT64_C(2) << 30)
/* What CUDA's libraries and the pinned queue take of the host's memory, roughly. */
#define GPU_HOST_BYTES (INT64_C(3) << 29)

extern const Speed GPU_SPEED;

/* It is enough for planning, and touches no GPU until gpu_start or its first executor. */
Gpu *gpu_create(ElementType type, bool allows_tf32);
/* After its executors. */
void gpu_free(Gpu *gpu);
const Backend *gpu_backend(const Gpu *gpu);
/* Takes the first visible GPU, unless it has already, and fails if that has not so much memory free. */
bool gpu_start(Gpu *gpu, int64_t needed_bytes, Error *error);

/* The slices so far, by how their kernels were launched. */
typedef struct {
    int64_t launched, replayed;
    int64_t refused;  /* of those launched one by one: because they could not be recorded */
    int64_t streamed; /* of all: with rows that had to be sent */
} GpuTally;

GpuTally gpu_tally(const Gpu *gpu);
