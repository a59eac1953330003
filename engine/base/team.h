/* A fixed team of threads that run one function together. The caller is member 0; one thread drives a team. */
#pragma once

#include "engine/base/error.h"

typedef struct Team Team;
typedef void TeamWork(void *context, int member);

/* A team of one starts no thread. */
Team *team_create(int size, Error *error);
void team_free(Team *team);
int team_size(const Team *team);

/* Returns when every member has. The work runs with denormals flushed to zero, as they are many times slower. */
void team_run(Team *team, TeamWork *work, void *context);
/* Inside the work: waits for all members, and makes their writes visible. */
void team_barrier(Team *team);
