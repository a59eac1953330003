/* The supervisor's side of a job: claim it, record what its worker reports, and end it or put it back.
 *
 * A client may cancel a job at any moment. What is then said about it here is dropped, which is no error. */
#pragma once

#include "store/store.h"

/* So much of the memory of each of so many GPUs, one for each rank. */
typedef struct {
    int64_t bytes, count;
} GpuNeed;

/* What a job needs over all its ranks, or what the machine has free. */
typedef struct {
    int64_t threads, memory_bytes;
    GpuNeed gpus;
} Capacity;

/* Takes the first job in the queue, if it fits in `room`. No job overtakes it, so a large one is never starved; but
 * those that need more of the GPUs than there is room for are passed over. Unless it `starts_now`, it shows as queued
 * until an update says that it has started. Returns NULL, or {id, threads, memory_bytes, gpu_bytes, attempts, deaths,
 * must_stop, pause_epoch, progress, allocations, spec, needs, parties}. */
json_t *queue_claim(Store *store, Capacity room, bool starts_now, Error *error);
/* That of the first job in the queue that needs a GPU; zeros if none does. */
GpuNeed queue_first_gpu_need(Store *store, Error *error);

typedef enum { CLIENT_NO_COMMAND, CLIENT_STOP, CLIENT_CANCEL } ClientCommand;

/* Whether a client has stopped or cancelled a job since it was claimed. */
ClientCommand queue_client_command(Store *store, const char *job, Error *error);

/* What a worker has reported since the last time. Any member may be NULL. */
typedef struct {
    bool has_started;                                    /* of a job that was claimed to start later */
    bool is_restarted;                                   /* the stored history goes first */
    json_t *epochs, *steps;                              /* are appended */
    json_t *progress, *summary, *warnings, *allocations; /* replace what is stored */
} JobUpdate;

/* It does not wait for the disk: what a power cut loses, the next worker reports again. */
bool queue_record(Store *store, const char *job, const JobUpdate *update, Error *error);

typedef enum { RELEASE_PLAIN, RELEASE_AFTER_DEATH, RELEASE_UNTIL_NEXT_RUNG, RELEASE_UNTIL_DISK_HAS_ROOM } Release;

/* Puts the job back into the queue, with its checkpoints. `disk_fault` is read only with RELEASE_UNTIL_DISK_HAS_ROOM:
 * the job then shows it as a warning, and queue_claim passes it over for a while. */
bool queue_release(Store *store, const char *job, Release release, const Error *disk_fault, Error *error);
/* Whether there is such a job. No announcement comes when its wait is over. */
bool queue_has_paused_jobs(Store *store, Error *error);

/* The model of a job that has trained. It has left the job's folder if a try at queue_succeed has failed. */
Path queue_trained_file(const Store *store, const char *job);

typedef struct {
    const char *name;
    bool is_wanted;       /* false if the model lost its comparison */
    const char *compared; /* the id of the model that it was compared with, "" for none, or NULL if any will do */
} Publication;

typedef struct {
    json_t *result; /* its "publish" gets the "version" */
    const json_t *spec;
    const json_t *description;      /* of the model, which is in the job's folder */
    const Publication *publication; /* may be NULL */
} JobSuccess;

/* Each of these is one transaction, with the job's webhook, and may be repeated after an error. A publication is
 * ERROR_CONFLICT if its name has moved on since the comparison. */
bool queue_succeed(Store *store, const char *job, const JobSuccess *success, Error *error);
bool queue_fail(Store *store, const char *job, const Error *cause, Error *error);
