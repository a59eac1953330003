/* The tables. A store's version is the number of migrations that it has had; a released one is never edited. */
#include "engine/base/memory.h"
#include "store/internal.h"

#include <stdio.h>

/* AUTOINCREMENT, so that a serial, which is also a cursor, is never used twice. */
static const char VERSION_1[] =
    "CREATE TABLE datasets ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT,"
    "  is_implicit INTEGER NOT NULL," /* it came with a job, and goes with the last job that names it */
    "  created_at TEXT NOT NULL, description JSON TEXT NOT NULL);"

    /* What changes often, and what a list shows. */
    "CREATE TABLE jobs ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT,"
    "  state TEXT NOT NULL CHECK (state IN ('queued', 'running', 'succeeded', 'failed', 'cancelled')),"
    "  threads INTEGER NOT NULL, memory_bytes INTEGER NOT NULL," /* of all its ranks together */
    "  gpu_bytes INTEGER NOT NULL,"                              /* 0 if it needs no GPU */
    "  priority INTEGER NOT NULL, device TEXT, dataset TEXT,"
    "  attempts INTEGER NOT NULL DEFAULT 0, deaths INTEGER NOT NULL DEFAULT 0, must_stop INTEGER NOT NULL DEFAULT 0,"
    /* Why a queued job cannot be claimed: a cluster has it pending, or it waits for the rest of its sweep's rung. */
    "  hold TEXT CHECK (hold IN ('cluster', 'round')), allocations JSON TEXT NOT NULL DEFAULT '[]',"
    "  sweep TEXT, pause_epoch INTEGER NOT NULL DEFAULT 0,"
    "  model TEXT, created_at TEXT NOT NULL, started_at TEXT, finished_at TEXT,"
    "  tags JSON TEXT NOT NULL, progress JSON TEXT, error JSON TEXT, result JSON TEXT,"
    "  warnings JSON TEXT NOT NULL, training_warnings JSON TEXT);"
    "CREATE INDEX jobs_by_state ON jobs (state);"
    "CREATE INDEX jobs_by_name ON jobs (name) WHERE name IS NOT NULL;"
    "CREATE INDEX jobs_by_turn ON jobs (priority DESC, serial, gpu_bytes) WHERE " IS_CLAIMABLE ";"
    "CREATE INDEX jobs_by_sweep ON jobs (sweep, finished_at, hold) WHERE sweep IS NOT NULL;"
    "CREATE INDEX jobs_by_end ON jobs (finished_at) WHERE finished_at IS NOT NULL;"

    /* The page asks for these all the time, and counting rows takes longer the more there are. */
    "CREATE TABLE job_counts (state TEXT PRIMARY KEY, count INTEGER NOT NULL DEFAULT 0);"
    "INSERT INTO job_counts (state) VALUES ('queued'), ('running'), ('succeeded'), ('failed'), ('cancelled');"
    "CREATE TRIGGER count_new AFTER INSERT ON jobs BEGIN"
    "  UPDATE job_counts SET count = count + 1 WHERE state = new.state; END;"
    "CREATE TRIGGER count_changed AFTER UPDATE OF state ON jobs BEGIN"
    "  UPDATE job_counts SET count = count + (state = new.state) - (state = old.state); END;"
    "CREATE TRIGGER count_deleted AFTER DELETE ON jobs BEGIN"
    "  UPDATE job_counts SET count = count - 1 WHERE state = old.state; END;"

    /* What is large, kept apart so that a report of progress does not rewrite it. */
    "CREATE TABLE job_documents ("
    "  job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,"
    "  webhook JSON TEXT, spec JSON TEXT NOT NULL, summary JSON TEXT NOT NULL);"

    "CREATE TABLE job_tags ("
    "  tag TEXT, job INTEGER REFERENCES jobs ON DELETE CASCADE, PRIMARY KEY (tag, job)) WITHOUT ROWID;"
    "CREATE INDEX job_tags_by_job ON job_tags (job);"

    /* The ids of the datasets and models that a job's spec names. */
    "CREATE TABLE job_needs ("
    "  resource TEXT, job INTEGER REFERENCES jobs ON DELETE CASCADE, PRIMARY KEY (resource, job)) WITHOUT ROWID;"
    "CREATE INDEX job_needs_by_job ON job_needs (job);"

    /* A job's epochs and its steps, each numbered from 1 with no gaps. */
    "CREATE TABLE job_history ("
    "  job INTEGER REFERENCES jobs ON DELETE CASCADE, series INTEGER, place INTEGER, record JSON TEXT NOT NULL,"
    "  PRIMARY KEY (job, series, place)) WITHOUT ROWID;"

    /* Until it ends, it is 'queued' and its trials are only {job, parameters}: the rest follows from the jobs. */
    "CREATE TABLE sweeps ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,"
    "  state TEXT NOT NULL CHECK (state IN ('queued', 'succeeded', 'failed', 'cancelled')),"
    "  epochs INTEGER NOT NULL, round_epochs INTEGER," /* of its longest trial, and where halving's current rung ends */
    "  created_at TEXT NOT NULL, started_at TEXT, finished_at TEXT,"
    "  error JSON TEXT, warnings JSON TEXT NOT NULL, settings JSON TEXT NOT NULL, trials JSON TEXT NOT NULL);"
    "CREATE INDEX sweeps_by_end ON sweeps (finished_at);"

    "CREATE TABLE models ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, job TEXT, bytes INTEGER NOT NULL,"
    "  created_at TEXT NOT NULL, description JSON TEXT NOT NULL);"

    /* A name outlives its versions, so that no number is used twice. */
    "CREATE TABLE names (name TEXT PRIMARY KEY, current_version INTEGER, last_version INTEGER NOT NULL) WITHOUT ROWID;"
    "CREATE TABLE versions ("
    "  name TEXT REFERENCES names, version INTEGER, model TEXT NOT NULL REFERENCES models (id) ON DELETE CASCADE,"
    "  created_at TEXT NOT NULL, PRIMARY KEY (name, version)) WITHOUT ROWID;"
    "CREATE INDEX versions_by_model ON versions (model);"

    "CREATE TABLE request_keys ("
    "  key TEXT PRIMARY KEY, fingerprint TEXT NOT NULL, resource TEXT NOT NULL, created_at TEXT NOT NULL);"
    "CREATE INDEX request_keys_by_age ON request_keys (created_at);"

    "CREATE TABLE outbox ("
    "  id TEXT PRIMARY KEY, job TEXT NOT NULL, attempts INTEGER NOT NULL DEFAULT 0,"
    "  due_at REAL NOT NULL," /* in seconds since 1970 */
    "  url TEXT NOT NULL, secret TEXT, body TEXT NOT NULL);"
    "CREATE INDEX outbox_by_due ON outbox (due_at);";

static const char VERSION_2[] =
    "CREATE TABLE tokens ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,"
    "  scopes JSON TEXT NOT NULL, hash TEXT NOT NULL UNIQUE, created_at TEXT NOT NULL);"

    /* A queued job that the disk has stopped: why, how often, and when it may start again, in seconds since 1970. */
    "ALTER TABLE jobs ADD disk_fault TEXT;"
    "ALTER TABLE jobs ADD disk_pauses INTEGER NOT NULL DEFAULT 0;"
    "ALTER TABLE jobs ADD retry_at REAL;"
    "CREATE INDEX jobs_by_retry ON jobs (retry_at) WHERE retry_at IS NOT NULL;"

    /* The URL up to its path or query. */
    "ALTER TABLE outbox ADD origin TEXT AS (substr(url, 1, instr(url, '://') + 1 +"
    "  instr(substr(replace(url, '?', '/') || '/', instr(url, '://') + 3), '/')));"

    /* Each move of a name. It outlives the versions and the models that it mentions. */
    "CREATE TABLE name_history ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL REFERENCES names, action TEXT NOT NULL,"
    "  version INTEGER, model TEXT, previous_version INTEGER, created_at TEXT);"
    "CREATE INDEX name_history_by_name ON name_history (name);"
    "INSERT INTO name_history (name, action, version, model, created_at)"
    "  SELECT name, 'publish', version, model, created_at FROM versions ORDER BY name, version;"
    /* Version 1 shows that a name stands rolled back, but not since when. */
    "INSERT INTO name_history (name, action, version, model)"
    "  SELECT name, 'rollback', version, model FROM versions JOIN names USING (name)"
    "  WHERE version = current_version AND version < last_version;";

static const char VERSION_3[] =
    /* A search reads this alone, where the jobs themselves take a hundred times the pages. */
    "CREATE INDEX jobs_by_words ON jobs (serial, id, name);"

    "CREATE TABLE shares ("
    "  serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT, dataset TEXT NOT NULL,"
    "  hash TEXT NOT NULL UNIQUE, fingerprint TEXT NOT NULL, terms JSON TEXT NOT NULL,"
    "  created_at TEXT NOT NULL, expires_at TEXT, revoked_at TEXT);"
    "CREATE TABLE party_keys ("
    "  dataset TEXT PRIMARY KEY REFERENCES datasets (id) ON DELETE CASCADE, key JSON TEXT NOT NULL);"

    /* What a party must remember of another service's job, and what it has sent for it. */
    "CREATE TABLE share_jobs (share TEXT, job TEXT, record JSON TEXT, PRIMARY KEY (share, job));"
    "CREATE TABLE share_log ("
    "  serial INTEGER PRIMARY KEY, share TEXT NOT NULL, job TEXT NOT NULL, client TEXT NOT NULL, mode TEXT NOT NULL,"
    "  subject TEXT NOT NULL, messages INTEGER NOT NULL, bytes INTEGER NOT NULL,"
    "  first_at TEXT NOT NULL, last_at TEXT NOT NULL, UNIQUE (share, job, client, mode, subject));"

    /* A coordinator's tokens. They go when their job ends, unless its model needs them to predict. */
    "CREATE TABLE job_links (job TEXT PRIMARY KEY, parties JSON TEXT NOT NULL, are_for_model INTEGER NOT NULL);"
    "CREATE TRIGGER unlink_ended AFTER UPDATE OF finished_at ON jobs WHEN new.finished_at NOT NULL BEGIN"
    "  DELETE FROM job_links WHERE job = new.id AND NOT (are_for_model AND new.state = 'succeeded'); END;"
    "CREATE TRIGGER unlink_deleted AFTER DELETE ON jobs WHEN old.finished_at IS NULL BEGIN"
    "  DELETE FROM job_links WHERE job = old.id; END;"
    "CREATE TRIGGER unlink_model AFTER DELETE ON models BEGIN DELETE FROM job_links WHERE job = old.job; END;";

static const char *const MIGRATIONS[] = {VERSION_1, VERSION_2, VERSION_3};

enum { CURRENT_VERSION = COUNT_OF(MIGRATIONS) };

static int64_t read_version(Sql *sql) {
    int64_t version = sql_integer(sql, "PRAGMA user_version");
    if (version >= 0 && version <= CURRENT_VERSION) return version;
    error_set(sql_error(sql), ERROR_CONFLICT, "store_too_new",
              "the data directory has version %lld, from a newer traind; this one reads up to version %d",
              (long long)version, CURRENT_VERSION);
    return CURRENT_VERSION;
}

bool schema_is_blank(Database *database, Error *error) {
    ScopedSql *sql = sql_read(database, error);
    return read_version(sql) == 0 && !error_is_set(error);
}

bool schema_is_first(Database *database) {
    Error ignored = {0};
    ScopedSql *sql = sql_read(database, &ignored);
    return read_version(sql) == 1;
}

bool schema_upgrade(Database *database, Error *error) {
    ScopedSql *sql = sql_write(database, error);
    for (int64_t version = read_version(sql); version < CURRENT_VERSION; version++) {
        char record[48];
        snprintf(record, sizeof record, "PRAGMA user_version = %d", (int)version + 1);
        sql_script(sql, MIGRATIONS[version]);
        sql_script(sql, record);
    }
    return sql_commit(sql);
}

/* Checks and backups read only what every version has. */
bool schema_require_known(Database *database, Error *error) {
    if (schema_is_blank(database, error))
        error_set(error, ERROR_CONFLICT, "not_a_store", "the data directory has an empty " DATABASE_FILE);
    return !error_is_set(error);
}
