/* NCCL between processes, each of which has a stand-in of its own. They meet in a file that all map.
 *
 * A sum is work on its stream like any other. It ends the process unless all ranks have the same sum at that turn, and
 * all or none of them captured it. Each rank needs a GPU of its own, and the terms are added round a ring. */
#include "engine/devices/cuda/module/nccl_calls.h"
#include "tests/gpu/standin/standin.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <memory>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace standin;

enum { MOST_RANKS = 8, PIECE_BYTES = 64 << 10 };

struct SumCall {
    size_t count;
    ncclDataType_t type;
    bool is_captured;
};

struct Meeting {
    pthread_barrier_t barrier;
    int is_open; /* once rank 0 has made the barrier */
    struct {
        cudaUUID_t gpu;
        SumCall call;
        alignas(double) char terms[PIECE_BYTES];
    } ranks[MOST_RANKS];
};

struct ncclComm {
    Meeting *meeting;
    int rank, rank_count;
    std::shared_ptr<int> uses; /* each sum that is queued or captured has a copy */
};

const char *ncclGetErrorString(ncclResult_t result) {
    return result == ncclSystemError ? "unhandled system error" : "unhandled cuda error";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
    if (refuses("nccl")) return ncclSystemError;
    snprintf(id->internal, sizeof id->internal, "%s/standin-nccl-XXXXXX", P_tmpdir);
    int file = mkstemp(id->internal);
    require(file >= 0 && ftruncate(file, sizeof(Meeting)) == 0 && close(file) == 0, "the ranks need a file to meet in");
    return ncclSuccess;
}

static void open_barrier(Meeting &meeting, int rank_count) {
    pthread_barrierattr_t shared;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&meeting.barrier, &shared, (unsigned)rank_count);
    __atomic_store_n(&meeting.is_open, 1, __ATOMIC_RELEASE);
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int rank_count, ncclUniqueId id, int rank) {
    int file = open(id.internal, O_RDWR | O_CLOEXEC);
    require(file >= 0 && rank < rank_count && rank_count <= MOST_RANKS, "each rank needs the id that one has made");
    Meeting &meeting = *(Meeting *)mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    cudaDeviceProp properties;
    cudaGetDeviceProperties(&properties, 0);
    meeting.ranks[rank].gpu = properties.uuid;
    if (rank == 0) open_barrier(meeting, rank_count);
    while (!__atomic_load_n(&meeting.is_open, __ATOMIC_ACQUIRE))
        usleep(1000);
    pthread_barrier_wait(&meeting.barrier);
    if (rank == 0) unlink(id.internal);
    for (int other = 0; other < rank; other++)
        require(memcmp(&meeting.ranks[other].gpu, &properties.uuid, sizeof properties.uuid) != 0,
                "two ranks may not share a GPU");
    *communicator = new ncclComm{&meeting, rank, rank_count, std::make_shared<int>()};
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
    require(communicator->uses.use_count() == 1, "a communicator must outlive its sums, and the graphs that have any");
    munmap(communicator->meeting, sizeof(Meeting));
    delete communicator;
    return ncclSuccess;
}

template <class Number> static void sum_piece(const ncclComm &ranks, const Number *terms, Number *sums, size_t count) {
    Meeting &meeting = *ranks.meeting;
    std::copy_n(terms, count, (Number *)meeting.ranks[ranks.rank].terms);
    pthread_barrier_wait(&meeting.barrier);
    for (size_t i = 0, size = (size_t)ranks.rank_count; i < count; i++) {
        sums[i] = 0;
        for (size_t turn = 0, first = i * size / count; turn < size; turn++)
            sums[i] += ((const Number *)meeting.ranks[(first + turn) % size].terms)[i];
    }
    pthread_barrier_wait(&meeting.barrier);
}

template <class Number> static void sum(const ncclComm &ranks, SumCall call, const void *terms, void *sums) {
    Meeting &meeting = *ranks.meeting;
    meeting.ranks[ranks.rank].call = call;
    pthread_barrier_wait(&meeting.barrier);
    SumCall leaders = meeting.ranks[0].call;
    require(leaders.count == call.count && leaders.type == call.type, "all ranks must make the same sums in one order");
    require(leaders.is_captured == call.is_captured, "a sum is captured in all the ranks or in none");
    for (size_t done = 0, most = PIECE_BYTES / sizeof(Number); done < call.count; done += most)
        sum_piece(ranks, (const Number *)terms + done, (Number *)sums + done, std::min(most, call.count - done));
}

ncclResult_t ncclAllReduce(const void *terms, void *sums, size_t count, ncclDataType_t type, ncclRedOp_t operation,
                           ncclComm_t communicator, cudaStream_t stream) {
    require(operation == ncclSum && (type == ncclFloat32 || type == ncclFloat64), "the stand-in sums only floats");
    require_device_bytes(terms, count * (type == ncclFloat32 ? 4 : 8));
    require_device_bytes(sums, count * (type == ncclFloat32 ? 4 : 8));
    SumCall call = {count, type, is_capturing(stream)};
    auto work = [=, ranks = *communicator] {
        if (type == ncclFloat32) sum<float>(ranks, call, terms, sums);
        if (type == ncclFloat64) sum<double>(ranks, call, terms, sums);
    };
    return enqueue_call(stream, work) ? ncclSuccess : ncclUnhandledCudaError;
}
