#include "engine/devices/cuda/module/peers.h"

#include "engine/devices/cuda/module/nccl_calls.h"

#include <cstdlib>
#include <dlfcn.h>

static const char JOINING[] = "joining the other ranks", SUMMING[] = "summing over the ranks";

static struct {
    decltype(ncclGetErrorString) *error_string;
    decltype(ncclGetUniqueId) *unique_id;
    decltype(ncclCommInitRank) *join;
    decltype(ncclCommDestroy) *leave;
    decltype(ncclAllReduce) *all_reduce;
} nccl;

struct Peers {
    ncclComm_t communicator;
    cudaStream_t stream;
    cudaEvent_t terms_ready, sums_ready;
};

template <class Function> static bool find(void *library, const char *name, Function *&function) {
    return (function = (Function *)dlsym(library, name)) != nullptr;
}

bool peers_load(Error *error) {
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    bool is_loaded = library && find(library, "ncclGetErrorString", nccl.error_string) &&
                     find(library, "ncclGetUniqueId", nccl.unique_id) && find(library, "ncclCommInitRank", nccl.join) &&
                     find(library, "ncclCommDestroy", nccl.leave) && find(library, "ncclAllReduce", nccl.all_reduce);
    return is_loaded || report(error, ERROR_INVALID, "no_nccl", "NCCL does not load (%s)", dlerror());
}

static bool check(GpuContext &context, ncclResult_t result, const char *doing) {
    return result == ncclSuccess ? !has_failed(context) : fail(context, false, doing, nccl.error_string(result));
}

bool all_ranks_have(const Communicator &ranks, bool condition) {
    double lacking = !condition;
    ranks.sum(ranks.ranks, &lacking, 1);
    return lacking == 0;
}

int64_t value_of_leader(const Communicator &ranks, int64_t value) {
    double term = ranks.rank == 0 ? (double)value : 0;
    ranks.sum(ranks.ranks, &term, 1);
    return (int64_t)term;
}

/* A sum's blocks go ahead of the backward pass's, or they would wait until that has left the GPU some room. */
static void create_stream(GpuContext &context, Peers &peers) {
    int least = 0, greatest = 0;
    if (!check(context, cudaDeviceGetStreamPriorityRange(&least, &greatest), JOINING)) return;
    check(context, cudaStreamCreateWithPriority(&peers.stream, cudaStreamNonBlocking, greatest), JOINING);
    check(context, cudaEventCreateWithFlags(&peers.terms_ready, cudaEventDisableTiming), JOINING);
    check(context, cudaEventCreateWithFlags(&peers.sums_ready, cudaEventDisableTiming), JOINING);
}

void peers_join(GpuContext &context, const Communicator &ranks) {
    if (context.peers) return;
    Peers &peers = *(context.peers = new Peers{});
    /* A switch that adds the terms itself takes them in no fixed order. */
    setenv("NCCL_NVLS_ENABLE", "0", false);
    setenv("NCCL_COLLNET_ENABLE", "0", false);
    create_stream(context, peers);
    std::vector<ncclUniqueId> ids((size_t)ranks.rank_count);
    if (peers_load(&context.fault) && ranks.rank == 0) check(context, nccl.unique_id(&ids[0]), JOINING);
    if (!all_ranks_have(ranks, !has_failed(context))) {
        fail(context, false, JOINING, "another rank cannot start NCCL");
        return;
    }
    ranks.all_gather(ranks.ranks, ids.data(), ranks.rank_count, sizeof ids[0]);
    check(context, nccl.join(&peers.communicator, ranks.rank_count, ids[0], ranks.rank), JOINING);
}

void peers_free(Peers *peers) {
    if (!peers) return;
    if (peers->communicator) nccl.leave(peers->communicator);
    if (peers->terms_ready) cudaEventDestroy(peers->terms_ready);
    if (peers->sums_ready) cudaEventDestroy(peers->sums_ready);
    if (peers->stream) cudaStreamDestroy(peers->stream);
    delete peers;
}

/* The later work of `follower` comes after the work so far of `leader`. */
static bool order_streams(GpuContext &context, cudaStream_t leader, cudaEvent_t event, cudaStream_t follower) {
    return !has_failed(context) && check(context, cudaEventRecord(event, leader), SUMMING) &&
           check(context, cudaStreamWaitEvent(follower, event, 0), SUMMING);
}

void peers_begin_sum(GpuContext &context, void *elements, ElementType type, int64_t count, bool has_terms) {
    const Peers &peers = *context.peers;
    if (!has_terms && !has_failed(context))
        check(context, cudaMemsetAsync(elements, 0, (size_t)(count * element_bytes(type)), context.stream), SUMMING);
    if (!order_streams(context, context.stream, peers.terms_ready, peers.stream)) return;
    ncclDataType_t nccl_type = type == ELEMENT_FLOAT32 ? ncclFloat32 : ncclFloat64;
    check(context,
          nccl.all_reduce(elements, elements, (size_t)count, nccl_type, ncclSum, peers.communicator, peers.stream),
          SUMMING);
}

void peers_await_sums(GpuContext &context) {
    order_streams(context, context.peers->stream, context.peers->sums_ready, context.stream);
}
