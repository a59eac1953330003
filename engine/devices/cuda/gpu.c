#include "engine/base/memory.h"
#include "engine/devices/cpu/cpu.h"
#include "engine/devices/cuda/internal.h"
#include "engine/devices/cuda/loader.h"

/* A chunk should fill the largest GPU, and fit the smallest: its size decides the bits, so it cannot follow the GPU. */
enum { MOST_CHUNK_ROWS = 1 << 16, MOST_CHUNK_BYTES = 1 << 30 };

const Speed GPU_SPEED = {.flops_per_second = 5e12, .seconds_per_op = 4e-6};

Gpu *gpu_create(ElementType type, bool allows_tf32) {
    Gpu *gpu = memory_alloc(1, sizeof *gpu);
    gpu->accelerator = (Accelerator){GPU_SPEED,   MOST_CHUNK_ROWS, MOST_CHUNK_BYTES, runner_create,
                                     runner_free, runner_keep,     runner_run,       runner_raised_jitter};
    gpu->backend = *cpu_backend(type);
    gpu->backend.device = gpu->backend.kernels = "cuda";
    gpu->backend.accelerator = &gpu->accelerator;
    gpu->allows_tf32 = allows_tf32;
    return gpu;
}

void gpu_free(Gpu *gpu) {
    if (gpu && gpu->context) {
        queue_free(gpu);
        gpu->module->close(gpu->context);
    }
    free(gpu);
}

const Backend *gpu_backend(const Gpu *gpu) {
    return &gpu->backend;
}

GpuTally gpu_tally(const Gpu *gpu) {
    return gpu->tally;
}

bool gpu_start(Gpu *gpu, int64_t needed_bytes, Error *error) {
    if (gpu->context) return true;
    if (!(gpu->module = gpu_module(error)) ||
        !(gpu->context = gpu->module->open(gpu->backend.type, gpu->allows_tf32, error)))
        return false;
    int64_t free_bytes = gpu->module->free_bytes(gpu->context);
    if (!gpu->module->wait(gpu->context, error)) return false;
    return needed_bytes <= free_bytes ||
           error_set(error, ERROR_TOO_LARGE, "gpu_out_of_memory",
                     "the job needs %.3g GB of the GPU's memory, and %.3g GB is free; use a smaller batch or model, or "
                     "end what else is using the GPU",
                     (double)needed_bytes / 1e9, (double)free_bytes / 1e9);
}
