/* Finding damage in a stored model or dataset before any of it is sent. These read whole files, so they are not for an
 * I/O thread. Damage is ERROR_INTERNAL, with the code "damaged_model" or "damaged_dataset". */
#pragma once

#include "api/routes.h"
#include "engine/model.h"

#include <pthread.h>

/* The large datasets that were last found intact, so that paging through one does not read all of it for each page. */
typedef struct {
    pthread_mutex_t mutex;
    struct VerifiedDataset {
        Id id;
        int64_t changed_at; /* the latest change to its files, in nanoseconds */
        double expires_at;  /* by clock_seconds() */
    } entries[8];
    size_t next;
} VerifiedDatasets;

typedef struct {
    int64_t bytes, changed_at;
} FileStats;

/* Of a file, or of all the files in a folder. Zero if there is none. It reads no content, so any thread may call it. */
FileStats file_stats(const char *path);

/* Opens a stored dataset whose cells match their checksums. */
Dataset *integrity_open_dataset(Request *request, const char *id, const char *folder);
/* Compares uploaded weights with their recorded hash. Any other id passes. */
bool integrity_verify_upload(Store *store, const char *id, Error *error);
/* Runs a task that loads the stored model `resource_id`, and so verifies it. It adds "model" to the task, and frees
 * it. */
json_t *integrity_run_model_task(Request *request, json_t *task);
/* model_load for a stored model, where a file that does not load is damage and not a mistake of the request's. */
Model *integrity_load_model(const char *path, Error *error);
