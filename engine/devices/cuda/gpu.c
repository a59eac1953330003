#include "engine/devices/cuda/gpu.h"

#include "engine/base/module.h"
#include "engine/devices/cuda/module.h"
#include "engine/devices/cuda/rewrite/rewrite.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct Gpu {
    Device device;
    GpuPrecision precision;
    const CudaModule *module;
};

const Speed GPU_SPEED = {.flops_per_second = 5e12, .seconds_per_op = 4e-6, .seconds_per_watched_op = 3e-5};

static json_t *survey;
static _Thread_local const Gpu *last_started;

/* With no driver, there is no need to load the module and its large libraries. */
static const CudaModule *load_module(Error *error) {
    if (module_find("cuda", &(Path){0}) && !dlopen("libcuda.so.1", RTLD_LAZY)) {
        error_set(error, ERROR_INVALID, "no_gpu", "there is no NVIDIA driver (%s)", dlerror());
        return NULL;
    }
    const CudaModule *module = module_load("cuda", "traind_cuda_module", RTLD_NOW, error);
    if (!module || module->stamp == CUDA_MODULE_STAMP) return module;
    error_set(error, ERROR_INVALID, "module_failed", "traind-cuda.so is from another build of traind");
    return NULL;
}

static void release_gpu(void *resource) {
    Gpu *gpu = resource;
    if (gpu->device.context) gpu->module->close(&gpu->device);
}

/* A Gpu starts with its device. */
static const Graph *rewrite(const Plan *plan, const Graph *graph, int64_t rows, const Value **result) {
    return gpu_rewrite(((const Gpu *)plan->device)->precision, plan, graph, rows, result);
}

/* A chunk should fill the largest GPU, and fit the smallest: its size decides the bits, so it cannot follow the GPU. */
Gpu *gpu_create(GpuPrecision precision, Arena *arena) {
    Gpu *gpu = ARENA_NEW(arena, Gpu);
    arena_defer(arena, release_gpu, gpu);
    gpu->device = (Device){
        "cuda", "cuda", .speed = GPU_SPEED, .most_lanes = 1, .most_chunk_rows = 1 << 16, .most_chunk_bytes = 1 << 30};
    gpu->device.rewrite = rewrite;
    gpu->precision = precision;
    return gpu;
}

void gpu_expect_ranks(Gpu *gpu) {
    gpu->device.has_ranks = true;
}

Gpu *gpu_create_like(const Gpu *other, Arena *arena) {
    Gpu *gpu = gpu_create(other->precision, arena);
    gpu->device.has_ranks = other->device.has_ranks;
    return gpu;
}

bool gpu_start(Gpu *gpu, int64_t needed_bytes, Error *error) {
    last_started = gpu;
    if (gpu->device.context) return true;
    gpu->module = load_module(error);
    return gpu->module && gpu->module->open(&gpu->device, gpu->precision, needed_bytes, error);
}

const Device *gpu_device(const Gpu *gpu) {
    return &gpu->device;
}

GpuTally gpu_tally(const Gpu *gpu) {
    if (!gpu) gpu = last_started;
    return gpu->module->tally(&gpu->device);
}

/* Only once, since describing a GPU ends all work on it. */
static void survey_once(void) {
    Error error = {0};
    json_t *gpus = json_array();
    const CudaModule *module = load_module(&error);
    for (int number = 0, count = module ? module->count(&error) : 0; number < count; number++) {
        GpuFacts facts;
        if (!module->describe(number, &facts, &error)) continue;
        json_array_append_new(gpus, json_pack("{s:i, s:s, s:s, s:o, s:I, s:I, s:b}", "number", number, "uuid",
                                              facts.uuid, "model", facts.name, "compute_capability",
                                              json_sprintf("%d.%d", facts.major, facts.minor), "memory_bytes",
                                              (json_int_t)facts.memory_bytes, "free_bytes",
                                              (json_int_t)facts.free_bytes, "exclusive", facts.is_exclusive));
    }
    Error nccl = {0};
    if (json_array_size(gpus) > 1) module->load_nccl(&nccl);
    survey = json_pack("{s:o, s:s?, s:s*}", "gpus", gpus, "reason", json_array_size(gpus) ? NULL : error.detail,
                       "nccl_fault", error_is_set(&nccl) ? nccl.detail : NULL);
}

json_t *gpu_survey(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, survey_once);
    return json_deep_copy(survey);
}

/* An entry of the list may be an index, a UUID or a MIG instance, so it is passed on as it is. */
void gpu_keep_to(int number) {
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    char own[128];
    for (int i = 0; entry && i < number; i++)
        entry = strchr(entry, ',') ? strchr(entry, ',') + 1 : "";
    if (entry)
        snprintf(own, sizeof own, "%.*s", (int)strcspn(entry, ","), entry);
    else
        snprintf(own, sizeof own, "%d", number);
    setenv("CUDA_VISIBLE_DEVICES", own, true);
}
