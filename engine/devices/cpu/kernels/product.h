/* C = A·B, the one product behind dense layers, convolutions and recurrent cells.
 *
 * A is read in place. Its element (row, segment, k) is at a[a_rows[row] + a_segments[segment] + k·a_step], which
 * covers a matrix, a transposed one, and the windows of a picture with no copy of them. */
#pragma once

#include "engine/devices/cpu/kernels/kernels.h"

/* B is taken in panels as wide as the registers allow. */
#if defined(__AVX512F__)
#define PANEL_VECTORS 4
#else
#define PANEL_VECTORS 2
#endif
enum { PANEL_WIDTH = PANEL_VECTORS * VECTOR_WIDTH };

typedef struct {
    const real *data;
    int64_t row_stride, column_stride;
} Matrix;

typedef struct {
    int64_t rows, columns;
    int64_t segments, depth; /* B has segments·depth rows */
    const real *a;
    const int64_t *a_rows; /* NULL: row·a_row_stride */
    int64_t a_row_stride;
    const int64_t *a_segments; /* NULL for one segment */
    int64_t a_step;
    real *c;
    const int64_t *c_rows; /* NULL: row·c_row_stride. With `adds`, rows may overlap */
    int64_t c_row_stride;
    const real *bias;
    bool adds, relu;
} Product;

/* The product of a plain matrix A with B, into a row-major C. */
INLINE Product product_of(Matrix a, int64_t rows, int64_t depth, int64_t columns, real *c) {
    return (Product){.rows = rows,
                     .columns = columns,
                     .segments = 1,
                     .depth = depth,
                     .a = a.data,
                     .a_row_stride = a.row_stride,
                     .a_step = a.column_stride,
                     .c = c,
                     .c_row_stride = columns};
}

INLINE int64_t packed_count(int64_t depth, int64_t columns) {
    return size_multiply(depth, size_round_up(columns, VECTOR_WIDTH));
}

#define product_run SUFFIXED(product_run)
#define product_pack SUFFIXED(product_pack)
#define product_run_packed SUFFIXED(product_run_packed)
#define product_run_panel SUFFIXED(product_run_panel)

/* For a product with no offset tables; it picks the way that suits the sizes. */
void product_run(const Product *product, Matrix b);

/* For a B that is used many times. One of its strides is 1. Returns `room`, or B itself if that is laid out right. */
const real *product_pack(Matrix b, int64_t depth, int64_t columns, real *room);
void product_run_packed(const Product *product, const real *packed);

/* The micro-kernel: up to PANEL_WIDTH columns of C from `column` on. It reads whole vectors of the panel. */
void product_run_panel(const Product *product, int64_t column, const real *panel, int64_t panel_stride);
