/* What the files of store/ share. */
#pragma once

#include "store/history.h"
#include "store/jobs.h"
#include "store/keys.h"
#include "store/order.h"
#include "store/sql.h"
#include "store/store.h"

#include <pthread.h>

#define DATABASE_FILE "traind.db"
#define MODEL_SUFFIX ".safetensors"

/* Conditions on a job: it waits for the supervisor, or the supervisor has it. */
#define IS_IN_LINE "state = 'queued' AND hold IS NULL"
#define IS_CLAIMED "(state = 'running' OR state = 'queued' AND hold IS 'cluster')"
/* For an UPDATE that takes a job from the supervisor, which ends its allocation if it has one. */
#define UNCLAIM                                                                               \
    "hold = NULL, allocations = iif(" IS_CLAIMED                                              \
    " AND json_extract(allocations, '$[#-1].state') IN ('pending', 'running', 'suspended'), " \
    "json_set(allocations, '$[#-1].state', 'cancelled', '$[#-1].reason', NULL), allocations)"

typedef struct {
    uint64_t edition; /* of the database */
    Id reference, model;
} Resolution;

typedef struct TokenEntry TokenEntry;

/* A copy of the table of tokens, sorted by hash. */
typedef struct {
    pthread_mutex_t mutex;
    TokenEntry *entries;
    size_t count;
} TokenIndex;

struct Store {
    char *folder;
    int lock_descriptor;
    Database *database;
    QueueOrder order;
    TokenIndex tokens;
    pthread_mutex_t resolution_mutex;
    Resolution last_resolution;
    struct {
        JobListener *function;
        void *context;
    } listeners[4];
    int listener_count;
};

void store_announce(const Store *store, const char *job, JobChange change);

/* Renames a finished file or folder to its place, and syncs that. */
bool store_place(const char *from, const char *to, Error *error);
/* Commits a transaction that gives `path` its row, and removes the path if the row is sure not to exist. */
bool store_commit_placed(Sql *sql, const char *path);
/* For a path whose row is gone. If this fails, the next start tries again. */
void store_discard(const char *path);
void store_discard_each(const json_t *paths);

/* Whether it has had no migration. False after an error. */
bool schema_is_blank(Database *database, Error *error);
bool schema_upgrade(Database *database, Error *error);
bool schema_require_current(Database *database, Error *error);

/* Removes the files that have no row. */
bool upkeep_remove_orphans(Store *store, Error *error);

/* The rest are parts of a caller's transaction. */

/* Commits, and then brings the index of tokens up to date. */
bool tokens_commit(Store *store, Sql *sql);

/* Ties the key, if there is one, to a new resource. False if another request was first, or on an error. */
bool keys_take(Sql *sql, const RequestKey *key, const char *resource);

void datasets_insert(Sql *sql, const char *id, const char *name, const json_t *description, bool is_implicit);
void models_insert(Sql *sql, const char *id, const char *job, int64_t bytes, const json_t *description);
/* Empty if the name has none. */
Id names_current_model(Sql *sql, const char *name);
/* Makes the model the name's current version, which is a new one unless it has been one before, and records that in the
 * name's history. Returns the version. */
int64_t names_point_at(Sql *sql, const char *name, const char *model);
/* Sets ERROR_CONFLICT if an unfinished job needs this dataset or model. */
bool jobs_require_unneeded(Sql *sql, const char *resource);
json_t *jobs_select(Store *store, Sql *sql, const char *id);
bool jobs_not_found(const char *id, Error *error);
/* The caller adds the turn to the order, once that is committed. */
Turn jobs_insert(Sql *sql, const NewJob *job);
/* These three take a job's row, with "id", "serial", "priority" and "state". The second follows the first's commit. */
void jobs_mark_cancelled(Store *store, Sql *sql, const json_t *job);
void jobs_after_cancelling(Store *store, const json_t *job);
/* Appends the paths that no longer have a row to `freed`. */
void jobs_delete_rows(Store *store, Sql *sql, const json_t *job, json_t *freed);
json_t *sweeps_select(Sql *sql, const char *id);
/* The trials of what that gives, best first. */
json_t *sweep_ranking(const json_t *sweep);
void history_append(Sql *sql, int64_t job, Series series, const json_t *records);
/* Queues the webhook of a job that has just ended, if it has one. */
void outbox_add(Store *store, Sql *sql, const char *id);
