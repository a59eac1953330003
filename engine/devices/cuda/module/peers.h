/* The GPUs of a distributed job's other ranks, over NCCL, which is loaded only for such a job.
 *
 * Sums go on a stream of their own, so that they travel while the context's stream goes on with the backward pass.
 * Events tie the two together, and a CUDA graph captures both. All ranks make the same calls in the same order. */
#pragma once

#include "engine/devices/cuda/module/context.h"

/* If NCCL does not load, the error says why. */
bool peers_load(Error *error);
/* Connects the context's GPU to the others, unless it is already. If one rank cannot begin to, all have a fault. */
void peers_join(GpuContext &context, const Communicator &ranks);
/* After every graph that has captured a sum is gone. */
void peers_free(Peers *peers);

/* Sums over the ranks, in place, once the work so far is done. A rank that has no `terms` adds zeros. */
void peers_begin_sum(GpuContext &context, void *elements, ElementType type, int64_t count, bool has_terms);
/* Later work comes after all the sums that have begun. */
void peers_await_sums(GpuContext &context);

/* These two go between the hosts. */
bool all_ranks_have(const Communicator &ranks, bool condition);
int64_t value_of_leader(const Communicator &ranks, int64_t value);
