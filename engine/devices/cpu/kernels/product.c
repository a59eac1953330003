/* Packing B, cutting a product into blocks that fit the caches, and the shapes that are better done another way. */
#include "engine/devices/cpu/kernels/product.h"

#include "engine/devices/cpu/blas.h"
#include "engine/devices/cpu/kernels/bfloat16.h"

#include <stdalign.h>

enum {
    BLOCK_DEPTH = 512,
    BLOCK_ROWS = 384,
    BLOCK_BYTES = 256 << 10, /* of A and C together, which stay in a core's own cache for all the panels */
    LEAST_BLOCK_ROWS = 96,
    FEW_ROWS = 12,          /* so few that a panel is not worth copying */
    CLOSE_ROW_BYTES = 2048, /* rows of B no further apart than this spread well enough over the cache's sets */
    FEW_COLUMNS = VECTOR_WIDTH / 4 + 1,
    STREAM_AHEAD_BYTES = 8192, /* the processor's own prefetcher stops at each page */
    LARGE_SIDE = 1024,
    LEAST_ROUNDED_ELEMENTS = 64 * 64,
    BLAS_LEAST_WORK = 1 << 20,
};

static void pack_rows(Matrix b, int64_t depth, int64_t width, real *panel) {
    for (int64_t k = 0; k < depth; k++) {
        const real *row = b.data + k * b.row_stride;
        for (int64_t column = 0; column < width; column += VECTOR_WIDTH, panel += VECTOR_WIDTH) {
            __builtin_prefetch(row + 16 * b.row_stride + column);
            vector_store(panel, vector_load_part(row + column, vector_part(width - column)));
        }
    }
}

INLINE void pack_square(const real *from, int64_t from_stride, int64_t columns, int64_t depth, real *to,
                        int64_t to_stride) {
    Vector square[VECTOR_WIDTH];
    UNROLL
    for (int i = 0; i < VECTOR_WIDTH; i++)
        square[i] = i < columns ? vector_load_part(from + i * from_stride, depth) : vector_of(0);
    vector_transpose(square);
    UNROLL
    for (int k = 0; k < VECTOR_WIDTH; k++)
        if (k < depth) vector_store(to + k * to_stride, square[k]);
}

static void pack_columns(Matrix b, int64_t depth, int64_t width, real *panel) {
    int64_t stride = size_round_up(width, VECTOR_WIDTH);
    for (int64_t column = 0; column < width; column += VECTOR_WIDTH) {
        for (int64_t k = 0; k < depth; k += VECTOR_WIDTH) {
            const real *from = b.data + column * b.column_stride + k;
            real *to = panel + k * stride + column;
            if (width - column >= VECTOR_WIDTH && depth - k >= VECTOR_WIDTH)
                pack_square(from, b.column_stride, VECTOR_WIDTH, VECTOR_WIDTH, to, stride);
            else
                pack_square(from, b.column_stride, width - column, vector_part(depth - k), to, stride);
        }
    }
}

static void pack_panel(Matrix b, int64_t depth, int64_t width, real *panel) {
    if (b.column_stride == 1)
        pack_rows(b, depth, width, panel);
    else
        pack_columns(b, depth, width, panel);
}

#ifdef HAS_BFLOAT16_KERNELS
/* With a small, a narrow or a shallow B, a product would spend more on rounding than it saves. */
static bool suits_bfloat16(Matrix b, int64_t depth, int64_t columns) {
    return b.may_round && size_min(depth, columns) >= VECTOR_WIDTH && depth * columns >= LEAST_ROUNDED_ELEMENTS &&
           __builtin_cpu_supports("avx512bf16");
}
#endif

Packed product_pack(Matrix b, int64_t depth, int64_t columns, real *room) {
#ifdef HAS_BFLOAT16_KERNELS
    if (suits_bfloat16(b, depth, columns)) {
        bfloat16_pack(b, depth, columns, room);
        return (Packed){room, .has_pairs = true};
    }
#endif
    if (b.column_stride == 1 && b.row_stride == columns && columns <= PANEL_WIDTH && columns % VECTOR_WIDTH == 0)
        return (Packed){b.data};
    for (int64_t column = 0; column < columns; column += PANEL_WIDTH)
        pack_panel(matrix_from(b, 0, column), depth, size_min(PANEL_WIDTH, columns - column), room + column * depth);
    return (Packed){room};
}

void product_run_packed(const Product *product, Packed b) {
    int64_t depth = product->segments * product->depth, columns = product->columns;
#ifdef HAS_BFLOAT16_KERNELS
    if (b.has_pairs && depth > 0) {
        bfloat16_run_packed(product, b.panels);
        return;
    }
#endif
    int64_t fitting_rows = BLOCK_BYTES / ((depth + columns) * (int64_t)sizeof(real));
    int64_t rows = block_size(product->rows, size_max(LEAST_BLOCK_ROWS, fitting_rows));
    for (int64_t row = 0; row < product->rows; row += rows) {
        Product block = product_rows(product, row, size_min(rows, product->rows - row));
        for (int64_t column = 0; column < columns; column += PANEL_WIDTH) {
            int64_t stride = size_round_up(size_min(PANEL_WIDTH, columns - column), VECTOR_WIDTH);
            const real *panel = b.panels + column * depth;
            block.next_panel = panel + stride * depth;
            product_run_panel(&block, column, panel, stride);
        }
    }
}

static void multiply_by_panels(const Product *block, Matrix b) {
    alignas(CACHE_LINE) real panel[BLOCK_DEPTH * PANEL_WIDTH];
    bool suits_cache = block->rows <= FEW_ROWS || b.row_stride * (int64_t)sizeof(real) <= CLOSE_ROW_BYTES;
    for (int64_t column = 0; column < block->columns; column += PANEL_WIDTH) {
        int64_t width = size_min(PANEL_WIDTH, block->columns - column);
        /* A ragged last panel may start early instead, where columns can be computed twice. */
        int64_t start = column + width - size_round_up(width, VECTOR_WIDTH);
        if (suits_cache && b.column_stride == 1 && (start == column || (start >= 0 && !block->adds))) {
            product_run_panel(block, start, b.data + start, b.row_stride);
            continue;
        }
        pack_panel(matrix_from(b, 0, column), block->depth, width, panel);
        product_run_panel(block, column, panel, size_round_up(width, VECTOR_WIDTH));
    }
}

/* As many rows as fill one vector with their dot products, in the order in which C has them. Rows past the last repeat
 * it. */
INLINE Vector dot_rows(const Product *block, int64_t first_row, const real *turned, int64_t ahead, int columns) {
    const real *a[VECTOR_WIDTH];
    Vector sums[VECTOR_WIDTH] = {0};
    UNROLL
    for (int i = 0; i < VECTOR_WIDTH / columns; i++)
        a[i] = block->a + size_min(first_row + i, block->rows - 1) * block->a_row_stride;
    for (int64_t k = 0; k < block->depth; k += VECTOR_WIDTH) {
        UNROLL
        for (int i = 0; i < VECTOR_WIDTH / columns; i++) {
            __builtin_prefetch(a[i] + ahead + k, 0, INTO_SECOND_LEVEL);
            Vector part = vector_load_part(a[i] + k, vector_part(block->depth - k));
            UNROLL
            for (int column = 0; column < columns; column++)
                sums[i * columns + column] += part * vector_load(turned + column * BLOCK_DEPTH + k);
        }
    }
    return vector_sum_each(sums);
}

INLINE void multiply_turned(const Product *block, const real *turned, int columns) {
    int64_t ahead = size_divide_up(STREAM_AHEAD_BYTES, block->depth * (int64_t)sizeof(real)) * block->a_row_stride;
    Vector bias = vector_of(0);
    for (int i = 0; block->epilogue.bias && i < VECTOR_WIDTH; i++)
        bias[i] = block->epilogue.bias[i % columns];
    for (int64_t row = 0; row < block->rows; row += VECTOR_WIDTH / columns) {
        real *c = block->c + row * columns;
        int64_t count = size_min(VECTOR_WIDTH / columns, block->rows - row) * columns;
        Vector sums = dot_rows(block, row, turned, ahead, columns) + bias;
        if (block->adds) sums += vector_load_part(c, count);
        vector_store_part(c, block->epilogue.relu ? vector_relu(sums) : sums, count);
    }
}

/* A few columns would leave most of each vector empty, so the vectors run along the depth instead. */
static void multiply_by_dots(const Product *block, Matrix b) {
    alignas(CACHE_LINE) real turned[FEW_COLUMNS * BLOCK_DEPTH];
    for (int64_t column = 0; column < block->columns; column++) {
        vector_store(turned + column * BLOCK_DEPTH + (block->depth - 1) / VECTOR_WIDTH * VECTOR_WIDTH, vector_of(0));
        for (int64_t k = 0; k < block->depth; k++)
            turned[column * BLOCK_DEPTH + k] = *matrix_from(b, k, column).data;
    }
    /* Unrolled, so that each count of columns gets straight code. */
    UNROLL
    for (int columns = 1; columns <= FEW_COLUMNS; columns++)
        if (columns == block->columns) multiply_turned(block, turned, columns);
}

/* The same for a transposed A: Cᵀ = Bᵀ·Aᵀ has few rows instead, and long ones. */
static void multiply_transposed(const Product *block, Matrix b) {
    alignas(CACHE_LINE) real sums[FEW_COLUMNS * BLOCK_ROWS];
    int64_t rows = block->rows, columns = block->columns;
    for (int64_t i = 0; i < rows * columns; i += CACHE_LINE / sizeof(real))
        __builtin_prefetch(block->c + i, 1);
    Product turned = product_of((Matrix){b.data, b.column_stride, b.row_stride}, columns, block->depth, rows, sums);
    multiply_by_panels(&turned, (Matrix){block->a, block->a_step, 1});
    if (!block->adds) zero_reals(block->c, rows * columns);
    for (int64_t column = 0; column < columns; column++)
        for (int64_t row = 0; row < rows; row++)
            block->c[row * columns + column] += sums[column * rows + row];
}

static void multiply_block(const Product *block, Matrix b) {
    bool is_narrow = block->columns <= FEW_COLUMNS && block->c_row_stride == block->columns && !block->epilogue.scale &&
                     !block->epilogue.residual;
    if (is_narrow && block->a_step == 1 && block->depth >= VECTOR_WIDTH)
        multiply_by_dots(block, b);
    else if (is_narrow && block->a_row_stride == 1 && block->rows >= VECTOR_WIDTH && epilogue_is_empty(block->epilogue))
        multiply_transposed(block, b);
    else
        multiply_by_panels(block, b);
}

/* OpenBLAS takes processors with no tuned kernel, and products too large for our blocking to matter. */
static bool suits_blas(const Product *product) {
    int64_t least_side = size_min(product->rows, size_min(product->columns, product->depth));
    bool is_tuned = VECTOR_BYTES > 16;
    if (is_tuned) return least_side >= LARGE_SIDE;
    return least_side > FEW_ROWS && product->rows * product->columns * product->depth >= BLAS_LEAST_WORK;
}

static void multiply_by_blas(const Product *product, Matrix b) {
    bool is_a_plain = product->a_step == 1, is_b_plain = b.column_stride == 1;
    BLAS(gemm, CblasRowMajor, is_a_plain ? CblasNoTrans : CblasTrans, is_b_plain ? CblasNoTrans : CblasTrans,
         (int)product->rows, (int)product->columns, (int)product->depth, 1, product->a,
         (int)(is_a_plain ? product->a_row_stride : product->a_step), b.data,
         (int)(is_b_plain ? b.row_stride : b.column_stride), product->adds, product->c, (int)product->c_row_stride);
    if (epilogue_is_empty(product->epilogue)) return;
    for (int64_t row = 0; row < product->rows; row++) {
        for (int64_t column = 0; column < product->columns; column += VECTOR_WIDTH) {
            int64_t at = row * product->c_row_stride + column, part = vector_part(product->columns - column);
            VectorEpilogue epilogue = epilogue_load(product->epilogue, column, part);
            epilogue_store(&epilogue, vector_load_part(product->c + at, part), product->c, at);
        }
    }
}

void product_run(const Product *product, Matrix b) {
#ifdef HAS_BFLOAT16_KERNELS
    if (product->rows > FEW_ROWS && suits_bfloat16(b, product->depth, product->columns)) {
        bfloat16_run(product, b);
        return;
    }
#endif
    if (suits_blas(product) && blas_get()) {
        multiply_by_blas(product, b);
        return;
    }
    int64_t rows = block_size(product->rows, BLOCK_ROWS), depth = block_size(product->depth, BLOCK_DEPTH);
    for (int64_t row = 0; row < product->rows; row += rows) {
        for (int64_t k = 0; k == 0 || k < product->depth; k += depth) {
            Product block = product_rows(product, row, size_min(rows, product->rows - row));
            product_continue(&block, k == 0, k + depth >= product->depth);
            block.depth = size_min(depth, product->depth - k);
            block.a += k * product->a_step;
            multiply_block(&block, matrix_from(b, k, 0));
        }
    }
}

void product_run_kept(const Product *product, Matrix b, real *room, bool is_packed) {
    int64_t depth = block_size(product->depth, BLOCK_DEPTH);
    for (int64_t k = 0; k < product->depth; k += depth) {
        Product block = *product;
        product_continue(&block, k == 0, k + depth >= product->depth);
        block.depth = size_min(depth, product->depth - k);
        block.a += k * product->a_step;
        real *panels = room + packed_count(k, product->columns);
        if (!is_packed) product_pack(matrix_from(b, k, 0), block.depth, block.columns, panels);
        product_run_packed(&block, (Packed){panels});
    }
}
