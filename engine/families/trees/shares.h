/* Dealing work to the members of a team. */
#pragma once

#include "engine/base/team.h"

typedef struct {
    int64_t first, end;
} Share;

/* One of `count` nearly equal runs of `total` items. */
static inline Share share_of(int64_t total, int64_t index, int64_t count) {
    return (Share){total * index / count, total * (index + 1) / count};
}

/* Work of fewer cycles than this is over before the others have heard of it. */
enum { LEAST_SHARED_CYCLES = 30000 };

/* How many members should share work of about so many cycles: all of them, or one. */
static inline int members_for(const Team *team, int64_t cycles) {
    return cycles < LEAST_SHARED_CYCLES ? 1 : team_size(team);
}

static inline void run_members(Team *team, int members, TeamWork *work, void *context) {
    if (members > 1)
        team_run(team, work, context);
    else
        team_run_alone(work, context);
}
