/* Gradient boosting on a binned table (Friedman, 2001): each round adds one tree, which takes a Newton step on the
 * loss. The forest is a function of the table, the objective and the settings: not of the threads or the processor. */
#pragma once

#include "engine/families/trees/forest.h"
#include "engine/families/trees/spec.h"
#include "engine/graph/op_kinds.h"
#include "engine/prepare/labels.h"

typedef struct {
    LossKind loss;
    int64_t width;               /* of the outputs */
    const Labels *labels;        /* only its values, weights and offsets are read */
    int64_t label_width;         /* `width`, or 1 for a class's index */
    RowSet rows;                 /* for each row of the table, its row of the labels */
    const double *class_weights; /* may be NULL */
    double quantile;             /* of that loss */
} Objective;

/* spec.h and its table say what most of these mean. */
typedef struct {
    TreeShape shape;
    GainKind gain;
    double learning_rate;
    int max_leaves, max_depth; /* a depth of 0 is no limit */
    int64_t min_leaf_rows;
    double row_share, column_share;
    double l1, l2;
    double noise;
    const int8_t *monotone; /* by input: 1, −1 or 0; NULL for none. Only for a width of 1. */
    uint64_t seed;
} BoosterSettings;

typedef struct Booster Booster;

/* Starts a forest at the best constant. It borrows the table, the labels and the team, and lives in the arena. Later
 * errors go to the same `error`. */
Booster *booster_open(const BinnedTable *table, Objective objective, BoosterSettings settings, Team *team, Arena *arena,
                      Error *error);
/* Adds one tree. */
bool booster_advance(Booster *booster);
Forest *booster_forest(Booster *booster);
/* After its forest was given other trees, as by forest_load: the caller fills these with their outputs on the table's
 * rows, [rows, width], and boosting goes on from there. */
float *booster_restart(Booster *booster);

/* Of the table's rows, with all the trees so far. */
double booster_loss(Booster *booster);

/* Of one row's weighted loss, by each output. */
typedef struct {
    const float *gradients, *hessians; /* [width] */
} Derivatives;

Derivatives booster_derivatives(Booster *booster, int64_t row);

/* What a booster takes, beyond its table and its forest. */
int64_t booster_memory_bytes(int64_t rows, int64_t inputs, int64_t width, const BoosterSettings *settings);
