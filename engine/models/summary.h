/* A design as JSON for people. job_summary_table, in job.h, prints it as Keras does. */
#pragma once

#include "engine/models/design.h"

typedef struct {
    json_t *json;
    /* Borrowed parts of it, for what a job adds. */
    json_t **layers;    /* by node; NULL for one that has no row */
    json_t **variables; /* by variable */
} Summary;

Summary summary_create(const Design *design);
void summary_free(Summary *summary);
