/* The rows of a growing tree, kept together by leaf. A team leaves them in no fixed order. */
#pragma once

#include "engine/families/trees/histograms.h"

/* A leaf's rows are a run of one of two lists, and its children's the same run of the other. */
typedef struct {
    int list;
    int64_t first, count;
} LeafRows;

typedef struct {
    const BinnedTable *table;
    Team *team;
    int32_t *lists[2];
} Partition;

bool partition_open(Partition *partition, const BinnedTable *table, Team *team, Arena *arena, Error *error);
/* Starts a tree, and gives its root's rows. */
LeafRows partition_draw(Partition *partition, const RowState *state, const RowKernels *kernels, Bag bag);
/* Gives the left child's rows and the right one's. The parent's stay as they are until a child is split. */
void partition_split(Partition *partition, LeafRows parent, const Split *split, LeafRows children[2]);

static inline Indices partition_rows(const Partition *partition, LeafRows rows) {
    return (Indices){partition->lists[rows.list] + rows.first, rows.count};
}
