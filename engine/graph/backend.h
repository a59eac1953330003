/* What a device provides. Everything above this table is the same for all devices.
 *
 * The functions work on the host's memory. A device with memory of its own has the CPU's, and an accelerator. */
#pragma once

#include "engine/base/rows.h"
#include "engine/graph/graph.h"
#include "engine/graph/update.h"

/* The rows that a lane is working on, and their place in the step. */
typedef struct {
    RowSet rows;
    int64_t place;      /* of the first, in the whole batch */
    int64_t batch_rows; /* in all lanes */
    double loss_scale;  /* 1 / the whole batch's weight */
    uint64_t random_key;
    bool moves_statistics;
} Slice;

/* One op at work. The address of a sparse input is its Source. */
typedef struct {
    const Op *op;
    const Slice *slice;
    const void *inputs[OP_MAX_INPUTS];
    void *outputs[OP_MAX_OUTPUTS];
    bool adds[OP_MAX_OUTPUTS];
    char *scratch;
    int64_t scratch_used;
} Call;

typedef struct Accelerator Accelerator;

typedef struct {
    const char *device, *kernels;
    ElementType type;
    Accelerator *accelerator; /* it runs the plans, on one lane; NULL for the CPU */
    /* Zeroed memory that both the kernels and the host can address. */
    void *(*allocate)(int64_t bytes, Error *error);
    void (*release)(void *memory, int64_t bytes);
    /* What an op needs beyond its operands, for up to so many rows. */
    int64_t (*scratch_bytes)(const Op *op, int64_t rows);
    /* Every kind of op but OP_VIEW and those that join lanes, for any number of rows, 0 too. */
    void (*run)(Call *call);
    /* The arithmetic of OP_REDUCE_SCATTER, given each lane's term for these rows. One lane never needs it. */
    void (*reduce)(const Call *call, const void *const *terms, int count);
    /* Copies rows of a dense source to `batch`, in the back end's type. */
    void (*gather)(const Source *source, int64_t width, RowSet rows, void *batch);
    /* The optimizer's two passes; see update.h. */
    void (*settle_gradient)(const UpdateSpan *span, UpdateSums *sums);
    void (*update)(const UpdateSpan *span, UpdateSums *sums);
} Backend;
