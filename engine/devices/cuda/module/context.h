/* What the module's files share: one stream of work on the first visible GPU, the libraries' handles on it, memory,
 * and the fault. A fault is sticky: all later calls do nothing, and `synchronize` reports the first cause. */
#pragma once

extern "C" {
#include "engine/devices/cuda/module.h"
#include "engine/devices/cuda/rewrite/rewrite.h"
}

#include "engine/devices/cuda/module/arguments.h"
#include "engine/devices/cuda/module/sharing.h"

#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cusolverDn.h>
#include <memory>
#include <set>
#include <vector>

/* The most groups of blocks that add up their sums in one kernel; see kernels/sums.cuh and columns.cuh. */
enum { MOST_SUM_TILES = 1024, COUNTS_PER_TILE = 3 };

struct GpuContext;

/* The launches, for one floating type. A chunk is `gather`, `run` for each op, and then `update` or `next_chunk`,
 * which move on to the next chunk's arguments. Losses and jitter go to the StreamState as well as to their outputs. */
struct Kernels {
    void (*gather)(GpuContext &context, int input_count, int64_t most_elements);
    void (*run)(GpuContext &context, const Call &call);
    void (*settle)(GpuContext &context, const GpuUpdate &update);
    void (*update)(GpuContext &context, const GpuUpdate &update, bool is_settled);
    void (*next_chunk)(GpuContext &context);
    /* Σ|x| down each column of the call's first output. */
    void (*sum_magnitudes)(GpuContext &context, const Call &call, double *sums);
    /* See flat_measure. */
    void (*measure)(GpuContext &context, const VariableTable &table, const void *elements, const void *origin,
                    VariableSums *sums);
};

const Kernels &kernels_32(), &kernels_64();

inline const Kernels &kernels_for(ElementType type) {
    return type == ELEMENT_FLOAT32 ? kernels_32() : kernels_64();
}

/* Memory that frees itself: the GPU's own, and pinned memory, which is the host's and quick to copy. */
template <cudaError_t (*free_memory)(void *)> struct Freeing {
    void operator()(void *memory) const {
        free_later(free_memory, memory);
    }
};
template <class Element> using GpuMemory = std::unique_ptr<Element, Freeing<cudaFree>>;
using PinnedMemory = std::unique_ptr<char, Freeing<cudaFreeHost>>;

/* The same part of the staging buffer, as each side addresses it. */
template <class Element> struct Staged { Element *host, *device; };

/* Chunks' arguments and rows on their way to the GPU: a pinned buffer that the host fills, and its twin there. */
struct StagingBuffer {
    PinnedMemory host;
    GpuMemory<char> device;
    int64_t capacity, used, sent;
    const char *first; /* the twin's address, where a copy can read it later */

    static int64_t room_for(int64_t bytes) {
        return size_round_up(bytes, 16);
    }
    template <class Element> Staged<Element> take(int64_t count) {
        Staged<Element> part = {(Element *)(host.get() + used), (Element *)(device.get() + used)};
        used += room_for(count * (int64_t)sizeof(Element));
        return part;
    }
};

struct ScratchBlock {
    GpuMemory<char> memory;
    int64_t bytes, used;
};

struct GpuContext {
    GpuPrecision precision;
    Error fault;
    cudaStream_t stream;
    bool is_capturing;
    StreamState *state;
    unsigned *arrivals; /* COUNTS_PER_TILE times MOST_SUM_TILES counts, all 0 between kernels */
    std::vector<ScratchBlock> scratch;
    StagingBuffer staging;
    struct Program *running; /* the one that has work on the stream; NULL once it has waited */
    GpuTally tally;
    std::vector<GpuMemory<void>> owned; /* the state, the arrivals and cuBLAS's workspace */
    /* Each is made at its first use, since it loads much that many models never need. */
    cublasHandle_t blas;
    cusolverDnHandle_t solver;
    struct Convolver *convolver;
    std::set<const void *> relu_masks; /* that cuBLASLt has been asked to write, and not yet to read */
    struct Peers *peers;
    bool keeps_step_with_peers; /* they would wait for ever for the sums that a fault leaves out */
};

inline bool has_failed(const GpuContext &context) {
    return context.fault.kind != ERROR_NONE;
}

/* NULL after a fault. */
GpuContext *context_open(GpuPrecision precision, Error *error);
void context_close(GpuContext *context);

/* Like error_set, which the module cannot reach. */
bool report(Error *error, ErrorKind kind, const char *code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Each returns false if there is a fault, now or from before. `doing` goes on from "while". */
bool fail(GpuContext &context, bool is_out_of_memory, const char *doing, const char *cause);
bool check(GpuContext &context, cudaError_t status, const char *doing);
bool check(GpuContext &context, cublasStatus_t status, const char *doing);
bool check(GpuContext &context, cusolverStatus_t status, const char *doing);
/* The libraries count in 32 bits. */
bool check_side(GpuContext &context, int64_t length);

/* Both are NULL after a fault. The GPU's memory is zeroed. */
void *allocate(GpuContext &context, int64_t bytes);
PinnedMemory allocate_pinned(GpuContext &context, int64_t bytes);
int64_t free_bytes(GpuContext &context);

/* The source must stay as it is, and the destination is not written, until the next `synchronize`. */
void copy_async(GpuContext &context, void *to, const void *from, int64_t bytes, cudaMemcpyKind kind);
/* A fault in a context that keeps step with its peers ends the process, and so their launcher ends them too. */
bool synchronize(GpuContext &context, Error *error);

/* Between the two, launches are captured instead of run. They must have run before, so that all they need is
 * allocated. A library may refuse, which gives NULL and no fault. */
void begin_capture(GpuContext &context);
cudaGraphExec_t end_capture(GpuContext &context);

/* Both are NULL after a fault. */
cublasHandle_t blas_of(GpuContext &context);
cusolverDnHandle_t solver_of(GpuContext &context);

/* Memory that lasts until the next scratch_reset. It grows but never moves, so that CUDA graphs stay valid, and the
 * same requests in the same order allocate nothing the second time. */
void *scratch_take(GpuContext &context, int64_t bytes);
void scratch_reset(GpuContext &context);

/* In program.cpp. The first sets the table's functions that take an executor. The second launches all that is queued
 * before it synchronizes. */
void program_fill_table(Device &device);
bool program_synchronize(GpuContext &context, Error *error);
