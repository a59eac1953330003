/* A network as JSON for people. job_summary_table, in job.h, prints it as Keras does. */
#pragma once

#include "engine/families/network/optim/recipe.h"
#include "engine/families/network/start.h"

typedef struct {
    json_t *json;
    json_t **layers; /* by node: its row in that, or NULL */
} Summary;

/* With where each variable starts, and how the recipe treats it. The caller takes `json`; the rest is in the arena. */
Summary summary_create(const Start *start, const Recipe *recipe, Arena *arena);
