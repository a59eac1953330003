/* Work that is cut into a fixed number of pieces, the team's members, and the threads that run them.
 *
 * Any thread may run any member, and one thread may run them all, so a result follows from the team's size alone. The
 * members of a run must therefore never wait for each other: work that has stages takes a run for each. One thread at a
 * time drives a team, and always runs member 0 itself. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/memory.h"

typedef struct Team Team;
typedef void TeamWork(void *context, int member);

/* Teams that are made from now on have no more threads than this, their drivers included. At first there is no limit.
 */
void team_limit_threads(int cores);
int team_thread_limit(void);

/* Its threads end with the arena. A team of one starts none. */
Team *team_create_in(Arena *arena, int size, Error *error);
int team_size(const Team *team);
/* Whether all the other threads are resting just now, or there are none. It is for work whose result is the same
 * however it is cut. */
bool team_is_alone(const Team *team);

/* Returns when every member has run, and their writes are visible to all. The work runs with denormals flushed to zero,
 * as they are many times slower. */
void team_run(Team *team, TeamWork *work, void *context);
/* Only member 0's part, on the calling thread, for work too small to wake the others. */
void team_run_alone(TeamWork *work, void *context);
/* For memory that another member has written and will write again. Read alone, a cache line becomes shared, and that
 * member's next store must wait until the sharers are told: five times as long, on AMD's Zen, as fetching a line that
 * has moved here whole. Storing to it moves it. Nobody else may be using these bytes. */
void team_claim(const void *memory, int64_t bytes);
