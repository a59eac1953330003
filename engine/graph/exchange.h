/* Sums a plan's gradient over the lanes and the ranks, into the first lane's buffer, and leaves zeros in the others'.
 *
 * It goes in buckets. Each leaves as soon as the backward pass has finished it, and travels during the ops that
 * remain. A small model is one bucket, since more messages would only add their latency. */
#pragma once

#include "engine/base/team.h"
#include "engine/comm/ranks.h"
#include "engine/graph/plan.h"

typedef struct Exchange Exchange;

/* `gradients` has a flat buffer for each of the team. */
Exchange *exchange_create(const Plan *plan, Team *team, void *const *gradients, Ranks *ranks, Error *error);
void exchange_free(Exchange *exchange);

/* Every lane calls this after each op of its last chunk. After the plan's last op, the sum is complete. */
void exchange_after_op(Exchange *exchange, int lane, int position);
