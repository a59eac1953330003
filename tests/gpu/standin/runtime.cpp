/* Devices, memory, streams and graphs. */
#include "tests/gpu/standin/standin.h"

#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <sstream>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(const volatile void *, size_t);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void *, size_t);

using Works = std::vector<std::function<void()>>;

struct CapturedGraph {
    Works works;
    bool is_broken;
    Stream *origin;
    std::thread::id thread;
    std::set<Stream *> unjoined; /* other streams, with work that the origin does not wait for yet */
};

struct ExecutableGraph {
    std::shared_ptr<Works> works;
};

struct Stream {
    std::deque<std::function<void()>> works;
    size_t begun; /* the works before those */
    CapturedGraph *capture;
    double launches;
    cudaError_t fault;
};

struct Event {
    Stream *stream;
    size_t place; /* among all the works of that stream, or of its capture */
    CapturedGraph *capture;
};

using namespace standin;

/* Any thread may call, and they take turns. */
static std::recursive_mutex mutex;
using Guard = std::lock_guard<std::recursive_mutex>;

static std::map<const char *, size_t> allocations;
static std::set<Stream *> streams;
static Stream *running;
static int chosen_device;
static double allocation_count; /* since there was no stream */

static double setting(const char *name, double fallback) {
    return getenv(name) ? atof(getenv(name)) : fallback;
}

static int capability() {
    return (int)setting("STANDIN_CAPABILITY", 8);
}

bool standin::has_bf16() {
    return capability() >= 8;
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
    Guard guard(mutex);
    require(is_on_device(memory, bytes), "an operand must lie in one allocation of the GPU's");
}

void standin::require_no_capture(const char *rule) {
    Guard guard(mutex);
    for (const Stream *stream : streams)
        require(!stream->capture || stream->capture->thread != std::this_thread::get_id(), rule);
}

bool standin::is_capturing(cudaStream_t stream) {
    return stream->capture != nullptr;
}

static void hide(const void *memory, size_t bytes, bool is_hidden) {
    if (__asan_poison_memory_region)
        (is_hidden ? __asan_poison_memory_region : __asan_unpoison_memory_region)(memory, bytes);
}

static void run_all(const Works &works) {
    for (const auto &work : works)
        if (!running->fault) work();
}

static size_t end_of(const Stream *stream) {
    return stream->begun + stream->works.size();
}

static void run_up_to(Stream *stream, size_t place) {
    Stream *waiting = std::exchange(running, stream);
    while (stream->begun < place) {
        auto work = std::move(stream->works.front());
        stream->works.pop_front();
        stream->begun++;
        if (!stream->fault) work();
    }
    running = waiting;
}

static void drain(Stream *stream) {
    require_no_capture("nothing may wait for the GPU while a graph is captured");
    if (stream->works.empty()) return;
    for (auto [memory, bytes] : allocations)
        hide(memory, bytes, false);
    run_up_to(stream, end_of(stream));
    for (auto [memory, bytes] : allocations)
        hide(memory, bytes, true);
}

static void drain_all() {
    for (Stream *stream : streams) {
        require(!stream->capture, "waiting for the whole GPU breaks the graph that any thread captures");
        drain(stream);
    }
}

static cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
    Guard guard(mutex);
    require(streams.count(stream), "work must go to the job's own stream");
    if (stream->capture && stream->capture->is_broken) return cudaErrorStreamCaptureInvalidated;
    if (stream->capture && stream != stream->capture->origin) stream->capture->unjoined.insert(stream);
    if (stream->capture)
        stream->capture->works.push_back(std::move(work));
    else
        stream->works.push_back(std::move(work));
    return stream->fault;
}

bool standin::enqueue_call(cudaStream_t stream, std::function<void()> work) {
    if (stream && stream->capture && refuses("capture")) stream->capture->is_broken = true;
    return enqueue(stream, [work] { count_call(work); }) == cudaSuccess;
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
            count_kernel(allocations, [&] { run_grid(grid, block.x, body, copy.data()); });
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
    *properties = {"a stand-in on the CPU, not a GPU", {}, capability(), 6};
    properties->uuid.bytes[15] = (char)visible_devices().at((size_t)device);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attribute, int) {
    *value = capability();
    if (attribute == cudaDevAttrComputeMode)
        *value = getenv("STANDIN_EXCLUSIVE") ? cudaComputeModeExclusiveProcess : cudaComputeModeDefault;
    return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
    Guard guard(mutex);
    require((size_t)device < visible_devices().size(), "a device must be a visible one");
    chosen_device = visible_devices()[(size_t)device];
    return cudaSuccess;
}

cudaError_t cudaDeviceReset() {
    Guard guard(mutex);
    require(streams.empty() && allocations.empty(), "a reset ends all that is on the device");
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    Guard guard(mutex);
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
    Guard guard(mutex);
    size_t free_bytes, total_bytes;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    if (!may_allocate() || bytes > free_bytes || posix_memalign(memory, 256, bytes) != 0)
        return cudaErrorMemoryAllocation;
    allocations[(const char *)memset(*memory, 0xFF, bytes)] = bytes;
    hide(*memory, bytes, true);
    return cudaSuccess;
}

cudaError_t cudaFree(void *memory) {
    Guard guard(mutex);
    drain_all();
    require(allocations.erase((const char *)memory) == 1, "only what cudaMalloc gave may be freed");
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaMallocHost(void **memory, size_t bytes) {
    Guard guard(mutex);
    if (!may_allocate()) return cudaErrorMemoryAllocation;
    *memory = memset(malloc(bytes), 0xFF, bytes);
    return cudaSuccess;
}

cudaError_t cudaFreeHost(void *memory) {
    Guard guard(mutex);
    drain_all();
    free(memory);
    return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes, cudaStream_t stream) {
    require_device_bytes(memory, bytes);
    return enqueue(stream, [=] { memset(memory, byte, bytes); });
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
    Guard guard(mutex);
    require_no_capture("a graph must not hold the host's addresses");
    if (kind != cudaMemcpyDeviceToHost) require_device_bytes(to, bytes);
    if (kind != cudaMemcpyHostToDevice) require_device_bytes(from, bytes);
    require(kind == cudaMemcpyDeviceToDevice || !is_on_device(kind == cudaMemcpyHostToDevice ? from : to, 1),
            "a copy must go the way that it says");
    return enqueue(stream, [=] { memcpy(to, from, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned) {
    Guard guard(mutex);
    if (streams.empty()) allocation_count = 0;
    if (streams.empty() && getenv("STANDIN_GPUS"))
        fprintf(stderr, "working on the stand-in's GPU %d\n", visible_devices().at(0));
    streams.insert(*stream = new Stream{});
    return cudaSuccess;
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    *greatest = -5;
    return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags, int) {
    return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    *event = new Event{};
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    Guard guard(mutex);
    *event = {stream, stream->capture ? stream->capture->works.size() : end_of(stream), stream->capture};
    return stream->fault;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

/* A stream that waits for a captured event joins the capture. */
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
    Guard guard(mutex);
    require(!stream->capture || stream->capture == event->capture, "a graph cannot wait for work outside it");
    if (!event->capture) return enqueue(stream, [awaited = *event] { run_up_to(awaited.stream, awaited.place); });
    CapturedGraph &capture = *(stream->capture = event->capture);
    if (stream == capture.origin && event->place == capture.works.size()) capture.unjoined.erase(event->stream);
    return capture.is_broken ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    Guard guard(mutex);
    drain(stream);
    streams.erase(stream);
    require(!streams.empty() || allocations.empty(), "a job must free all that it has allocated");
    delete stream;
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    Guard guard(mutex);
    drain(stream);
    return stream->fault;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode) {
    Guard guard(mutex);
    require_no_capture("a stream captures one graph at a time");
    if (!stream->fault) stream->capture = new CapturedGraph{{}, false, stream, std::this_thread::get_id()};
    return stream->fault;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    Guard guard(mutex);
    require(stream->capture, "only a capture that has begun can end");
    std::unique_ptr<CapturedGraph> captured(stream->capture);
    require(captured->is_broken || captured->unjoined.empty(), "a capture must wait for the streams that joined it");
    for (Stream *other : streams)
        if (other->capture == captured.get()) other->capture = nullptr;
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
