/* The operator's --slurm-option words, an array of texts that may be NULL, read the way srun will read them. */
#pragma once

#include "engine/base/error.h"

#include <jansson.h>

/* Refuses those with which no job could work. */
bool slurm_options_check(const json_t *options, Error *error);

/* srun refuses a command line that asks for one resource in two ways, so traind leaves its own request out. */
typedef struct {
    bool sets_cpus, sets_memory, sets_gpus;
} SlurmOverrides;

SlurmOverrides slurm_options_overrides(const json_t *options);
