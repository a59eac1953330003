/* What the host tells the kernels, and what they keep between launches. All the addresses here are the GPU's.
 *
 * A CUDA graph replays its launches with the arguments that they were captured with. So whatever differs from one chunk
 * of rows to the next is not passed to the kernels. The host writes it into the GPU's memory, as a linked list with an
 * entry for each chunk. Kernels read the entry at the head, and a chunk's last kernel moves the head on. One graph then
 * serves every chunk of the same size. */
#pragma once

extern "C" {
#include "engine/graph/call.h"
#include "engine/graph/update.h"
}

/* A chunk's rows of one input. The destination gets them as a batch, [rows, width], or if they are sparse a copy of
 * this description. */
struct GpuInput {
    Source source;
    RowSet rows;
    int64_t width;
    ElementType type;
    void *destination;
};

struct ChunkArguments {
    const ChunkArguments *next;
    Chunk chunk; /* its rows are only a count */
    const GpuInput *inputs;
    /* If an update follows the chunk: */
    StepSettings settings;
    StepOutcome *outcome;
};

struct StreamState {
    const ChunkArguments *arguments; /* the head of the list */
    double loss;                     /* since the last update */
    double raised_jitter;
    double gradient_scale;
    bool has_diverged; /* then no step moves anything, so that the host can still find the cause */
};

/* A part of one variable, which one block of threads updates. */
struct UpdateSpan {
    int64_t offset, count;
    UpdateOptions options;
    double limit; /* on a magnitude */
};

/* The buffers are flat ones; those that the rule does not keep are NULL. */
struct GpuUpdate {
    const UpdateSpan *spans;
    int span_count;
    double clip_norm;
    void *weights, *gradient, *anchor, *states[RULE_MAX_STATES];
};
