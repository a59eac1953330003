/* A block of A at a time is rounded into pairs, through the product's tables of offsets, and then meets every panel. */
#include "engine/devices/cpu/kernels/bfloat16.h"

#include <stdalign.h>

#ifdef HAS_BFLOAT16_KERNELS

enum {
    BLOCK_ROWS = 256,
    BLOCK_DEPTH = 512,
    PACKED_BLOCK_ROWS = 48, /* with no panels to pack for each, small blocks cost nothing and stay in the first cache */
    LINE_PAIRS = BLOCK_DEPTH / 2 + VECTOR_WIDTH, /* the most in a line of a block, with room for a store to overrun */
    PREFETCHED_ROWS = 16,
};

typedef uint16_t Halves __attribute__((vector_size(VECTOR_BYTES)));

/* The elements of `low` and then those of `high`, each rounded to the nearest bfloat16. */
INLINE Vector round_both(Vector low, Vector high) {
    Vector rounded;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(low), "v"(high));
    return rounded;
}

/* Up to two vectors of neighbours, and then zeros. */
INLINE Vector pair_neighbours(const real *from, int64_t count) {
    return round_both(vector_load_part(from, vector_part(count)),
                      vector_load_part(from + VECTOR_WIDTH, vector_part(size_max(0, count - VECTOR_WIDTH))));
}

/* Pair i has element i of each. */
INLINE Vector pair_vectors(Vector first, Vector second) {
    Vector pairs;
    __asm__("vpermw %1, %2, %0" : "=v"(pairs) : "v"(round_both(first, second)), "v"((Halves){ZIP_16(0), ZIP_16(8)}));
    return pairs;
}

static int64_t pairs_in(int64_t depth) {
    return size_divide_up(depth, 2);
}

static void pack_rows(Matrix b, int64_t depth, int64_t width, real *panel) {
    for (int64_t k = 0; k < depth; k += 2) {
        const real *row = b.data + k * b.row_stride;
        for (int64_t column = 0; column < width; column += VECTOR_WIDTH, panel += VECTOR_WIDTH) {
            int64_t part = vector_part(width - column);
            __builtin_prefetch(row + PREFETCHED_ROWS * b.row_stride + column);
            __builtin_prefetch(row + (PREFETCHED_ROWS + 1) * b.row_stride + column);
            Vector second = vector_load_part(row + b.row_stride + column, k + 1 < depth ? part : 0);
            vector_store(panel, pair_vectors(vector_load_part(row + column, part), second));
        }
    }
}

INLINE void pack_square(const real *from, int64_t from_stride, int64_t columns, int64_t depth, real *to,
                        int64_t to_stride) {
    Vector square[VECTOR_WIDTH];
    UNROLL
    for (int i = 0; i < VECTOR_WIDTH; i++)
        square[i] = i < columns ? pair_neighbours(from + i * from_stride, depth) : vector_of(0);
    vector_transpose(square);
    UNROLL
    for (int pair = 0; pair < VECTOR_WIDTH; pair++)
        if (2 * pair < depth) vector_store(to + pair * to_stride, square[pair]);
}

static void pack_columns(Matrix b, int64_t depth, int64_t width, real *panel) {
    int64_t stride = size_round_up(width, VECTOR_WIDTH);
    for (int64_t column = 0; column < width; column += VECTOR_WIDTH) {
        for (int64_t k = 0; k < depth; k += 2 * VECTOR_WIDTH) {
            const real *from = b.data + column * b.column_stride + k;
            real *to = panel + k / 2 * stride + column;
            if (width - column >= VECTOR_WIDTH && depth - k >= 2 * VECTOR_WIDTH)
                pack_square(from, b.column_stride, VECTOR_WIDTH, 2 * VECTOR_WIDTH, to, stride);
            else
                pack_square(from, b.column_stride, width - column, depth - k, to, stride);
        }
    }
}

static void pack_panel(Matrix b, int64_t depth, int64_t width, real *panel) {
    if (b.column_stride == 1)
        pack_rows(b, depth, width, panel);
    else
        pack_columns(b, depth, width, panel);
}

void bfloat16_pack(Matrix b, int64_t depth, int64_t columns, real *room) {
    for (int64_t column = 0; column < columns; column += PANEL_WIDTH)
        pack_panel(matrix_from(b, 0, column), depth, size_min(PANEL_WIDTH, columns - column),
                   room + column * pairs_in(depth));
}

/* Some rows of A, and a stretch of the depth that counts on through the segments. */
typedef struct {
    int64_t row, rows, k, depth;
} Block;

/* Elements of A that are neighbours in memory, and their place along one side of a block. */
typedef struct {
    int64_t offset, place, count;
} Run;

static int64_t segment_offset(const Product *product, int64_t segment) {
    return product->a_segments ? product->a_segments[segment] : 0;
}

/* For an A whose neighbours lie along the depth. A run's last store overruns, and the next run's first mends that. */
static void round_along_depth(const Product *product, Block block, real *pairs, int64_t stride) {
    Run runs[BLOCK_DEPTH], *end = runs;
    for (int64_t place = 0; place < block.depth; place += end++->count) {
        int64_t segment = (block.k + place) / product->depth, k = (block.k + place) % product->depth;
        *end = (Run){segment_offset(product, segment) + k, place,
                     size_min(2 * VECTOR_WIDTH, size_min(product->depth - k, block.depth - place))};
    }
    for (int64_t row = 0; row < block.rows; row++, pairs += stride) {
        const real *from = product_a_row(product, block.row + row);
        for (const Run *run = runs; run < end; run++) {
            Vector rounded = pair_neighbours(from + run->offset, run->count);
            memcpy((uint16_t *)pairs + run->place, &rounded, sizeof rounded);
        }
        memset((uint16_t *)pairs + block.depth, 0, sizeof(uint16_t));
    }
}

static Run *list_row_runs(const Product *product, Block block, Run *run) {
    for (int64_t place = 0; place < block.rows; place += run++->count) {
        const real *first = product_a_row(product, block.row + place);
        *run = (Run){first - product->a, place, 1};
        while (run->count < vector_part(block.rows - place) &&
               product_a_row(product, block.row + place + run->count) == first + run->count)
            run->count++;
    }
    return run;
}

/* For an A whose neighbours lie across the rows. The pairs are left transposed, as A is. */
static void round_across_rows(const Product *product, Block block, real *pairs, int64_t stride) {
    Run runs[BLOCK_ROWS];
    const Run *end = list_row_runs(product, block, runs);
    const real *lines[BLOCK_DEPTH];
    for (int64_t place = 0, segment = block.k / product->depth, k = block.k % product->depth; place < block.depth;
         place++) {
        lines[place] = product->a + segment_offset(product, segment) + k * product->a_step;
        if (++k < product->depth) continue;
        k = 0;
        segment++;
    }
    for (int64_t k = 0; k < block.depth; k += 2, pairs += stride) {
        for (const Run *run = runs; run < end; run++) {
            Vector second =
                k + 1 < block.depth ? vector_load_part(lines[k + 1] + run->offset, run->count) : vector_of(0);
            vector_store(pairs + run->place,
                         pair_vectors(vector_load_part(lines[k] + run->offset, run->count), second));
        }
    }
}

/* Returns the block's own product, whose A is in `pairs`. */
static Product round_block(const Product *product, Block block, real *pairs) {
    Product part = product_rows(product, block.row, block.rows);
    product_continue(&part, block.k == 0, block.k + block.depth == product->segments * product->depth);
    part.has_pairs = true;
    part.a = pairs;
    part.a_rows = part.a_segments = NULL;
    part.segments = 1;
    part.depth = pairs_in(block.depth);
    if (product->a_step == 1) {
        part.a_row_stride = size_round_up(part.depth, VECTOR_WIDTH) + VECTOR_WIDTH;
        round_along_depth(product, block, pairs, part.a_row_stride);
    } else {
        part.a_row_stride = 1;
        part.a_step = size_round_up(block.rows, VECTOR_WIDTH) + VECTOR_WIDTH;
        round_across_rows(product, block, pairs, part.a_step);
    }
    return part;
}

/* B is either packed already, or has each panel packed as it is needed. */
static void run_blocks(const Product *product, int64_t most_rows, const real *panels, Matrix b) {
    alignas(CACHE_LINE) real pairs[BLOCK_ROWS * LINE_PAIRS], room[BLOCK_DEPTH / 2 * PANEL_WIDTH];
    int64_t whole_depth = product->segments * product->depth;
    int64_t rows = block_size(product->rows, most_rows), depth = block_size(whole_depth, BLOCK_DEPTH);
    for (int64_t row = 0; row < product->rows; row += rows) {
        for (int64_t k = 0; k < whole_depth; k += depth) {
            Block block = {row, size_min(rows, product->rows - row), k, size_min(depth, whole_depth - k)};
            Product part = round_block(product, block, pairs);
            for (int64_t column = 0; column < product->columns; column += PANEL_WIDTH) {
                int64_t width = size_min(PANEL_WIDTH, product->columns - column);
                int64_t stride = size_round_up(width, VECTOR_WIDTH);
                if (!panels) pack_panel(matrix_from(b, k, column), block.depth, width, room);
                const real *panel = panels ? panels + column * pairs_in(whole_depth) + k / 2 * stride : room;
                product_run_panel(&part, column, panel, stride);
            }
        }
    }
}

void bfloat16_run_packed(const Product *product, const real *panels) {
    run_blocks(product, product->a_step == 1 ? PACKED_BLOCK_ROWS : BLOCK_ROWS, panels, (Matrix){0});
}

void bfloat16_run(const Product *product, Matrix b) {
    run_blocks(product, BLOCK_ROWS, NULL, b);
}

#endif
