/* cuBLAS on row-major matrices. It is column-major, so it sees each of them transposed. */
#pragma once

#include "engine/devices/cuda/module/kernels/launch.cuh"

#include <initializer_list>

#if REAL_BITS == 32
#define CUBLAS(name) cublasS##name
#define CUSOLVER(name) cusolverDnS##name
#else
#define CUBLAS(name) cublasD##name
#define CUSOLVER(name) cusolverDnD##name
#endif

namespace {

/* `stride` is that of the rows as they are stored. */
struct Matrix {
    const real *elements;
    int64_t stride;
    cublasOperation_t form = CUBLAS_OP_N;
};

Matrix transposed(const real *elements, int64_t stride) {
    return {elements, stride, CUBLAS_OP_T};
}

struct Product {
    real *elements;
    int64_t height, width, stride;
    bool adds = false;
    real factor = 1;
};

/* c = factor·a·b, which cuBLAS gets as cᵀ = factor·bᵀ·aᵀ. */
void multiply_matrices(GpuContext &context, Product c, Matrix a, Matrix b, int64_t depth) {
    cublasHandle_t blas = blas_of(context);
    real kept = c.adds;
    for (int64_t length : {c.height, c.stride, a.stride, b.stride, depth})
        if (!check_side(context, length)) return;
    check(context,
          CUBLAS(gemm)(blas, b.form, a.form, (int)c.width, (int)c.height, (int)depth, &c.factor, b.elements,
                       (int)b.stride, a.elements, (int)a.stride, &kept, c.elements, (int)c.stride),
          "multiplying matrices");
}

enum class Side { BEFORE, AFTER };

/* x ← T⁻¹·x or x·T⁻¹, for a lower triangle T or its transpose. To cuBLAS it is an upper one, on the other side. */
void solve(GpuContext &context, real *x, int64_t height, int64_t width, Side side, Matrix triangle) {
    cublasHandle_t blas = blas_of(context);
    const real one = 1;
    if (!check_side(context, height)) return;
    check(context,
          CUBLAS(trsm)(blas, side == Side::AFTER ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT, CUBLAS_FILL_MODE_UPPER,
                       triangle.form, CUBLAS_DIAG_NON_UNIT, (int)width, (int)height, &one, triangle.elements,
                       (int)triangle.stride, x, (int)width),
          "solving with a triangle");
}

} // namespace
