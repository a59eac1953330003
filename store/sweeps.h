/* Sweeps. Their trials are jobs, and all that a sweep says follows from those until it ends; then nothing about it
 * changes. One that does not exist is ERROR_NOT_FOUND. */
#pragma once

#include "store/jobs.h"

typedef struct {
    Id id;
    const json_t *resolved; /* by sweep_resolve */
    const json_t *needs;    /* the ids of the datasets and models that any trial names */
    const json_t *webhook;  /* of each trial; may be NULL */
} NewSweep;

/* Queues all its trials, or none. ERROR_BUSY if then more than `queue_limit` jobs would be waiting. */
bool sweeps_submit(Store *store, const NewSweep *sweep, const RequestKey *key, int64_t queue_limit, Error *error);

json_t *sweeps_get(Store *store, const char *id, Error *error);
json_t *sweeps_list(Store *store, Page page, bool with_trials, Error *error);

/* Cancels the trials that have not ended. It leaves a sweep that has ended as it is. */
bool sweeps_cancel(Store *store, const char *id, Error *error);
/* With it go its trials, as by jobs_delete. ERROR_CONFLICT while it runs. */
bool sweeps_delete(Store *store, const char *id, Error *error);

/* For the supervisor, after any change to a job: each sweep whose trials have all ended or paused begins its next
 * rung, or ends. It keeps no state outside the database, so a crash between a trial's change and this call loses
 * nothing. */
bool sweeps_advance(Store *store, Error *error);
