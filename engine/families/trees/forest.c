#include "engine/families/trees/forest.h"

#include "engine/families/trees/kernels/kernels.h"

/* In cycles, about: for one row to walk a tree, and for a tile of rows to pass a split and to add their leaves. */
enum { WALK_COST = 100, TILE_SPLIT_COST = 6, TILE_LEAF_COST = 70 };

void splits_link(Split *splits, int count) {
    int16_t *links[MOST_LEAVES]; /* by leaf: the child that is that leaf so far */
    for (int i = 0; i < count; i++) {
        Split *split = &splits[i];
        if (i > 0) *links[split->leaf] = (int16_t)i;
        split->children[0] = (int16_t)~split->leaf;
        split->children[1] = (int16_t) ~(i + 1);
        links[split->leaf] = &split->children[0];
        links[i + 1] = &split->children[1];
    }
}

static void release_forest(void *resource) {
    Forest *forest = resource;
    free(forest->starts);
    free(forest->splits);
    free(forest->gains);
    free(forest->values);
    free(forest->covers);
}

Forest *forest_create(int64_t width, int32_t input_count, Arena *arena) {
    Forest *forest = ARENA_NEW(arena, Forest);
    *forest = (Forest){width, input_count, arena_alloc(arena, (size_t)width, sizeof(float))};
    forest->starts = memory_alloc(1, sizeof *forest->starts);
    forest->splits = memory_alloc(0, sizeof *forest->splits);
    forest->gains = memory_alloc(0, sizeof *forest->gains);
    forest->values = memory_alloc(0, sizeof *forest->values);
    forest->covers = memory_alloc(0, sizeof *forest->covers);
    arena_defer(arena, release_forest, forest);
    return forest;
}

static bool enlarge(void *pointer_variable, int64_t kept, int64_t capacity, size_t size, Error *error) {
    void *old, *room = memory_try_alloc(capacity, size, error);
    if (!room) return false;
    memcpy(&old, pointer_variable, sizeof old);
    memcpy(room, old, (size_t)kept * size);
    free(old);
    memcpy(pointer_variable, &room, sizeof room);
    return true;
}

bool forest_reserve(Forest *forest, int64_t trees, int64_t leaves, Error *error) {
    if (trees > forest->tree_capacity) {
        int64_t capacity = size_max(trees, 2 * forest->tree_capacity);
        if (!enlarge(&forest->starts, forest->tree_count + 1, capacity + 1, sizeof(int64_t), error)) return false;
        forest->tree_capacity = capacity;
    }
    if (leaves <= forest->leaf_capacity) return true;
    int64_t kept = forest_leaf_count(forest), capacity = size_max(leaves, 2 * forest->leaf_capacity);
    if (!enlarge(&forest->splits, kept, capacity, sizeof(Split), error) ||
        !enlarge(&forest->gains, kept, capacity, sizeof(float), error) ||
        !enlarge(&forest->covers, kept, capacity, sizeof(float), error) ||
        !enlarge(&forest->values, kept, capacity, (size_t)forest->width * sizeof(float), error))
        return false;
    forest->leaf_capacity = capacity;
    return true;
}

bool forest_append(Forest *forest, Tree tree, Error *error) {
    int64_t first = forest->starts[forest->tree_count], first_leaf = forest_leaf_count(forest);
    size_t splits = (size_t)tree.split_count, leaves = splits + 1;
    if (!forest_reserve(forest, forest->tree_count + 1, first_leaf + tree.split_count + 1, error)) return false;
    memcpy(forest->splits + first, tree.splits, splits * sizeof *tree.splits);
    memcpy(forest->gains + first, tree.gains, splits * sizeof *tree.gains);
    memcpy(forest->covers + first_leaf, tree.covers, leaves * sizeof *tree.covers);
    memcpy(forest->values + first_leaf * forest->width, tree.values, leaves * (size_t)forest->width * sizeof(float));
    forest->starts[++forest->tree_count] = first + tree.split_count;
    return true;
}

void forest_scale(Forest *forest, double factor) {
    for (int64_t k = 0; k < forest->width; k++)
        forest->base[k] = (float)(forest->base[k] * factor);
    for (int64_t i = 0; i < forest_leaf_count(forest) * forest->width; i++)
        forest->values[i] = (float)(forest->values[i] * factor);
}

static void walk_row(const Forest *forest, int64_t first, const float *row, int64_t stride, float *outputs) {
    for (int64_t index = first; index < forest->tree_count; index++) {
        Tree tree = forest_tree(forest, index);
        int at = tree_root(tree);
        while (at >= 0)
            at = tree.splits[at].children[split_sends_right(&tree.splits[at], row[tree.splits[at].input * stride])];
        for (int64_t k = 0; k < forest->width; k++)
            outputs[k] += tree.values[~at * forest->width + k];
    }
}

void forest_add_trees(const Forest *forest, int64_t first, const float *values, int64_t stride, int64_t rows,
                      float *outputs) {
    int64_t trees = forest->tree_count - first, splits = forest->starts[forest->tree_count] - forest->starts[first];
    int64_t tile_cost = TILE_SPLIT_COST * splits + TILE_LEAF_COST * trees;
    const RouteKernels *kernels = stride % TILE_ROWS == 0 ? route_kernels() : NULL;
    for (int64_t row = 0; row < rows; row += TILE_ROWS) {
        int64_t count = size_min(TILE_ROWS, rows - row);
        if (kernels && tile_cost <= WALK_COST * trees * count)
            kernels->add_trees(forest, first, values + row, stride, count, outputs + row * forest->width);
        else
            for (int64_t own = row; own < row + count; own++)
                walk_row(forest, first, values + own, stride, outputs + own * forest->width);
    }
}

void forest_predict(const Forest *forest, const float *values, int64_t stride, int64_t rows, float *outputs) {
    for (int64_t row = 0; row < rows; row++)
        for (int64_t k = 0; k < forest->width; k++)
            outputs[row * forest->width + k] = forest->base[k];
    forest_add_trees(forest, 0, values, stride, rows, outputs);
}
