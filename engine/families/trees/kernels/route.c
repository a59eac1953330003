/* Finding the leaves of many rows at once. All start in leaf 0, and each split in turn moves those of its leaf that go
 * right. That is more comparisons than to walk down the tree, but each takes a vector of rows and none is a branch. */
#include "engine/families/trees/kernels/kernels.h"

typedef float Floats __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef int32_t Integers __attribute__((vector_size(VECTOR_BYTES)));

enum { TILE_VECTORS = TILE_ROWS / VECTOR_LANES, BIN_ROWS = 8 * TILE_ROWS };

static void find_leaves(const BinnedTable *table, const Split *splits, int split_count, int64_t first, int64_t end,
                        uint16_t *leaves) {
    for (; first < end; first += BIN_ROWS) {
        int64_t count = stride_for(size_min(BIN_ROWS, end - first));
        uint16_t *restrict own = memset(leaves + first, 0, (size_t)count * sizeof *leaves);
        for (int i = 0; i < split_count; i++) {
            const uint8_t *restrict bins = table->bins + splits[i].input * table->stride + first;
            BinTest test = bin_test_of(&splits[i]);
            uint16_t leaf = splits[i].leaf, move = (uint16_t)(i + 1 - leaf);
#pragma omp simd
            for (int64_t row = 0; row < count; row++)
                own[row] += (own[row] == leaf) & bin_goes_right(test, bins[row]) ? move : 0;
        }
    }
}

SPECIALIZED Integers move_rows(Integers leaves, Floats values, const Split *split, int32_t right_leaf) {
    Integers is_missing = ~(values <= INFINITY);
    Integers goes_right = (values > split->threshold) | (is_missing & -(int32_t)split->missing_goes_right);
    Integers moves = goes_right & (leaves == split->leaf);
    return (moves & right_leaf) | (~moves & leaves);
}

static void add_trees(const Forest *forest, int64_t first, const float *values, int64_t stride, int64_t rows,
                      float *restrict outputs) {
    int64_t width = forest->width;
    for (int64_t index = first; index < forest->tree_count; index++) {
        Tree tree = forest_tree(forest, index);
        Integers vectors[TILE_VECTORS] = {0};
        for (int i = 0; i < tree.split_count; i++) {
            const Floats *own = (const Floats *)(values + tree.splits[i].input * stride);
#pragma GCC unroll 16
            for (int part = 0; part < TILE_VECTORS; part++)
                vectors[part] = move_rows(vectors[part], own[part], &tree.splits[i], i + 1);
        }
        int32_t leaves[TILE_ROWS];
        memcpy(leaves, vectors, sizeof leaves);
        for (int64_t row = 0; width == 1 && row < rows; row++)
            outputs[row] += tree.values[leaves[row]];
        for (int64_t row = 0; width > 1 && row < rows; row++)
            for (int64_t k = 0; k < width; k++)
                outputs[row * width + k] += tree.values[leaves[row] * width + k];
    }
}

const RouteKernels OWN_KERNELS(route_kernels) = {find_leaves, add_trees};
