/* Starting a job's ranks with Open MPI's mpirun, on this machine or on those of a hostfile. */
#pragma once

#include "engine/job.h"

/* Reads a hostfile as {name: slots}. It has lines of "NAME" or "NAME slots=N", where # begins a comment. */
json_t *mpirun_read_hosts(const char *path, Error *error);

/* In these two, `hosts` is NULL if the ranks run on this machine. */

/* How many ranks a job may have, or why it can have none. */
RankOffer mpirun_offer(const json_t *hosts);
/* mpirun and its arguments, to put in front of a worker's command. */
json_t *mpirun_wrapper(int ranks, const json_t *hosts);
