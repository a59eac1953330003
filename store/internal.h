/* What the files of store/ share. */
#pragma once

#include "engine/base/sha256.h"
#include "store/history.h"
#include "store/jobs.h"
#include "store/keys.h"
#include "store/order.h"
#include "store/sql.h"
#include "store/store.h"

#include <pthread.h>

#define DATABASE_FILE "traind.db"
#define MODEL_SUFFIX ".safetensors"
#define SCRATCH_FOLDER "scratch"
#define PENDING_FOLDER "pending"
#define SET_ASIDE_FOLDER "set_aside"
#define SET_ASIDE_DATABASE_PREFIX "database_"

/* SQL conditions on a job: it can be claimed, or the supervisor has claimed it. */
#define IS_CLAIMABLE "state = 'queued' AND hold IS NULL"
#define IS_CLAIMED "(state = 'running' OR state = 'queued' AND hold IS 'cluster')"
/* The `hold` of a trial that has finished its sweep's rung and waits for the others. The word is a stored value. */
#define HOLD_FOR_RUNG "round"
/* Assignments for an UPDATE that takes a job from the supervisor. They mark its open Slurm allocation as cancelled. */
#define UNCLAIM                                                                               \
    "hold = NULL, allocations = iif(" IS_CLAIMED                                              \
    " AND json_extract(allocations, '$[#-1].state') IN ('pending', 'running', 'suspended'), " \
    "json_set(allocations, '$[#-1].state', 'cancelled', '$[#-1].reason', NULL), allocations)"

/* The model that a reference led to, at that generation of the database. */
typedef struct {
    uint64_t generation;
    Id reference, model;
} CachedReference;

typedef struct TokenEntry TokenEntry;

typedef struct {
    Id text;
    char hash[SHA256_TEXT_SIZE];
} TokenSecret;

TokenSecret token_secret_create(void);

/* A copy of the tokens, with those of shares, sorted by hash. */
typedef struct {
    pthread_mutex_t mutex;
    TokenEntry *entries;
    size_t count;
} TokenIndex;

struct Store {
    char *folder;
    Path database_file; /* where traind.db leads, if it is a link */
    int lock_descriptor, owner_descriptor;
    StoreLog *log;
    Database *database;
    QueueOrder order;
    TokenIndex tokens;
    _Atomic bool log_may_hold_secret; /* of a webhook whose row is gone */
    pthread_mutex_t reference_mutex;
    CachedReference last_reference;
    struct {
        JobListener *function;
        void *context;
    } listeners[4];
    int listener_count;
};

void store_announce(const Store *store, const char *job, JobChange change);

/* store_open in two steps, for commands that work on the files in between. */
typedef enum { MISSING_DATABASE_REFUSED /* if there are files */, MISSING_DATABASE_CREATED } MissingDatabase;
Store *store_lock(const char *folder, StoreLog *log, Error *error);
bool store_start(Store *store, MissingDatabase policy, Error *error);
/* Refuses a folder that was named by mistake, and whose scratch/ or pending/ store_start would empty. */
bool store_require_data_directory(const Store *store, Error *error);
bool store_create_folders(const Store *store, Error *error);
/* An exclusive flock. `what` is for the error. */
bool store_lock_descriptor(int descriptor, const char *what, Error *error);

/* A resource is what has files: a dataset, a model or an unfinished job. Its id's prefix tells which. */
typedef enum { RESOURCE_DATASET, RESOURCE_MODEL, RESOURCE_JOB, RESOURCE_NONE } ResourceKind;
extern const char *const RESOURCE_FOLDERS[RESOURCE_NONE];
ResourceKind resource_kind(const char *id);
bool resource_has_row(Sql *sql, const char *id);
/* The same, in a transaction of its own. */
bool store_has_row(Store *store, const char *id, Error *error);
/* Verifies the checksums of its files at `path`, which may be those of a copy outside the store. */
bool check_resource(Store *store, const char *id, const char *path, Error *fault);
/* An array of lines: the faults of the database itself, and the provenance files that it names and that are gone. */
json_t *check_records(Store *store, Error *error);
/* It replaces what `to` has. A dataset or a model that is gone, or was deleted meanwhile, is ERROR_NOT_FOUND; a job can
 * do without its folder. If the fault is in reading and not in writing, the code is "unreadable". */
bool copy_resource(Store *from, const Store *to, const char *id, Error *error);
bool copy_file(const char *from, const char *to, Error *error);

/* As path_move, for all that a resource has. */
bool resource_move(const char *from, const char *to, Error *error);

/* To add a resource, move its finished file or folder into place, and commit the transaction that gives it its row. */
bool placement_begin(const Store *store, const char *from, const char *id, Error *error);
bool placement_commit(const Store *store, Sql *sql, const char *id);
/* For a caller that will not try again: it removes the files if the row is sure not to exist. */
bool placement_commit_or_discard(const Store *store, Sql *sql, const char *id);
/* To delete resources, commit the transaction that deletes their rows, release it, and discard them. If that fails or
 * is cut short, the next start does it. */
bool placement_commit_deletion(const Store *store, Sql *sql, const json_t *ids);
void placement_discard(const Store *store, const char *id);
void placement_discard_each(const Store *store, const json_t *ids);
/* Whether it is being added or deleted, or was when the server ended. */
bool placement_is_pending(const Store *store, const char *id);

/* The ids of the resources that have files but no row, and of those in set_aside/. */
json_t *orphans_list(Store *store, Error *error);
json_t *orphans_list_set_aside(const Store *store, Error *error);
Path orphans_set_aside_path(const Store *store, const char *id);
/* Another id of the same kind. */
Id orphans_new_id(const char *like);
/* At the start: deletes or sets aside each orphan, and then calls the next. */
bool orphans_clear(Store *store, Error *error);
/* Moves back what was set aside, has a row, and is missing from its place. */
bool orphans_take_back(Store *store, Error *error);

Path database_file_of(const char *folder);
/* Before the database is opened to write: claims it for this data directory, and sets aside a log that is not its own.
 */
bool database_file_prepare(Store *store, Error *error);
Database *database_file_open_to_read(const Store *store, Error *error);
/* Writes a snapshot, which appears at `path` whole or not at all. */
bool database_file_write(Database *source, const char *path, Error *error);
/* Sets the store's database aside, which must not be open, and puts a snapshot of `source` in its place. */
bool database_file_replace(Store *store, Database *source, Error *error);

/* Whether it has had no migration. False after an error. */
bool schema_is_blank(Database *database, Error *error);
/* Whether it is as release 1.0.0 left it. */
bool schema_is_first(Database *database);
bool schema_upgrade(Database *database, Error *error);
bool schema_require_known(Database *database, Error *error);

/* The rest are parts of a caller's transaction. */

/* Commits, and then brings the index of tokens up to date. */
bool tokens_commit(Store *store, Sql *sql);

/* Records the idempotency key, if there is one, with what its request created. False if another request was first, or
 * on an error. */
bool keys_take(Sql *sql, const RequestKey *key, const char *resource);

void datasets_insert(Sql *sql, const char *id, const char *name, const json_t *description, bool is_implicit);
void models_insert(Sql *sql, const char *id, const char *job, int64_t bytes, const json_t *description);
void models_note_provenance(Sql *sql, const char *id, const char *model_file);
/* Empty if the name has none. */
Id names_current_model(Sql *sql, const char *name);
/* Makes the model the name's current version, which is a new one unless it has been one before, and records that in the
 * name's history. Returns the version. */
int64_t names_point_at(Sql *sql, const char *name, const char *model);
/* Sets ERROR_CONFLICT if an unfinished job needs this dataset or model. */
bool jobs_require_unneeded(Sql *sql, const char *resource);
/* Sets ERROR_CONFLICT if this dataset has an active share. */
bool shares_require_unshared(Sql *sql, const char *dataset);
json_t *jobs_select(Store *store, Sql *sql, const char *id);
bool jobs_not_found(const char *id, Error *error);
/* After the commit, the caller adds the returned key to the store's QueueOrder. */
QueueKey jobs_insert(Sql *sql, const NewJob *job);
/* The next three take a job's row, with "id", "serial", "priority" and "state". Call the second after committing the
 * first. */
void jobs_mark_cancelled(Store *store, Sql *sql, const json_t *job);
void jobs_after_cancelling(Store *store, const json_t *job);
/* Appends the ids of the resources that no longer have a row to `freed`. */
void jobs_delete_rows(Store *store, Sql *sql, const json_t *job, json_t *freed);
json_t *sweeps_select(Sql *sql, const char *id);
/* The trials of a sweep from sweeps_select, best first. */
json_t *sweep_ranking(const json_t *sweep);
void history_append(Sql *sql, int64_t job, HistorySeries series, const json_t *records);
/* Queues the webhook of a job that has just ended, if it has one. */
void outbox_add(Store *store, Sql *sql, const char *id);
