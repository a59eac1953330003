/* Chooses the splits of one tree. */
#pragma once

#include "engine/families/trees/partition.h"

typedef struct Grower Grower;

/* What one round's tree is grown from. */
typedef struct {
    int64_t index;
    uint64_t key;
    Bag bag;
    RowSums sums; /* of all the rows */
} Round;

/* Keeps a leaf with next to no curvature from taking a step with no bound. */
static inline double effective_l2(const BoosterSettings *settings) {
    return fmax(settings->l2, 1e-3);
}

Grower *grower_open(const BinnedTable *table, const RowState *state, const BoosterSettings *settings, Team *team,
                    Arena *arena, Error *error);
/* The tree has no values or covers yet. It and its leaves' rows last until the next one. */
Tree grower_grow(Grower *grower, const Round *round);
/* Those in the bag, in no fixed order. */
Indices grower_leaf_rows(const Grower *grower, int leaf);

int64_t grower_memory_bytes(int64_t rows, int64_t inputs, int64_t summed_gradients, const BoosterSettings *settings);
