/* Decides whether a job's model is published. With `if_better`, it is first compared with the name's live model, by a
 * child process that the caller runs. */
#pragma once

#include "store/queue.h"

/* A zeroed one has compared nothing. */
typedef struct {
    Id model;         /* the name's live model, or empty if it has none */
    bool is_finished; /* it then has a verdict or a fault */
    json_t *verdict;  /* see job_compare */
    Error fault;
} Comparison;

/* Fills `publication`, which borrows from the arguments, and writes all of `result.publish` but its version. `publish`
 * is that section of the spec. False after an error, or if `comparison->model` must be compared first. */
bool publishing_decide(Store *store, const json_t *publish, Comparison *comparison, json_t *result,
                       Publication *publication, Error *error);
/* The child's task (see worker.h), less its spec and its paths. NULL after an error. */
json_t *publishing_comparison_task(Store *store, const char *job, const Comparison *comparison, Error *error);
