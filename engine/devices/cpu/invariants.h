/* Ops that read no row, such as the factoring of a Gaussian process's kernel. While the variables are frozen they give
 * the same in every pass, so they run once, for all the lanes, and their results get memory outside the workspaces. */
#pragma once

#include "engine/graph/binding.h"

/* By position in the plan, in the executor's arena. NULL if there are none, and after an error. */
const bool *invariants_find(Executor *executor);
/* Likewise, for an executor that may share a lone row among its lanes. The room costs nothing until it is filled. */
PackedKernel *invariants_reserve_kernels(Executor *executor);
