/* Products and triangular solves of row-major matrices. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"
#include "engine/devices/cuda/module/multiplier.h"

#if REAL_BITS == 32
#define CUBLAS(name) cublasS##name
#define CUSOLVER(name) cusolverDnS##name
#else
#define CUBLAS(name) cublasD##name
#define CUSOLVER(name) cusolverDnD##name
#endif

namespace {

/* The type in which a library gets the factors that a kernel makes for it. */
ElementType factor_type(const GpuContext &context) {
    return REAL_BITS == 32 && context.precision.uses_bf16 ? ELEMENT_BFLOAT16 : REAL_TYPE;
}

Factor transposed(const void *elements, int64_t stride) {
    return {elements, stride, true};
}

struct Product {
    real *elements;
    int64_t height, width, stride;
    bool adds = false;
    real factor = 1;
};

/* c = factor·a·b, all in `real`. */
void multiply_matrices(GpuContext &context, Product c, Factor a, Factor b, int64_t depth) {
    multiplier_run(context,
                   {REAL_TYPE, REAL_TYPE, c.height, c.width, depth, a, b, {c.elements, c.stride}, c.adds, c.factor});
}

enum class Side { BEFORE, AFTER };

/* x ← T⁻¹·x or x·T⁻¹, for a lower triangle T or its transpose. cuBLAS is column-major, so to it that is an upper
 * one, on the other side. */
void solve(GpuContext &context, real *x, int64_t height, int64_t width, Side side, Factor triangle) {
    cublasHandle_t blas = blas_of(context);
    const real one = 1;
    if (!check_side(context, height)) return;
    check(context,
          CUBLAS(trsm)(blas, side == Side::AFTER ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_UPPER,
                       triangle.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, (int)width,
                       (int)height, &one, (const real *)triangle.elements, (int)triangle.stride, x, (int)width),
          "solving with a triangle");
}

} // namespace
