/* The settings of boosted trees. The table in family.c says what each means. */
#pragma once

#include "engine/families/trees/inputs/spec.h"

typedef enum { SHAPE_LEAF_WISE, SHAPE_SYMMETRIC, SHAPE_RANDOMIZED } TreeShape;
typedef enum { GAIN_HESSIAN, GAIN_ROWS } GainKind;

/* The family's check sets all that is left out. */
typedef struct {
    ModelSpec base;
    OptionalChoice shape; /* a TreeShape */
    OptionalNumber learning_rate;
    OptionalInteger max_leaves, max_depth, min_leaf_rows, bins;
    OptionalNumber row_share, column_share;
    OptionalChoice gain; /* a GainKind */
    OptionalNumber noise;
    MAP_OF(int64_t) monotone;
    const TreeInputSpec *inputs;
} TreesSpec;

/* With all left out but the shape. */
TreesSpec *trees_spec_new(TreeShape shape, Arena *arena);
