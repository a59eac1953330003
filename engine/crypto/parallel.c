#include "engine/crypto/parallel.h"

#include <stdatomic.h>

typedef struct {
    ItemWork *work;
    const void *context;
    int64_t count;
    atomic_int_fast64_t next;
    atomic_bool has_failed;
} Loop;

static void take_items(void *context, int member) {
    (void)member;
    Loop *loop = context;
    for (int64_t item = loop->next++; item < loop->count && !loop->has_failed; item = loop->next++)
        if (!loop->work(loop->context, item)) loop->has_failed = true;
}

bool parallel_for(Team *team, int64_t count, ItemWork *work, const void *context) {
    Loop loop = {work, context, count};
    if (team && count > 1)
        team_run(team, take_items, &loop);
    else
        take_items(&loop, 0);
    return !loop.has_failed;
}
