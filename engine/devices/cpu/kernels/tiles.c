/* The micro-kernel: a tile of C stays in registers while a few rows of A meet a panel of B. */
#include "engine/devices/cpu/kernels/bfloat16.h"

/* The widest tile leaves registers only for its vectors of B. Higher than 8, the rows' pointers would spill. */
enum { MOST_HEIGHT = 8, WIDEST_HEIGHT = 6 };

typedef struct {
    const Product *product;
    const real *b;
    int64_t b_stride, column;
    int64_t last_part; /* the columns in the last vector */
} Panel;

typedef Vector Tile[MOST_HEIGHT][PANEL_VECTORS];

/* The element of C, and of the residual, at which the panel's part of a row starts. */
INLINE int64_t row_start(const Panel *panel, int64_t row) {
    const Product *product = panel->product;
    return panel->column + (product->c_rows ? product->c_rows[row] : row * product->c_row_stride);
}

INLINE void start_tile(const Panel *panel, Tile sums, int64_t row, int height, int vectors) {
    const real *residual = panel->product->epilogue.residual;
    UNROLL
    for (int i = 0; i < height; i++) {
        UNROLL
        for (int v = 0; v < vectors; v++) {
            sums[i][v] = vector_of(0);
            __builtin_prefetch(panel->product->c + row_start(panel, row + i) + v * VECTOR_WIDTH, 1);
        }
        UNROLL
        for (int v = 0; v < vectors; v++)
            if (residual) __builtin_prefetch(residual + row_start(panel, row + i) + v * VECTOR_WIDTH);
    }
}

INLINE Vector multiply_add(Vector sums, real a, Vector b, bool has_pairs) {
#ifdef HAS_BFLOAT16_KERNELS
    if (has_pairs) return add_pair_products(sums, a, b);
#endif
    (void)has_pairs;
    return sums + a * b;
}

/* Memory that will soon be needed. A tile prefetches one line of it at each step along the depth. */
typedef struct {
    const real *next;
    int64_t step;
} Lookahead;

/* The first tiles share the next panel of B between them. The others take the next tile of A, if it follows theirs. */
INLINE Lookahead choose_lookahead(const Panel *panel, int64_t row, int height) {
    const Product *product = panel->product;
    const real *a = product_a_row(product, row);
    int64_t column = row / height * CACHE_LINE / (int64_t)sizeof(real);
    if (product->next_panel && column < PANEL_WIDTH) return (Lookahead){product->next_panel + column, PANEL_WIDTH};
    bool is_unbroken = product_a_row(product, row + height - 1) == a + (height - 1) * product->depth;
    return is_unbroken ? (Lookahead){a + height * product->depth, height} : (Lookahead){a};
}

INLINE void multiply_tile(const Panel *panel, Tile sums, int64_t row, int height, int vectors, bool has_pairs) {
    const Product *product = panel->product;
    const real *a[MOST_HEIGHT], *b = panel->b;
    UNROLL
    for (int i = 0; i < height; i++)
        a[i] = product_a_row(product, row + i);
    int64_t a_step = product->a_step, b_stride = panel->b_stride;
    Lookahead ahead = choose_lookahead(panel, row, height);
    for (int64_t segment = 0; segment < product->segments; segment++) {
        int64_t at = product->a_segments ? product->a_segments[segment] : 0;
        for (int64_t left = product->depth; left > 0; left--, at += a_step, b += b_stride) {
            Vector across[PANEL_VECTORS];
            if (vectors == PANEL_VECTORS) __builtin_prefetch(ahead.next, 0, INTO_SECOND_LEVEL);
            ahead.next += ahead.step;
            UNROLL
            for (int v = 0; v < vectors; v++)
                across[v] = vector_load(b + v * VECTOR_WIDTH);
            UNROLL
            for (int i = 0; i < height; i++) {
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[i][v] = multiply_add(sums[i][v], a[i][at], across[v], has_pairs);
            }
        }
    }
}

INLINE void store_tile(const Panel *panel, Tile sums, int64_t row, int height, int vectors) {
    const Product *product = panel->product;
    UNROLL
    for (int v = 0; v < vectors; v++) {
        int64_t part = v == vectors - 1 ? panel->last_part : VECTOR_WIDTH;
        VectorEpilogue epilogue = epilogue_load(product->epilogue, panel->column + v * VECTOR_WIDTH, part);
        UNROLL
        for (int i = 0; i < height; i++) {
            int64_t at = row_start(panel, row + i) + v * VECTOR_WIDTH;
            Vector sum = product->adds ? sums[i][v] + vector_load_part(product->c + at, part) : sums[i][v];
            epilogue_store(&epilogue, sum, product->c, at);
        }
    }
}

INLINE void run_tiles(Panel panel, int64_t row, int64_t end, int height, int vectors) {
    Product product = *panel.product; /* a copy that stores to C cannot alias */
    panel.product = &product;
    for (; row < end; row += height) {
        Tile sums;
        start_tile(&panel, sums, row, height, vectors);
#ifdef HAS_BFLOAT16_KERNELS
        if (product.has_pairs) multiply_tile(&panel, sums, row, height, vectors, true);
#endif
        if (!product.has_pairs) multiply_tile(&panel, sums, row, height, vectors, false);
        store_tile(&panel, sums, row, height, vectors);
    }
}

/* A function for each size of tile, so that its loops unroll into straight code. */
#define WIDEST_TILES(X, vectors) X(1, vectors) X(2, vectors) X(3, vectors) X(4, vectors) X(5, vectors) X(6, vectors)
#define NARROWER_TILES(X, vectors) WIDEST_TILES(X, vectors) X(7, vectors) X(8, vectors)
#if PANEL_VECTORS == 4
#define EACH_TILE(X) NARROWER_TILES(X, 1) NARROWER_TILES(X, 2) NARROWER_TILES(X, 3) WIDEST_TILES(X, 4)
#else
#define EACH_TILE(X) NARROWER_TILES(X, 1) WIDEST_TILES(X, 2)
#endif

#define AS_FUNCTION(height, vectors)                                                           \
    static void run_tiles_##height##x##vectors(const Panel *panel, int64_t row, int64_t end) { \
        run_tiles(*panel, row, end, height, vectors);                                          \
    }
#define AS_ENTRY(height, vectors) [vectors][height] = run_tiles_##height##x##vectors,

EACH_TILE(AS_FUNCTION)

static void (*const TILES[PANEL_VECTORS + 1][MOST_HEIGHT + 1])(const Panel *, int64_t, int64_t) = {EACH_TILE(AS_ENTRY)};

void product_run_panel(const Product *product, int64_t column, const real *panel, int64_t panel_stride) {
    if (product->rows == 0) return;
    int64_t width = size_min(PANEL_WIDTH, product->columns - column), vectors = size_divide_up(width, VECTOR_WIDTH);
    Panel work = {product, panel, panel_stride, column, width - (vectors - 1) * VECTOR_WIDTH};
    /* Tiles of nearly one height: a short last one would wait on its few sums. */
    int64_t tiles = size_divide_up(product->rows, vectors == PANEL_VECTORS ? WIDEST_HEIGHT : MOST_HEIGHT);
    int64_t height = product->rows / tiles, taller_end = product->rows % tiles * (height + 1);
    if (taller_end > 0) TILES[vectors][height + 1](&work, 0, taller_end);
    TILES[vectors][height](&work, taller_end, product->rows);
}
