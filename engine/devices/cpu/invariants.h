/* Ops that read no row, such as the factoring of a Gaussian process's kernel. While the variables are frozen they give
 * the same in every pass, so they run once, for all the lanes, and their results get memory outside the workspaces. */
#pragma once

#include "engine/graph/binding.h"

/* By position in the plan, in the executor's arena. NULL if there are none, and after an error. */
const bool *invariants_find(Executor *executor);
