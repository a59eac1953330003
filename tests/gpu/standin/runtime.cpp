/* Devices, memory, streams and graphs. */
#include "tests/gpu/standin/standin.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>
#include <sstream>
#include <unistd.h>
#include <vector>

extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void *, size_t);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void *, size_t);

using Works = std::vector<std::function<void()>>;

struct CapturedGraph {
    Works works;
    bool is_broken;
};

struct ExecutableGraph {
    std::shared_ptr<Works> works;
};

struct Stream {
    Works works;
    CapturedGraph *capture;
    double launches;
    cudaError_t fault;
};

using namespace standin;

static std::map<const char *, size_t> allocations;
static std::set<Stream *> streams;
static Stream *running;
static int chosen_device;
static double allocation_count; /* since there was no stream */

static double setting(const char *name, double fallback) {
    return getenv(name) ? atof(getenv(name)) : fallback;
}

bool standin::refuses(const char *what) {
    return getenv("STANDIN_REFUSES") && strcmp(getenv("STANDIN_REFUSES"), what) == 0;
}

void standin::require(bool is_kept, const char *rule) {
    if (is_kept) return;
    fprintf(stderr, "CUDA's stand-in: %s\n", rule);
    abort();
}

static bool is_on_device(const void *memory, size_t bytes) {
    auto after = allocations.upper_bound((const char *)memory);
    return after != allocations.begin() &&
           (const char *)memory + bytes <= std::prev(after)->first + std::prev(after)->second;
}

void standin::require_device_bytes(const void *memory, size_t bytes) {
    require(is_on_device(memory, bytes), "an operand must lie in one allocation of the GPU's");
}

void standin::require_no_capture(const char *rule) {
    for (const Stream *stream : streams)
        require(!stream->capture, rule);
}

static void hide(const void *memory, size_t bytes, bool is_hidden) {
    if (__asan_poison_memory_region)
        (is_hidden ? __asan_poison_memory_region : __asan_unpoison_memory_region)(memory, bytes);
}

static void run_all(const Works &works) {
    for (const auto &work : works)
        if (!running->fault) work();
}

static void drain(Stream *stream) {
    require_no_capture("nothing may wait for the GPU while a graph is captured");
    if (stream->works.empty()) return;
    for (auto [memory, bytes] : allocations)
        hide(memory, bytes, false);
    running = stream;
    run_all(stream->works);
    stream->works.clear();
    for (auto [memory, bytes] : allocations)
        hide(memory, bytes, true);
}

static void drain_all() {
    for (Stream *stream : streams)
        drain(stream);
}

static cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
    require(streams.count(stream), "work must go to the job's own stream");
    if (stream->capture && stream->capture->is_broken) return cudaErrorStreamCaptureInvalidated;
    (stream->capture ? stream->capture->works : stream->works).push_back(std::move(work));
    return stream->fault;
}

bool standin::enqueue_call(cudaStream_t stream, std::function<void()> work) {
    if (stream && stream->capture && refuses("capture")) stream->capture->is_broken = true;
    return enqueue(stream, std::move(work)) == cudaSuccess;
}

cudaError_t standin::launch(const cudaLaunchConfig_t &configuration, void (*body)(const void *), const void *arguments,
                            size_t bytes) {
    dim3 grid = configuration.gridDim, block = configuration.blockDim;
    require(grid.x > 0 && grid.x <= INT32_MAX && grid.y > 0 && grid.y <= 65535 && block.y == 1,
            "a grid must keep to CUDA's limits");
    std::vector<char> copy((const char *)arguments, (const char *)arguments + bytes);
    return enqueue(configuration.stream, [=] {
        if (++running->launches > setting("STANDIN_LAST_LAUNCH", INFINITY))
            running->fault = cudaErrorIllegalAddress;
        else
            run_grid(grid, block.x, body, copy.data());
    });
}

const char *cudaGetErrorString(cudaError_t error) {
    static const char *const TEXTS[] = {"no error",
                                        "out of memory",
                                        "the driver is too old",
                                        "no device",
                                        "an illegal memory access was encountered",
                                        "the capture was broken"};
    return TEXTS[error];
}

cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

/* A GPU's UUID is zeros, and then its index. The list ends at the first entry that names none. */
static std::vector<int> visible_devices() {
    static const std::string UUID_START = "GPU-00000000-0000-0000-0000-0000000000";
    int count = (int)setting("STANDIN_GPUS", 1);
    std::vector<int> devices;
    const char *listed = getenv("CUDA_VISIBLE_DEVICES");
    for (int index = 0; !listed && index < count; index++)
        devices.push_back(index);
    std::istringstream entries(listed ? listed : "");
    for (std::string entry; getline(entries, entry, ',');) {
        if (entry.rfind(UUID_START, 0) == 0) entry.erase(0, UUID_START.size());
        if (!isdigit(entry[0]) || std::stoi(entry) >= count) break;
        devices.push_back(std::stoi(entry));
    }
    return devices;
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (visible_devices().empty()) return cudaErrorNoDevice;
    *count = (int)visible_devices().size();
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
    while (getenv("STANDIN_GATE") && access(getenv("STANDIN_GATE"), F_OK) == 0)
        usleep(10000);
    *properties = {"a stand-in on the CPU, not a GPU", {}, 7, 5};
    properties->uuid.bytes[15] = (char)visible_devices().at((size_t)device);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr, int) {
    *value = 7;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    require((size_t)device < visible_devices().size(), "a device must be a visible one");
    chosen_device = visible_devices()[(size_t)device];
    return cudaSuccess;
}

cudaError_t cudaDeviceReset() {
    require(streams.empty() && allocations.empty(), "a reset ends all that is on the device");
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    double usual = setting("STANDIN_MEMORY", 16e9);
    *free_bytes = *total_bytes = (size_t)(chosen_device == 0 ? setting("STANDIN_FIRST_MEMORY", usual) : usual);
    for (auto [memory, bytes] : allocations)
        *free_bytes -= bytes;
    return cudaSuccess;
}

static bool may_allocate() {
    require_no_capture("nothing may be allocated while a graph is captured");
    return allocation_count++ < setting("STANDIN_LAST_ALLOCATION", INFINITY);
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    size_t free_bytes, total_bytes;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    if (!may_allocate() || bytes > free_bytes || posix_memalign(memory, 256, bytes) != 0)
        return cudaErrorMemoryAllocation;
    allocations[(const char *)memset(*memory, 0xFF, bytes)] = bytes;
    hide(*memory, bytes, true);
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    drain_all();
    require(allocations.erase((const char *)memory) == 1, "only what cudaMalloc gave may be freed");
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **memory, size_t bytes) {
    if (!may_allocate()) return cudaErrorMemoryAllocation;
    *memory = memset(malloc(bytes), 0xFF, bytes);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *memory) {
    drain_all();
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes, cudaStream_t stream) {
    require_device_bytes(memory, bytes);
    return enqueue(stream, [=] { memset(memory, byte, bytes); });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    require_no_capture("a graph must not hold the host's addresses");
    if (kind != cudaMemcpyDeviceToHost) require_device_bytes(to, bytes);
    if (kind != cudaMemcpyHostToDevice) require_device_bytes(from, bytes);
    require(kind == cudaMemcpyDeviceToDevice || !is_on_device(kind == cudaMemcpyHostToDevice ? from : to, 1),
            "a copy must go the way that it says");
    return enqueue(stream, [=] { memcpy(to, from, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
    if (streams.empty()) allocation_count = 0;
    if (getenv("STANDIN_GPUS")) fprintf(stderr, "working on the stand-in's GPU %d\n", visible_devices().at(0));
    streams.insert(*stream = new Stream{});
    return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    drain(stream);
    streams.erase(stream);
    require(!streams.empty() || allocations.empty(), "a job must free all that it has allocated");
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    drain(stream);
    return stream->fault;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    require_no_capture("a stream captures one graph at a time");
    if (!stream->fault) stream->capture = new CapturedGraph{};
    return stream->fault;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    require(stream->capture, "only a capture that has begun can end");
    std::unique_ptr<CapturedGraph> captured(stream->capture);
    stream->capture = nullptr;
    *graph = captured->is_broken ? nullptr : captured.release();
    return *graph ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph, unsigned long long) {
    *executable = new ExecutableGraph{std::make_shared<Works>(graph->works)};
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    return enqueue(stream, [works = executable->works] { run_all(*works); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    delete executable;
    return cudaSuccess;
}
