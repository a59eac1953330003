/* C = A·B, the one product behind dense layers, convolutions and recurrent cells.
 *
 * A is read in place. Its element (row, segment, k) is at a[a_rows[row] + a_segments[segment] + k·a_step], which
 * covers a matrix, a transposed one, and the windows of a picture with no copy of them. */
#pragma once

#include "engine/devices/cpu/kernels/epilogue.h"

/* B is taken in panels as wide as the registers allow. */
#if defined(__AVX512F__)
#define PANEL_VECTORS 4
#else
#define PANEL_VECTORS 2
#endif
enum { PANEL_WIDTH = PANEL_VECTORS * VECTOR_WIDTH };

/* A prefetch's locality: that cache can wait on more lines at once than the first. */
enum { INTO_SECOND_LEVEL = 2 };

typedef struct {
    const real *data;
    int64_t row_stride, column_stride;
    bool may_round; /* of a B: the product may round both its operands to bfloat16, where that is faster */
} Matrix;

/* A B that is laid out for the micro-kernel. */
typedef struct {
    const real *panels;
    bool has_pairs; /* see bfloat16.h */
} Packed;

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
    bool adds; /* to what C has, before the epilogue */
    Epilogue epilogue;
    /* Only the code that cuts a product into blocks sets these, for the micro-kernel. */
    bool has_pairs;
    const real *next_panel; /* to prefetch; may be NULL */
} Product;

INLINE Matrix matrix_from(Matrix matrix, int64_t row, int64_t column) {
    matrix.data += row * matrix.row_stride + column * matrix.column_stride;
    return matrix;
}

/* A B for one of the call's products. */
INLINE Matrix operand_of(const Call *call, const real *data, int64_t row_stride, int64_t column_stride) {
    return (Matrix){data, row_stride, column_stride, call->op->attributes.may_round};
}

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

INLINE const real *product_a_row(const Product *product, int64_t row) {
    return product->a + (product->a_rows ? product->a_rows[row] : row * product->a_row_stride);
}

/* The product of only some rows. */
INLINE Product product_rows(const Product *product, int64_t first, int64_t count) {
    Product part = *product;
    part.rows = count;
    if (part.a_rows)
        part.a_rows += first;
    else
        part.a += first * part.a_row_stride;
    if (part.c_rows) {
        part.c_rows += first;
        return part;
    }
    part.c += first * part.c_row_stride;
    part.epilogue = epilogue_from(part.epilogue, 0, first * part.c_row_stride);
    return part;
}

/* For a part of the depth: each adds to the one before it, and only the last has the epilogue. */
INLINE void product_continue(Product *part, bool is_first, bool is_last) {
    part->adds |= !is_first;
    if (!is_last) part->epilogue = (Epilogue){0};
}

/* The size of the fewest equal blocks of at most `most`, as whole vectors. */
INLINE int64_t block_size(int64_t total, int64_t most) {
    return total <= most ? most : size_round_up(size_divide_up(total, size_divide_up(total, most)), VECTOR_WIDTH);
}

INLINE int64_t packed_count(int64_t depth, int64_t columns) {
    return size_multiply(depth, size_round_up(columns, VECTOR_WIDTH));
}

#define product_run SUFFIXED(product_run)
#define product_pack SUFFIXED(product_pack)
#define product_run_packed SUFFIXED(product_run_packed)
#define product_run_kept SUFFIXED(product_run_kept)
#define product_run_panel SUFFIXED(product_run_panel)

/* For a product with no offset tables; it picks the way that suits the sizes. */
void product_run(const Product *product, Matrix b);

/* For a B that is used many times. One of its strides is 1. It goes in `room`, unless it is laid out right as it is. */
Packed product_pack(Matrix b, int64_t depth, int64_t columns, real *room);
void product_run_packed(const Product *product, Packed b);
/* As product_run, and in the same blocks of depth, for a plain B that never changes and has a wider matrix's stride. It
 * is packed into `room` unless it is there already. A few rows then read it as one stream, at twice the rate. */
void product_run_kept(const Product *product, Matrix b, real *room, bool is_packed);

/* The micro-kernel: up to PANEL_WIDTH columns of C from `column` on. It reads whole vectors of the panel. */
void product_run_panel(const Product *product, int64_t column, const real *panel, int64_t panel_stride);
