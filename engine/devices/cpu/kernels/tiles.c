/* The micro-kernel: a tile of C stays in registers while a few rows of A meet a panel of B. */
#include "engine/devices/cpu/kernels/product.h"

/* The widest tile leaves registers only for its vectors of B. Higher than 8, the rows' pointers would spill. */
enum { MOST_HEIGHT = 8, WIDEST_HEIGHT = 6 };

typedef struct {
    const Product *product;
    const real *b;
    int64_t b_stride, column;
    int64_t last_part; /* the columns in the last vector */
} Panel;

typedef Vector Tile[MOST_HEIGHT][PANEL_VECTORS];

INLINE real *c_row(const Panel *panel, int64_t row) {
    const Product *product = panel->product;
    return product->c + panel->column + (product->c_rows ? product->c_rows[row] : row * product->c_row_stride);
}

INLINE void start_tile(const Panel *panel, Tile sums, int64_t row, int height, int vectors) {
    const real *bias = panel->product->bias;
    UNROLL
    for (int v = 0; v < vectors; v++) {
        int64_t part = v == vectors - 1 ? panel->last_part : VECTOR_WIDTH;
        Vector start = bias ? vector_load_part(bias + panel->column + v * VECTOR_WIDTH, part) : vector_of(0);
        UNROLL
        for (int i = 0; i < height; i++) {
            sums[i][v] = start;
            __builtin_prefetch(c_row(panel, row + i) + v * VECTOR_WIDTH, 1);
        }
    }
}

INLINE void multiply_tile(const Panel *panel, Tile sums, int64_t row, int height, int vectors) {
    const Product *product = panel->product;
    const real *a[MOST_HEIGHT], *b = panel->b;
    UNROLL
    for (int i = 0; i < height; i++)
        a[i] = product->a + (product->a_rows ? product->a_rows[row + i] : (row + i) * product->a_row_stride);
    int64_t a_step = product->a_step, b_stride = panel->b_stride;
    for (int64_t segment = 0; segment < product->segments; segment++) {
        int64_t at = product->a_segments ? product->a_segments[segment] : 0;
        for (int64_t left = product->depth; left > 0; left--, at += a_step, b += b_stride) {
            Vector across[PANEL_VECTORS];
            UNROLL
            for (int v = 0; v < vectors; v++)
                across[v] = vector_load(b + v * VECTOR_WIDTH);
            UNROLL
            for (int i = 0; i < height; i++) {
                UNROLL
                for (int v = 0; v < vectors; v++)
                    sums[i][v] += a[i][at] * across[v];
            }
        }
    }
}

INLINE void store_tile(const Panel *panel, Tile sums, int64_t row, int height, int vectors, int64_t last_part) {
    bool adds = panel->product->adds, relu = panel->product->relu;
    UNROLL
    for (int i = 0; i < height; i++) {
        real *c = c_row(panel, row + i);
        UNROLL
        for (int v = 0; v < vectors; v++, c += VECTOR_WIDTH) {
            int64_t part = v == vectors - 1 ? last_part : VECTOR_WIDTH;
            Vector sum = adds ? sums[i][v] + vector_load_part(c, part) : sums[i][v];
            vector_store_part(c, relu ? vector_relu(sum) : sum, part);
        }
    }
}

INLINE void run_tiles(Panel panel, int64_t row, int64_t end, int height, int vectors) {
    Product product = *panel.product; /* a copy that stores to C cannot alias */
    panel.product = &product;
    for (; row < end; row += height) {
        Tile sums;
        start_tile(&panel, sums, row, height, vectors);
        multiply_tile(&panel, sums, row, height, vectors);
        store_tile(&panel, sums, row, height, vectors, panel.last_part);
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
