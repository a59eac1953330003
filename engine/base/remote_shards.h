/* The shards of a job's data that are on other machines. Each of those runs the same job on its own shard, and makes
 * the same calls in the same order, as the ranks of MPI do. Nothing else passes between them.
 *
 * A call that fails sets the job's error, and then it and all later ones leave the values as they are. So a stage runs
 * to its end on its own shard, and checks once. */
#pragma once

#include "engine/base/name_map.h"

/* No level, word or class leaves a shard unless so many of its rows have it, and no mean of fewer values does. */
enum { LEAST_SHARED_ROWS = 10 };

typedef struct {
    const char *subject; /* for people: "row counts" */
    double *values;
    int64_t count;
    /* No shard's value is larger in size, and the sum is then good to 2^−55 of this. With 0 it is good to 1e-33
     * for values up to 1e40, at four times the cost. Where some value is out of bounds, every sum is NaN. */
    double bound;
    bool is_coarse; /* with a bound: 2^−23 of it will do, at half the cost */
} RemoteSum;

typedef struct {
    void *context;
    int count; /* of all the shards, with this one */
    void (*sum)(void *context, RemoteSum sum);
    /* The distinct items of all the shards' arrays, in the order of the shards. Unlike a sum it hides nothing. */
    json_t *(*unite)(void *context, const char *subject, const json_t *items);
} RemoteShards;

/* With NULL for the shards, these take the one on this machine to be all. */

static inline void remote_sum(const RemoteShards *remote, const char *subject, double *values, int64_t count) {
    if (remote && count > 0) remote->sum(remote->context, (RemoteSum){subject, values, count});
}

/* Whether it holds for some shard. */
bool remote_any(const RemoteShards *remote, bool holds);

/* Replaces a shard's rows by name with the sums of all the shards' for the names that they may share. Of those, each
 * offers its commonest `most`. `labels`, which may be NULL, has each name as it is to be shown, such as the number 1
 * for "1", and is kept in step. */
typedef struct {
    const char *subject;
    NameMap *counts;
    int64_t most;
    json_t *labels;
} RemoteCounts;

enum { MOST_SHARED_NAMES = 100000 };

void remote_sum_counts(const RemoteShards *remote, RemoteCounts counted, Arena *arena);
