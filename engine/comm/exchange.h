/* Data parallelism: the ranks run each of an executor's passes together, their lanes sharing its rows. */
#pragma once

#include "engine/comm/ranks.h"
#include "engine/graph/executor.h"

/* From then on every rank gets the whole loss, gradient and results of each pass. With NULL the executor works alone
 * again. Its plan must not be split. All the ranks join together, since a GPU then connects to the others. */
bool exchange_join(Executor *executor, Ranks *ranks, Error *error);
