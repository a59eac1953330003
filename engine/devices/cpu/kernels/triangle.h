/* Products and solves with lower triangles, on OpenBLAS. Callers have checked that it is there. */
#pragma once

#include "engine/devices/cpu/kernels/kernels.h"

/* Part of a row-major matrix. */
typedef struct {
    real *data;
    int64_t stride;
} Block;

INLINE Block block_of(const void *data, int64_t stride) {
    return (Block){(real *)data, stride};
}

INLINE Block block_at(Block block, int64_t row, int64_t column) {
    return (Block){block.data + row * block.stride + column, block.stride};
}

typedef enum { AS_IT_IS, TRANSPOSED } Orientation;

#define triangle_multiply SUFFIXED(triangle_multiply)
#define triangle_of_product SUFFIXED(triangle_of_product)

/* x ← x·T or x·Tᵀ, for an x of rows × order. What is above T's diagonal is not read. */
void triangle_multiply(Block x, int64_t rows, int64_t order, Block triangle, Orientation orientation);
/* T ← kept·T + factor·aᵀ·b, for a and b of rows × order. What is above the diagonal is left undefined. */
void triangle_of_product(Block triangle, int64_t order, real kept, real factor, Block a, Block b, int64_t rows);
