/* Rewrites of a whole graph, in the order in which they apply. Each visits an op once, with no recursion. */
#pragma once

#include "engine/graph/graph.h"

/* Folds each activation into the op before it, where nothing else reads that op's result. `kept` is a value that
 * the caller will read; it may be NULL. */
void graph_fuse_activations(Graph *graph, const Value *kept);

/* Reverse-mode autodiff: appends the ops that put the losses' gradient, by each trainable variable, in the lane's flat
 * gradient. */
void graph_differentiate(Graph *graph);
