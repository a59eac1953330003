/* What the kernels share. Each file here is compiled once for each instruction set and floating type. */
#pragma once

#include "engine/base/memory.h"
#include "engine/devices/cpu/kernel_set.h"
#include "engine/devices/cpu/kernels/vector.h"

/* A kernel that needs memory of its own is listed in table.c. As in LAPACK, it is first called with none, to learn how
 * much: it takes what it needs, and returns if is_sizing(). */
#define KERNEL(name) void SUFFIXED(kernel_##name)(Call * call)
#define OP(kind, name) KERNEL(name);
#include "engine/graph/ops.def"

#define gather_rows SUFFIXED(gather_rows)
#define reduce_terms SUFFIXED(reduce_terms)
#define settle_gradients SUFFIXED(settle_gradients)
#define update_weights SUFFIXED(update_weights)
#define activate SUFFIXED(activate)
#define softmax_rows SUFFIXED(softmax_rows)

void gather_rows(const Source *source, int64_t width, RowSet rows, void *batch);
void reduce_terms(const Call *call, const void *const *terms, int count);
void settle_gradients(const UpdateSpan *span, UpdateSums *sums);
void update_weights(const UpdateSpan *span, UpdateSums *sums);
/* `y` may be `x`. */
void activate(Activation activation, const real *x, real *y, int64_t rows, int64_t width);
/* Each row sums to its scale, or to 1 if `scales` is NULL. `log_sums`, unless NULL, gets each row's log Σ exp x. */
void softmax_rows(const real *x, real *y, int64_t rows, int64_t width, const real *scales, real *log_sums);

/* The tensors that a value holds in this call. */
INLINE int64_t tensors_of(const Call *call, const Value *value) {
    return value->per_row ? call->chunk->rows.count * value->per_row : 1;
}

INLINE int64_t count_of(const Call *call, const Value *value) {
    return value_count(value, call->chunk->rows.count);
}

/* The same elements seen as a matrix whose rows run along the last axis. */
INLINE int64_t width_of(const Value *value) {
    return shape_last(value->shape);
}

INLINE int64_t height_of(const Call *call, const Value *value) {
    return count_of(call, value) / width_of(value);
}

INLINE bool is_sizing(const Call *call) {
    return call->scratch == NULL;
}

INLINE void *take_scratch(Call *call, int64_t count, size_t size) {
    int64_t offset = call->scratch_used;
    call->scratch_used = size_add(offset, size_round_up(size_multiply(count, (int64_t)size), CACHE_LINE));
    return is_sizing(call) ? NULL : call->scratch + offset;
}

INLINE void zero_reals(real *to, int64_t count) {
    memset(to, 0, (size_t)count * sizeof *to);
}

INLINE void copy_reals(real *to, const real *from, int64_t count) {
    memcpy(to, from, (size_t)count * sizeof *to);
}

/* to += factor·from */
INLINE void add_scaled(real *to, const real *from, real factor, int64_t count) {
    for (int64_t i = 0; i < count; i += VECTOR_WIDTH) {
        int64_t part = vector_part(count - i);
        vector_store_part(to + i, vector_load_part(to + i, part) + factor * vector_load_part(from + i, part), part);
    }
}

/* An output that is built up by adding to it: zeroed, unless the call is to add to what is there. */
INLINE real *begin_sum(const Call *call, int output) {
    if (!call->adds[output]) zero_reals(call->outputs[output], count_of(call, call->op->outputs[output]));
    return call->outputs[output];
}

/* A kernel that fuses the activation applies a ReLU in registers, and ends with this for the others. */
INLINE bool fuses_relu(const Call *call) {
    return call->op->attributes.activation == ACTIVATION_RELU;
}

INLINE void finish_activation(const Call *call) {
    const Value *y = call->op->outputs[0];
    Activation activation = call->op->attributes.activation;
    if (activation != ACTIVATION_LINEAR && activation != ACTIVATION_RELU)
        activate(activation, call->outputs[0], call->outputs[0], height_of(call, y), width_of(y));
}

/* Walks a matrix in strips, one vector wide and few enough rows high to stay in cache while their neighbours follow.
 * It suits work with a coefficient or a sum for each column. */
typedef struct {
    int64_t height, width;
    int64_t first, end; /* elements: the strip's rows start at first, first + width, … */
    int64_t column, part;
} Strip;

enum { STRIP_HEIGHT = 32 };

INLINE Strip strip_at(int64_t height, int64_t width, int64_t row, int64_t column) {
    return (Strip){height,
                   width,
                   row * width + column,
                   size_min(height, row + STRIP_HEIGHT) * width,
                   column,
                   vector_part(width - column)};
}

INLINE Strip strip_after(Strip strip) {
    if (strip.column + strip.part < strip.width) {
        strip.first += strip.part;
        strip.column += strip.part;
        strip.part = vector_part(strip.width - strip.column);
        return strip;
    }
    int64_t first = strip.end, end = size_min(strip.height * strip.width, first + STRIP_HEIGHT * strip.width);
    return (Strip){strip.height, strip.width, first, end, 0, vector_part(strip.width)};
}

#define for_each_strip(strip, height, width) \
    for (Strip strip = strip_at(height, width, 0, 0); (strip).first < (strip).end; (strip) = strip_after(strip))
