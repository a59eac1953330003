/* What a dense layer or a convolution does to its sums before they leave the registers. */
#pragma once

#include "engine/devices/cpu/kernels/kernels.h"
#include "engine/graph/epilogues.h"

/* y = relu(sum·scale + bias + residual). Each part may be absent. */
typedef struct {
    const real *scale, *bias; /* by column */
    const real *residual;     /* laid out as y is */
    bool relu;
} Epilogue;

/* Any other activation is left to finish_activation. */
INLINE Epilogue epilogue_of(const Call *call) {
    return (Epilogue){call->inputs[EPILOGUE_SCALE], call->inputs[EPILOGUE_BIAS], call->inputs[EPILOGUE_RESIDUAL],
                      fuses_relu(call)};
}

INLINE bool epilogue_is_empty(Epilogue epilogue) {
    return !epilogue.scale && !epilogue.bias && !epilogue.residual && !epilogue.relu;
}

/* For the part of y that starts at this column, and at this element. */
INLINE Epilogue epilogue_from(Epilogue epilogue, int64_t column, int64_t element) {
    if (epilogue.scale) epilogue.scale += column;
    if (epilogue.bias) epilogue.bias += column;
    if (epilogue.residual) epilogue.residual += element;
    return epilogue;
}

/* An epilogue for one vector of columns, ready for many rows. */
typedef struct {
    Vector scale, bias, least;
    const real *residual;
    int64_t part;
} VectorEpilogue;

INLINE VectorEpilogue epilogue_load(Epilogue epilogue, int64_t column, int64_t part) {
    return (VectorEpilogue){
        epilogue.scale ? vector_load_part(epilogue.scale + column, part) : vector_of(1),
        epilogue.bias ? vector_load_part(epilogue.bias + column, part) : vector_of(0),
        vector_of(epilogue.relu ? 0 : -INFINITY),
        epilogue.residual,
        part,
    };
}

/* Finishes the sums and stores them from y[at] on. */
INLINE void epilogue_store(const VectorEpilogue *epilogue, Vector sums, real *y, int64_t at) {
    sums = sums * epilogue->scale + epilogue->bias;
    if (epilogue->residual) sums += vector_load_part(epilogue->residual + at, epilogue->part);
    vector_store_part(y + at, vector_max(epilogue->least, sums), epilogue->part);
}
