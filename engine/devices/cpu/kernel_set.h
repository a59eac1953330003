/* What kernels/ gives the rest of this folder, once for each instruction set and floating type. */
#pragma once

#include "engine/graph/call.h"
#include "engine/graph/update.h"

typedef void Kernel(Call *call);

/* One update of one run of elements. The buffers are flat ones, and the span is the same part of each. */
typedef struct {
    int64_t offset, count;
    void *weights;
    void *const *replicas; /* they get the new weights too; one of them may be `weights` */
    int replica_count;
    void *const *gradients; /* they are summed in order */
    int gradient_count;
    void *const *states;
    const void *anchor; /* may be NULL where `pull` is 0 */
    RuleFormula formula;
    bool is_plain; /* only the rule and decay_l2 apply, and of the sums only `largest` is wanted */
    StepCoefficients coefficients;
} UpdateSpan;

typedef struct {
    double gradient_squares;
    WeightSums before; /* the step */
    double largest;    /* magnitude after it; NaN if there is one */
} UpdateSums;

typedef void SpanKernel(const UpdateSpan *span, UpdateSums *sums);

typedef struct {
    Kernel *const *kernels; /* by kind of op; each takes any number of rows, 0 too */
    int64_t (*scratch_bytes)(const Op *op, int64_t rows);
    /* The arithmetic of OP_REDUCE_SCATTER, given each lane's term for these rows. */
    void (*sum_terms)(const Call *call, const void *const *terms, int count);
    /* Copies rows of a dense source to `batch`, [rows, width]. */
    void (*gather)(const Source *source, int64_t width, RowSet rows, void *batch);
    /* Leaves the sum of the gradients, penalised and clipped by value, in the first, and sets `gradient_squares`. */
    SpanKernel *settle;
    /* Does all that on the way, moves the weights, and sets the other sums. */
    SpanKernel *update;
} KernelSet;
