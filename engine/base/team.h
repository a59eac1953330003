/* A fixed team of threads that run one function together. The caller is member 0; one thread drives a team. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/memory.h"

typedef struct Team Team;
typedef void TeamWork(void *context, int member);

/* Its threads end with the arena. A team of one starts none. */
Team *team_create_in(Arena *arena, int size, Error *error);
int team_size(const Team *team);

/* Returns when every member has. The work runs with denormals flushed to zero, as they are many times slower. */
void team_run(Team *team, TeamWork *work, void *context);
/* Only member 0's part, on the calling thread, for work too small to wake the others. */
void team_run_alone(TeamWork *work, void *context);
/* For memory that another member has written and will write again. Read alone, a cache line becomes shared, and that
 * member's next store must wait until the sharers are told: five times as long, on AMD's Zen, as fetching a line that
 * has moved here whole. Storing to it moves it. Nobody else may be using these bytes. */
static inline void team_claim(const void *memory, int64_t bytes) {
    for (volatile char *line = (volatile char *)memory; line < (const char *)memory + bytes; line += CACHE_LINE)
        *line = *line;
}

/* Inside the work: waits for all members, and makes their writes visible. */
void team_barrier(Team *team, int member);
