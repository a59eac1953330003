/* The command lines of srun, squeue and scancel, and the parsing of their output.
 *
 * Each worker is one Slurm job. traind calls that an allocation, since "job" is taken, and finds it by the unique name
 * that it gave it. An allocation's status is {id, state, reason, nodes}. */
#pragma once

#include "engine/base/error.h"

#include <jansson.h>
#include <stdint.h>

/* Checks that Slurm's commands are installed, and that the operator's options for srun can work. */
bool slurm_check(const json_t *options, Error *error);

/* Removes the variables that would change what Slurm's commands and mpirun do: those that describe a Slurm job which
 * the server itself runs in, and a user's preferences for squeue and scancel. Call it before any thread starts. */
void slurm_clean_environment(void);

typedef struct {
    const char *name; /* of the allocation */
    int64_t tasks, threads;
    int64_t planned_bytes; /* of all the tasks together */
    int64_t input_bytes;   /* of the files that each task maps */
    int64_t node_bytes;    /* the memory that a node offers */
    bool needs_gpu;
} SlurmRequest;

/* srun and its arguments, to put in front of a worker's command. The operator's `options` override the request. */
json_t *slurm_wrapper(SlurmRequest request, const json_t *options);

/* These two block until Slurm's controller answers, so the server runs them in a child process. The status is {} if
 * Slurm knows no such job. */
json_t *slurm_query(const char *name, Error *error);
bool slurm_cancel(const char *name, Error *error);

/* For a worker: the status of the allocation that it runs in, or NULL outside Slurm. */
json_t *slurm_current_status(void);
