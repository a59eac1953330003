/* Decides where a job's worker runs. The worker's command is always `traind worker FILE`. To run it elsewhere, or as
 * several ranks, the launcher puts a wrapper command in front of that: srun or mpirun. */
#pragma once

#include "engine/job.h"
#include "store/store.h"

typedef enum { LAUNCHER_LOCAL, LAUNCHER_SLURM } LauncherKind;

typedef struct {
    LauncherKind kind;
    const json_t *slurm_options; /* of --slurm-option; may be NULL */
    const json_t *hosts;         /* of --hostfile, as in mpirun.h; may be NULL */
    int64_t node_bytes;          /* of --job-memory */
} Launcher;

/* Sets the kind from the text of --launcher, and checks that this machine has what it needs. It changes the process's
 * environment, so call it before any thread starts. */
bool launcher_prepare(Launcher *launcher, const char *name, Error *error);
/* How many ranks a job may have, or why it can have none. */
RankOffer launcher_offer_ranks(const Launcher *launcher);

/* Whether a job of so many ranks runs on the machines of --hostfile. */
static inline bool launcher_uses_hosts(const Launcher *launcher, int64_t ranks) {
    return launcher->hosts && ranks > 1;
}

/* The wrapper for a job from queue_claim, as an array of words; NULL if its worker is a plain child of the server.
 * `allocation` is the name that the job is to have in Slurm. child.h says what a wrapper must do. */
json_t *launcher_wrapper(const Launcher *launcher, const Store *store, const json_t *claim, const char *allocation);

/* Why a worker has exited, which decides what becomes of its job. */
typedef enum {
    ENDING_UNKNOWN,     /* Slurm has not said yet: ask again later */
    ENDING_AS_REPORTED, /* the worker's own result or error holds; with neither, it crashed */
    ENDING_INTERRUPTED, /* preempted, or its node failed: the job is queued again, and no crash is counted */
    ENDING_CANCELLED,   /* by scancel */
    ENDING_REFUSED,     /* Slurm rejected the request */
    ENDING_TIMED_OUT,   /* at Slurm's time limit, which counts as a crash unless the job has saved a new step */
} Ending;
