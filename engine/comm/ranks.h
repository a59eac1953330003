/* The processes that share one job, over MPI. Rank 0 leads: it alone takes commands, reports, and writes files.
 *
 * Every rank makes the same calls in the same order, on the thread that joined. NULL stands for a job of one process,
 * for which they do nothing. Every sum is taken in the order of the ranks, so its bits depend neither on where they run
 * nor on how MPI is tuned, as those of MPI_Allreduce may. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/element.h"

typedef struct Ranks Ranks;
struct Transport;

/* What can be started here. Zeroed, it sets no limit. */
typedef struct {
    const char *obstacle; /* why no job can have ranks; NULL if one can */
    int64_t slots;        /* the most ranks of a job */
    int64_t per_machine;  /* the most that share one machine */
} RankOffer;

/* Whether this traind has its MPI module. */
bool ranks_are_built(void);
/* Why no job can have ranks, be it the offer or the lack of that module; NULL if one can. */
const char *ranks_obstacle(RankOffer offer);
/* In a process that mpirun or srun has started. A process joins only once. */
Ranks *ranks_join(Error *error);
/* The same over another transport than MPI's. */
Ranks *ranks_join_over(const struct Transport *transport);
/* Waits for the others. */
void ranks_leave(Ranks *ranks);

int ranks_count(const Ranks *ranks);
int ranks_own(const Ranks *ranks);

static inline bool ranks_lead(const Ranks *ranks) {
    return ranks_own(ranks) == 0;
}

/* All get the leader's bytes. */
void ranks_broadcast(Ranks *ranks, void *bytes, int64_t length);
/* If any rank has an error, all get that of the first, and false. */
bool ranks_agree(Ranks *ranks, Error *error);
/* Rank r brings the rows from count·r/ranks up to the next rank's, and all get all. They take less than 2 GiB. */
void ranks_all_gather(Ranks *ranks, void *rows, int64_t count, int64_t row_bytes);
/* For a few numbers, where only the latency counts. */
void ranks_sum(Ranks *ranks, double *numbers, int64_t count);
/* Each flag is set if it is in any rank. */
void ranks_any(Ranks *ranks, bool *flags, int64_t count);

/* An all-reduce of many numbers, in place, that goes on beside other work and can be taken again and again. Each rank
 * adds up one piece (a reduce-scatter) and sends it to the others (an all-gather). So it sends less than twice the
 * numbers, however many ranks there are. */
typedef struct AllReduce AllReduce;

/* The elements are of a floating type, and take less than 2 GiB. It needs as much memory again. */
AllReduce *all_reduce_create(Ranks *ranks, Arena *arena, ElementType type, void *elements, int64_t count, Error *error);
/* From now until it is done, the elements are not the caller's to touch. */
void all_reduce_begin(AllReduce *sum);
/* Does what needs no waiting, and returns whether it is done. Ranks may call it as often as each likes. */
bool all_reduce_advance(AllReduce *sum);
