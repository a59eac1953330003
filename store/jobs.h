/* Jobs as clients see them; queue.h has the supervisor's side. One that does not exist is ERROR_NOT_FOUND.
 *
 *   queued ⇄ running → succeeded | failed        queued | running → cancelled
 *
 * Once a job has ended, nothing about it changes. */
#pragma once

#include "store/datasets.h"

typedef struct {
    Id id;
    const json_t *resolved;    /* by job_resolve */
    const json_t *needs;       /* the ids of the datasets and models that the spec names */
    const json_t *webhook;     /* {url, secret}, or NULL */
    const NewDataset *dataset; /* the one that came in the same request, or NULL; both are stored or neither is */
    const char
        *prepared_file;  /* a cache for the worker, which is moved into the job's folder; may be NULL or not exist */
    const json_t *links; /* [{url, token}] of the parties that are other services, or NULL */
} NewJob;

/* ERROR_BUSY if `queue_limit` jobs are waiting already. The first only looks, to save the work of a refused job. */
bool jobs_require_place(Store *store, int64_t queue_limit, Error *error);
bool jobs_submit(Store *store, const NewJob *job, const RequestKey *key, int64_t queue_limit, Error *error);

json_t *jobs_get(Store *store, const char *id, Error *error);
/* The length of the texts that jobs_get would parse; 0 if there is no such job. */
int64_t jobs_count_bytes(Store *store, const char *id, Error *error);
/* Only {state, progress}. */
json_t *jobs_get_status(Store *store, const char *id, Error *error);
json_t *jobs_get_summary(Store *store, const char *id, Error *error);
/* Of a job, its status, or a sweep. */
bool job_has_ended(const json_t *job);

/* A text that is NULL lets every job through. */
typedef struct {
    const char *state, *name, *tag;
    const char *search; /* a part of the name or the id, in any case */
    bool with_spec;
} JobFilter;

json_t *jobs_list(Store *store, const JobFilter *filter, Page page, Error *error);
/* {state: count}, for every state. */
json_t *jobs_count(Store *store, Error *error);

/* Both leave a job that has ended as it is. Stopping one that has never started is ERROR_CONFLICT. */
bool jobs_cancel(Store *store, const char *id, Error *error);
bool jobs_stop(Store *store, const char *id, Error *error);

/* With it go its model, unless that is published, and a dataset that came with a job and that no other job names.
 * ERROR_CONFLICT while it runs, while its sweep has not ended, or while an unfinished job needs that model. */
bool jobs_delete(Store *store, const char *id, Error *error);
