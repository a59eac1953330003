/* What the module exports: the survey of the GPUs, and the device table. */
#include "engine/devices/cuda/module/peers.h"

#include <cstdio>

enum { OLDEST_CAPABILITY = 75, OLDEST_MAJOR_WITH_BF16 = 8 };

static int count_gpus(Error *error) {
    int count = 0, driver = 0;
    cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaSuccess && count > 0) return count;
    if (status == cudaSuccess || status == cudaErrorNoDevice)
        report(error, ERROR_INVALID, "no_gpu", "the NVIDIA driver shows no GPU%s",
               getenv("CUDA_VISIBLE_DEVICES") ? " among those of CUDA_VISIBLE_DEVICES" : "");
    else if (status == cudaErrorInsufficientDriver && cudaDriverGetVersion(&driver) == cudaSuccess && driver > 0)
        report(error, ERROR_INVALID, "no_gpu",
               "the NVIDIA driver runs CUDA %d.%d at most, and traind was built with CUDA %d", driver / 1000,
               driver % 1000 / 10, CUDART_VERSION / 1000);
    else
        report(error, ERROR_INVALID, "no_gpu", "CUDA cannot start: %s", cudaGetErrorString(status));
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
    cudaError_t status = cudaGetDeviceProperties(&properties, number);
    if (status == cudaSuccess && 10 * properties.major + properties.minor < OLDEST_CAPABILITY)
        return report(error, ERROR_INVALID, "no_gpu", "%s has compute capability %d.%d, and the least is 7.5",
                      properties.name, properties.major, properties.minor);
    int mode = cudaComputeModeDefault;
    if (status == cudaSuccess) status = cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, number);
    if (status == cudaSuccess && (status = cudaSetDevice(number)) == cudaSuccess) {
        status = cudaMemGetInfo(&free_bytes, &bytes);
        cudaDeviceReset();
    }
    if (status != cudaSuccess)
        return report(error, ERROR_INVALID, "no_gpu", "GPU %d cannot be used: %s", number, cudaGetErrorString(status));
    *facts = {"",
              "",
              properties.major,
              properties.minor,
              (int64_t)bytes,
              (int64_t)free_bytes,
              mode != cudaComputeModeDefault};
    snprintf(facts->name, sizeof facts->name, "%s", properties.name);
    write_uuid(properties.uuid, facts->uuid);
    return true;
}

static GpuContext &context_of(const Device *device) {
    return *(GpuContext *)device->context;
}

static void *allocate_buffer(const Device *device, int64_t bytes, Error *error) {
    free_now();
    void *memory = allocate(context_of(device), bytes);
    if (!memory) synchronize(context_of(device), error);
    return memory;
}

static bool copy_buffer(const Device *device, void *to, const void *from, int64_t bytes, CopyKind kind, Error *error) {
    static const cudaMemcpyKind KINDS[] = {cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice};
    GpuContext &context = context_of(device);
    if (!program_synchronize(context, error)) return false;
    copy_async(context, to, from, bytes, KINDS[kind]);
    context.tally.downloads += kind == DEVICE_TO_HOST;
    return synchronize(context, error);
}

static bool measure_buffer(const Device *device, const VariableTable *table, const void *elements, const void *origin,
                           VariableSums *sums, Error *error) {
    GpuContext &context = context_of(device);
    if (!program_synchronize(context, error)) return false;
    int64_t bytes = table->count * (int64_t)sizeof *sums;
    scratch_reset(context);
    auto *results = (VariableSums *)scratch_take(context, bytes);
    if (results) kernels_for(table->type).measure(context, *table, elements, origin, results);
    if (synchronize(context, error)) copy_async(context, sums, results, bytes, cudaMemcpyDeviceToHost);
    return synchronize(context, error);
}

static bool check_precision(GpuPrecision precision, Error *error) {
    int major = OLDEST_MAJOR_WITH_BF16;
    if (precision.uses_bf16) cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0);
    return major >= OLDEST_MAJOR_WITH_BF16 ||
           report(error, ERROR_INVALID, "no_gpu", "bf16 needs a GPU of compute capability 8.0 or later; leave it out");
}

static bool open_device(Device *device, GpuPrecision precision, int64_t needed_bytes, Error *error) {
    GpuContext *context =
        count_gpus(error) > 0 && check_precision(precision, error) ? context_open(precision, error) : nullptr;
    if (!context) return false;
    device->context = context;
    device->allocate = allocate_buffer;
    device->release = [](void *memory, int64_t) { GpuMemory<void>{memory}.reset(); };
    device->copy = copy_buffer;
    device->measure = measure_buffer;
    program_fill_table(*device);
    int64_t unused = free_bytes(*context);
    if (!synchronize(*context, error)) return false;
    return needed_bytes <= unused || report(error, ERROR_TOO_LARGE, "gpu_out_of_memory",
                                            "the job needs %.3g GB of the GPU's memory, and %.3g GB is free; use a "
                                            "smaller batch or model, or end what else is using the GPU",
                                            (double)needed_bytes / 1e9, (double)unused / 1e9);
}

extern "C" __attribute__((visibility("default"))) const CudaModule traind_cuda_module = {
    .stamp = CUDA_MODULE_STAMP,
    .count = count_gpus,
    .describe = describe_gpu,
    .load_nccl = peers_load,
    .open = open_device,
    .close = [](Device *device) { context_close(&context_of(device)); },
    .tally = [](const Device *device) { return context_of(device).tally; },
};
