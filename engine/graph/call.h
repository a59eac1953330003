/* What a kernel is given: one op, the addresses of its operands, and the rows to work on. */
#pragma once

#include "engine/base/rows.h"
#include "engine/graph/graph.h"

/* The rows that a lane takes through the plan at once, and what their ops need to know of the whole batch. */
typedef struct {
    RowSet rows;
    int64_t place;      /* of the first row, in the whole batch */
    int64_t batch_rows; /* in all chunks, lanes and ranks */
    double loss_scale;  /* 1 / the whole batch's weight */
    uint64_t random_key;
    bool moves_statistics; /* batch norm updates its moving mean and variance */
} Chunk;

/* Room for a dense layer's frozen kernel in the order in which a product reads it, which the op fills at most once. */
typedef struct {
    void *elements;
    bool is_filled;
} PackedKernel;

typedef struct {
    const Op *op;
    const Chunk *chunk;
    const void *inputs[OP_MAX_INPUTS]; /* for a sparse input, the device's description of its rows */
    void *outputs[OP_MAX_OUTPUTS];
    bool adds[OP_MAX_OUTPUTS]; /* the output is added to, not replaced */
    char *scratch;
    int64_t scratch_used;
    struct Team *team;           /* whose threads are idle, so that the kernel may run it; mostly NULL */
    PackedKernel *packed_kernel; /* only beside a team, and may be NULL even then */
} Call;
