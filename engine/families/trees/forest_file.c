/* A forest as tensors. docs/trees.md has the format. */
#include "engine/base/text.h"
#include "engine/families/trees/forest.h"

#include <assert.h>
#include <float.h>

typedef enum { BASE, SPLIT_COUNTS, INPUTS, LEAVES, THRESHOLDS, MISSING_SIDES, GAINS, VALUES, COVERS, PARTS } Part;

/* With no bytes yet. */
static void describe_parts(int64_t width, int64_t trees, int64_t splits, Tensor parts[PARTS]) {
    parts[BASE] = (Tensor){FOREST_PREFIX "base", TENSOR_FLOAT32, SHAPE(width)};
    parts[SPLIT_COUNTS] = (Tensor){FOREST_PREFIX "split_counts", TENSOR_INT16, SHAPE(trees)};
    parts[INPUTS] = (Tensor){FOREST_PREFIX "split_inputs", TENSOR_INT32, SHAPE(splits)};
    parts[LEAVES] = (Tensor){FOREST_PREFIX "split_leaves", TENSOR_INT16, SHAPE(splits)};
    parts[THRESHOLDS] = (Tensor){FOREST_PREFIX "thresholds", TENSOR_FLOAT32, SHAPE(splits)};
    parts[MISSING_SIDES] = (Tensor){FOREST_PREFIX "missing_goes_right", TENSOR_UINT8, SHAPE(splits)};
    parts[GAINS] = (Tensor){FOREST_PREFIX "gains", TENSOR_FLOAT32, SHAPE(splits)};
    parts[VALUES] = (Tensor){FOREST_PREFIX "values", TENSOR_FLOAT32, SHAPE(splits + trees, width)};
    parts[COVERS] = (Tensor){FOREST_PREFIX "covers", TENSOR_FLOAT32, SHAPE(splits + trees)};
}

static void *give_room(Tensor *tensor, Arena *arena) {
    void *room = arena_alloc(arena, (size_t)tensor_bytes(tensor), 1);
    tensor->bytes = room;
    return room;
}

void forest_save(const Forest *forest, TensorFile *tensors, Arena *arena) {
    int64_t splits = forest->starts[forest->tree_count];
    Tensor parts[PARTS];
    describe_parts(forest->width, forest->tree_count, splits, parts);
    int16_t *counts = give_room(&parts[SPLIT_COUNTS], arena), *leaves = give_room(&parts[LEAVES], arena);
    int32_t *inputs = give_room(&parts[INPUTS], arena);
    float *thresholds = give_room(&parts[THRESHOLDS], arena);
    uint8_t *sides = give_room(&parts[MISSING_SIDES], arena);
    for (int64_t i = 0; i < forest->tree_count; i++)
        counts[i] = (int16_t)forest_tree(forest, i).split_count;
    for (int64_t i = 0; i < splits; i++) {
        inputs[i] = forest->splits[i].input;
        leaves[i] = (int16_t)forest->splits[i].leaf;
        thresholds[i] = forest->splits[i].threshold;
        sides[i] = forest->splits[i].missing_goes_right;
    }
    parts[BASE].bytes = (const char *)forest->base;
    parts[GAINS].bytes = (const char *)forest->gains;
    parts[VALUES].bytes = (const char *)forest->values;
    parts[COVERS].bytes = (const char *)forest->covers;
    for (Part part = 0; part < PARTS; part++)
        *ARENA_PUSH(arena, tensors->tensors, tensors->count) = parts[part];
}

static bool refuse(Error *error, const char *where, const char *cause) {
    return error_set(error, ERROR_INVALID, "invalid_model", "the model file is damaged: %s: %s", where, cause);
}

static int64_t length_of(const TensorFile *file, const char *name) {
    const Tensor *tensor = safetensors_find(file, name);
    return tensor ? shape_count(tensor->shape) : 0;
}

static bool find_parts(const TensorFile *file, int64_t width, Tensor parts[PARTS], Error *error) {
    describe_parts(width, 0, 0, parts);
    describe_parts(width, length_of(file, parts[SPLIT_COUNTS].name), length_of(file, parts[INPUTS].name), parts);
    for (Tensor *part = parts; part < parts + PARTS; part++) {
        const Tensor *found = safetensors_find(file, part->name);
        if (!found || found->type != part->type || !shape_equals(found->shape, part->shape))
            return refuse(error, part->name, "is missing, or does not match the trees in shape or type");
        part->bytes = found->bytes;
    }
    int count = 0;
    for (int i = 0; i < file->count; i++)
        count += text_starts_with(file->tensors[i].name, FOREST_PREFIX);
    return count == PARTS || refuse(error, "its tensors", "are not those of its trees");
}

static bool check_range(const Tensor *tensor, double least, double most, Error *error) {
    for (int64_t i = 0, count = shape_count(tensor->shape); i < count; i++) {
        double number = tensor_get(tensor, i);
        if (!(number >= least && number <= most)) return refuse(error, tensor->name, "has a number out of its range");
    }
    return true;
}

/* Any list of splits is a tree, if each divides a leaf that there is by then. */
static bool check_trees(const Tensor parts[PARTS], Error *error) {
    int64_t first = 0, splits = shape_count(parts[LEAVES].shape);
    for (int64_t tree = 0; tree < shape_count(parts[SPLIT_COUNTS].shape); tree++) {
        int count = (int)tensor_get(&parts[SPLIT_COUNTS], tree);
        for (int i = 0; i < count && first + i < splits; i++)
            if (tensor_get(&parts[LEAVES], first + i) > i)
                return refuse(error, parts[LEAVES].name, "divides a leaf that its tree lacks");
        first += count;
    }
    return first == splits || refuse(error, parts[SPLIT_COUNTS].name, "does not add up to the splits");
}

static bool check_parts(const Tensor parts[PARTS], int32_t input_count, Error *error) {
    const double ranges[PARTS][2] = {
        [BASE] = {-FLT_MAX, FLT_MAX},    [SPLIT_COUNTS] = {0, MOST_LEAVES - 1}, [INPUTS] = {0, input_count - 1},
        [LEAVES] = {0, MOST_LEAVES - 1}, [THRESHOLDS] = {-INFINITY, INFINITY},  [MISSING_SIDES] = {0, 1},
        [GAINS] = {0, FLT_MAX},          [VALUES] = {-FLT_MAX, FLT_MAX},        [COVERS] = {FLT_MIN, FLT_MAX},
    };
    for (Part part = 0; part < PARTS; part++)
        if (!check_range(&parts[part], ranges[part][0], ranges[part][1], error)) return false;
    return check_trees(parts, error);
}

static void copy_part(void *to, const Tensor *part) {
    assert(part->bytes);
    memcpy(to, part->bytes, (size_t)tensor_bytes(part));
}

bool forest_load(Forest *forest, const TensorFile *tensors, Error *error) {
    Tensor parts[PARTS];
    if (!find_parts(tensors, forest->width, parts, error) || !check_parts(parts, forest->input_count, error))
        return false;
    int64_t trees = shape_count(parts[SPLIT_COUNTS].shape), splits = shape_count(parts[INPUTS].shape);
    if (!forest_reserve(forest, trees, splits + trees, error)) return false;
    for (int64_t i = 0; i < splits; i++)
        forest->splits[i] = (Split){(int32_t)tensor_get(&parts[INPUTS], i), (float)tensor_get(&parts[THRESHOLDS], i),
                                    .leaf = (uint16_t)tensor_get(&parts[LEAVES], i),
                                    .missing_goes_right = tensor_get(&parts[MISSING_SIDES], i) > 0};
    for (int64_t tree = 0; tree < trees; tree++) {
        int count = (int)tensor_get(&parts[SPLIT_COUNTS], tree);
        splits_link(forest->splits + forest->starts[tree], count);
        forest->starts[tree + 1] = forest->starts[tree] + count;
    }
    forest->tree_count = trees;
    copy_part(forest->base, &parts[BASE]);
    copy_part(forest->gains, &parts[GAINS]);
    copy_part(forest->values, &parts[VALUES]);
    copy_part(forest->covers, &parts[COVERS]);
    return true;
}
