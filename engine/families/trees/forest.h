/* A sum of trees over float32 inputs. Every leaf holds a value for each output. */
#pragma once

#include "engine/base/safetensors.h"
#include "engine/families/trees/binned_table.h"

enum { MOST_LEAVES = 4096 };

/* A tree starts as leaf 0. Its split i divides one of the leaves so far: the left part keeps that leaf's number, and
 * the right part becomes leaf i + 1. So a split comes after its parent, and split 0 is the root. */
typedef struct {
    int32_t input;
    float threshold;     /* the largest value that goes left; infinite if only missing values go right */
    int16_t children[2]; /* left and right: a later split, or ~leaf, which is negative. They follow from the rest. */
    uint16_t leaf;
    bool missing_goes_right;
    uint8_t last_left_bin; /* the threshold's, while the tree is grown */
} Split;

typedef struct {
    int split_count; /* it has one more leaf than that */
    const Split *splits;
    const float *gains;  /* by split */
    const float *values; /* [leaf, width], with the learning rate in them */
    const float *covers; /* by leaf: the weight of its training rows, which is positive; a row weighs 1 on average */
} Tree;

/* An output is its base plus each tree's value, added in float32 and in order. */
typedef struct {
    int64_t width;
    int32_t input_count;
    float *base; /* [width] */
    int64_t tree_count;
    int64_t *starts; /* by tree, and one more: the splits before it */
    Split *splits;
    float *gains, *values, *covers;
    int64_t tree_capacity, leaf_capacity;
} Forest;

static inline Tree forest_tree(const Forest *forest, int64_t index) {
    int64_t first = forest->starts[index], first_leaf = first + index;
    return (Tree){(int)(forest->starts[index + 1] - first), forest->splits + first, forest->gains + first,
                  forest->values + first_leaf * forest->width, forest->covers + first_leaf};
}

static inline int64_t forest_leaf_count(const Forest *forest) {
    return forest->starts[forest->tree_count] + forest->tree_count;
}

static inline bool split_sends_right(const Split *split, float value) {
    return (value > split->threshold) | (split->missing_goes_right & (value != value));
}

/* As one of a split's children. */
static inline int tree_root(Tree tree) {
    return tree.split_count > 0 ? 0 : ~0;
}

/* Sets the children of a tree's splits. */
void splits_link(Split *splits, int count);

/* With no trees and a base of 0. It lives in the arena, as do the trees that it gets. */
Forest *forest_create(int64_t width, int32_t input_count, Arena *arena);
/* Makes room for so many in all. */
bool forest_reserve(Forest *forest, int64_t trees, int64_t leaves, Error *error);
/* Copies the tree. */
bool forest_append(Forest *forest, Tree tree, Error *error);
/* Multiplies every output. */
void forest_scale(Forest *forest, double factor);

/* What the names of a forest's tensors start with. */
#define FOREST_PREFIX "trees/"
/* Appends its tensors, which may borrow from the forest. */
void forest_save(const Forest *forest, TensorFile *tensors, Arena *arena);
/* Replaces the base and the trees by those of the tensors, which may come from anyone. */
bool forest_load(Forest *forest, const TensorFile *tensors, Error *error);

/* `values` is [input, stride] and `outputs` is [rows, width]. Many rows go faster with a stride of whole tiles. */
void forest_predict(const Forest *forest, const float *values, int64_t stride, int64_t rows, float *outputs);
/* Adds to such outputs the trees from `first` on. */
void forest_add_trees(const Forest *forest, int64_t first, const float *values, int64_t stride, int64_t rows,
                      float *outputs);
