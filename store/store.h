/* The data directory: one SQLite database, and the files that its rows stand for.
 *
 *   traind.db                      rows
 *   datasets/ID/                   a parsed dataset
 *   models/ID.safetensors          a model
 *   models/ID.safetensors.provenance   of a model that was trained here: its rows' fingerprints, and its scores
 *   jobs/ID/                       an unfinished job's checkpoints
 *   scratch/                       what requests in flight are writing
 *   pending/ID                     marks what is being added or deleted
 *   set_aside/                     what was found with no row and no such mark
 *
 * A file is synced into place before its row is committed, and removed after its row is. So a row always has its
 * file, and a crash leaves at worst a marked file with no row, which the next start deletes.
 *
 * Every function of store/ may be called from any thread. Reads never wait for writes. The caller owns all JSON that
 * is returned, and keeps all that it passes. */
#pragma once

#include "engine/base/files.h"

#include <jansson.h>

typedef struct Store Store;

/* For a process that writes a store, which holds users' data and webhook secrets. */
enum { STORE_UMASK = 0077 };

/* Hears of each file that is "set_aside", "taken_back" or "not_recovered". */
typedef void StoreLog(const char *event, const char *path, const char *detail);

/* For a server, which then has the folder to itself. Creates or upgrades the store, and recovers from a crash. */
Store *store_open(const char *folder, StoreLog *log, Error *error);
/* Before store_open, for a folder on a network disk: makes its traind.db a link into another, on a local one. */
bool store_keep_database_in(const char *folder, const char *database_folder, Error *error);
/* For reading, beside a server or without one, and of any released version. It changes nothing. */
Store *store_open_to_read(const char *folder, Error *error);
void store_close(Store *store);

typedef struct {
    char text[64];
} Id;

/* The prefix and 80 random bits. */
Id id_create(const char *prefix);
/* An empty Id for NULL. */
Id id_from_text(const char *text);

/* Absolute paths. The ids must be the store's own, never a client's text. */
Path store_dataset_folder(const Store *store, const char *id);
Path store_model_file(const Store *store, const char *id);
Path store_job_folder(const Store *store, const char *id);
/* One of those three, by the id's prefix. */
Path store_path_of(const Store *store, const char *id);
Path store_scratch_folder(const Store *store);

/* Kept free, so that jobs can end and things can be deleted. */
enum { STORE_MARGIN_BYTES = 16 << 20 };

/* ERROR_NO_SPACE unless the disk would take that much and still have its margin. A read-only disk has no room. */
bool store_require_room(const Store *store, int64_t bytes, Error *error);
/* As that with no bytes, and also if permissions forbid writing what a job writes. */
bool store_require_writable(const Store *store, Error *error);
int64_t store_free_bytes(const Store *store);

typedef enum {
    JOB_CHANGE_QUEUED,
    JOB_CHANGE_PROGRESS,
    JOB_CHANGE_TOLD_TO_STOP,
    JOB_CHANGE_ENDED, /* or deleted */
} JobChange;

/* Called after each commit that changes a job, on the thread that made it. It must be quick and leave the store
 * alone. Listeners are added before any thread starts, and stay until the store is closed. */
typedef void JobListener(void *context, const char *job, JobChange change);
void store_listen(Store *store, JobListener *listener, void *context);

/* One page of a list, newest first: {"data", "next"}. A page of very large items may be shorter than its limit. */
typedef struct {
    int64_t after; /* the "next" of the page before, or INT64_MAX */
    int limit;
} Page;
