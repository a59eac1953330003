/* Splitting pairs of dense layers across lanes.
 *
 * Where lanes share a batch by its rows, every gradient and every new weight crosses between cores at every step. In
 * a split pair, a lane has all the rows but only some of the hidden units: their columns of the first kernel and their
 * rows of the second. It alone reads and updates those, and only the pair's input and output cross. */
#pragma once

#include "engine/graph/plan.h"

/* Splits the pairs for which less would cross. It comes after fusing and before differentiation. */
void graph_split_dense_pairs(Graph *graph, int lanes, int64_t batch_rows);
/* Whether that would split any. This may be asked after differentiation too. */
bool graph_has_pair_to_split(const Graph *graph, int lanes, int64_t batch_rows);

/* The value as one lane has it: if it is cut, with that lane's shape and origin. */
Value value_in_lane(const Value *value, int lane, int lanes);
/* Copies of the ops, whose operands are as that lane has them. */
const Op **ops_in_lane(const Op *const *ops, int count, int lane, int lanes, Arena *arena);

/* A split plan wants each lane's columns of a kernel to lie together: were they interleaved with another's, each core
 * would prefetch the other's cache lines. */
typedef struct {
    const Plan *plan;
    char *room; /* for any one variable */
} LaneOrder;
typedef enum { AS_DECLARED, BY_LANE } ElementOrder;

/* Turns a flat buffer, in place, from the other order into the wanted one. */
void split_reorder(const LaneOrder *order, ElementOrder wanted, void *buffer);
