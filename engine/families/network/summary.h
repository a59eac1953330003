/* A network as JSON for people. job_summary_table, in job.h, prints it as Keras does. */
#pragma once

#include "engine/families/network/optim/recipe.h"
#include "engine/families/network/start.h"

typedef struct {
    json_t *json;
    /* Borrowed parts of it, for what a job adds. */
    json_t **layers;    /* by node; NULL for one that has no row */
    json_t **variables; /* by variable */
} Summary;

/* With where each variable starts, and how the recipe treats it. The caller takes `json`; the rest is in the arena. */
Summary summary_create(const Start *start, const Recipe *recipe, Arena *arena);
