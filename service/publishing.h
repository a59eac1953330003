/* Decides whether a job's model is published. With `if_better`, the name's current model is first scored on the job's
 * validation rows, by a child process that the caller runs. */
#pragma once

#include "store/queue.h"

/* A zeroed one has scored nothing. */
typedef struct {
    Id model;       /* the name's current model, or empty if it has none */
    bool is_scored; /* it then has metrics or a fault */
    json_t *metrics;
    Error fault;
} Comparison;

/* Fills `publication`, which borrows from the arguments, and writes all of `result.publish` but its version. `publish`
 * is that section of the spec. False after an error, or if `comparison->model` must be scored first. */
bool publishing_decide(Store *store, const json_t *publish, Comparison *comparison, json_t *result,
                       Publication *publication, Error *error);
