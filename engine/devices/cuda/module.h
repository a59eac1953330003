/* What the engine asks of the CUDA module, a shared library that a worker loads when it needs a GPU.
 *
 * A context is one ordered stream of work on the first visible GPU. Its functions only queue that work, and `wait`
 * sees it done. A fault is sticky: all later calls do nothing, and `wait` reports the first cause.
 *
 * Whatever differs from one slice of rows to the next is on a ticket in the GPU's memory, where the kernels read it. So
 * the launches for a slice can be recorded once and replayed for any other of the same size. */
#pragma once

#include "engine/graph/backend.h"
#include "engine/graph/treatment.h"

/* All the addresses in these structures are the GPU's. */

/* A slice's rows of one input. The destination gets them as a batch or, if they are sparse, a copy of this. */
typedef struct {
    Source source;
    RowSet rows;
    int64_t width;
    void *destination;
} GpuInput;

typedef struct {
    double loss, penalty;
    double raised_jitter; /* the most so far */
    bool is_beyond_limit; /* a variable, after the step */
} GpuOutcome;

typedef struct GpuTicket {
    const struct GpuTicket *next;
    Slice slice; /* its rows are only a count */
    const GpuInput *inputs;
    /* For the last slice of a step: */
    StepOrder order;
    GpuOutcome *outcome;
} GpuTicket;

/* What the kernels carry from slice to slice. */
typedef struct {
    const GpuTicket *ticket; /* the one at hand */
    double loss;             /* since the last step */
    double raised_jitter;
    double gradient_scale;
    bool has_diverged; /* then no step moves anything, so that the host can still find the cause */
} GpuLedger;

/* A part of one variable, which one block of threads updates. */
typedef struct {
    int64_t offset, count;
    Treatment treatment;
    double limit; /* on a magnitude */
} GpuPiece;

/* The buffers are flat ones; those that the rule does not keep are NULL. */
typedef struct {
    void *weights, *states[RULE_MAX_STATES];
    const void *gradient, *anchor;
    const GpuPiece *pieces;
    int piece_count;
    double clip_norm;
} GpuUpdate;

typedef struct {
    char name[256];
    char uuid[48]; /* as CUDA_VISIBLE_DEVICES takes it */
    int major, minor;
    int64_t memory_bytes, free_bytes;
} GpuFacts;

typedef struct GpuContext GpuContext;
typedef struct GpuRecording GpuRecording;

/* It changes with nearly any change to what the two sides share, so that a module of another build is refused. */
#define GPU_MODULE_STAMP \
    (1 + 31 * (OP_KIND_COUNT + 31 * (sizeof(Op) + 31 * (sizeof(Value) + 31 * (sizeof(GpuTicket) + sizeof(GpuInput))))))

typedef struct {
    size_t stamp;

    /* The visible GPUs. Without any, or with a driver that will not do, the error says why. */
    int (*count)(Error *error);
    bool (*describe)(int number, GpuFacts *facts, Error *error);

    GpuContext *(*open)(ElementType type, bool allows_tf32, Error *error);
    void (*close)(GpuContext *context);
    bool (*wait)(GpuContext *context, Error *error);
    GpuLedger *(*ledger)(GpuContext *context);

    /* Memory is NULL after a fault. The GPU's own is zeroed; pinned memory is the host's, and quick to copy. */
    int64_t (*free_bytes)(GpuContext *context);
    void *(*allocate)(GpuContext *context, int64_t bytes);
    void (*release)(void *memory);
    void *(*allocate_pinned)(GpuContext *context, int64_t bytes);
    void (*release_pinned)(void *memory);
    /* A source must stay as it is until the next wait, and no download is there before it. */
    void (*upload)(GpuContext *context, void *to, const void *from, int64_t bytes);
    void (*download)(GpuContext *context, void *to, const void *from, int64_t bytes);

    /* A slice is `gather`, then `run` for each op, and then either `update` or `pass_on`, which go to the next ticket.
     * A sparse input's address is that of its GpuInput. Losses and jitter go to the ledger too. */
    void (*gather)(GpuContext *context, int input_count, int64_t most_elements);
    void (*run)(GpuContext *context, const Call *call);
    void (*update)(GpuContext *context, const GpuUpdate *update);
    void (*pass_on)(GpuContext *context);
    /* Σ|x| down each column of the call's first output. */
    void (*sum_magnitudes)(GpuContext *context, const Call *call, double *sums);

    /* Between the first two, launches are recorded instead of run. They must have run before, so that all they need
     * is allocated. A library may refuse, which gives NULL and no fault. */
    void (*begin_recording)(GpuContext *context);
    GpuRecording *(*end_recording)(GpuContext *context);
    void (*replay)(GpuContext *context, GpuRecording *recording);
    void (*free_recording)(GpuRecording *recording);
} GpuModule;
