#include "store/queue.h"

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/internal.h"

#include <sys/stat.h>

#define IS_DUE "coalesce(retry_at, 0) <= " SQL_UNIX_TIME
#define RANK_COUNT \
    "(SELECT coalesce(json_extract(spec, '$.distributed.ranks'), 1) FROM job_documents WHERE job = serial)"

static void mark_started(Sql *sql, int64_t serial) {
    sql_run(sql,
            "UPDATE jobs SET state = 'running', hold = NULL, attempts = attempts + 1, "
            "started_at = coalesce(started_at, " SQL_NOW ") WHERE serial = ?",
            serial);
}

json_t *queue_claim(Store *store, Capacity room, bool starts_now, Error *error) {
    ScopedSql *sql = sql_write_unsynced(store->database, error);
    int64_t serial = sql_integer(sql,
                                 "SELECT serial FROM jobs INDEXED BY jobs_by_turn WHERE " IS_CLAIMABLE
                                 " AND (gpu_bytes = 0 OR (gpu_bytes <= ? AND " RANK_COUNT " <= ?)) AND " IS_DUE
                                 " ORDER BY priority DESC, serial LIMIT 1",
                                 room.gpus.bytes, room.gpus.count);
    if (!sql_run(sql,
                 "UPDATE jobs SET hold = 'cluster', retry_at = NULL, disk_fault = NULL "
                 "WHERE serial = ? AND threads <= ? AND memory_bytes <= ?",
                 serial, room.threads, room.memory_bytes))
        return NULL;
    if (starts_now) mark_started(sql, serial);
    json_auto_t *job = sql_row(sql,
                               "SELECT serial, priority, id, threads, memory_bytes, gpu_bytes, attempts, deaths, "
                               "must_stop, pause_epoch, progress, allocations, spec, parties "
                               "FROM jobs JOIN job_documents ON job_documents.job = serial "
                               "LEFT JOIN job_links ON job_links.job = id WHERE serial = ?",
                               serial);
    json_object_set_new(job, "needs", sql_column(sql, "SELECT resource FROM job_needs WHERE job = ?", serial));
    if (!job || !sql_commit(sql)) return NULL;
    order_remove(&store->order, queue_key_of(job));
    return json_incref(job);
}

GpuNeed queue_first_gpu_need(Store *store, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_auto_t *row =
        sql_row(sql, "SELECT gpu_bytes, " RANK_COUNT " AS ranks FROM jobs INDEXED BY jobs_by_turn "
                     "WHERE " IS_CLAIMABLE " AND gpu_bytes > 0 AND " IS_DUE " ORDER BY priority DESC, serial LIMIT 1");
    return (GpuNeed){json_integer_at(row, "gpu_bytes"), json_integer_at(row, "ranks")};
}

ClientCommand queue_client_command(Store *store, const char *job, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_auto_t *row = sql_row(sql, "SELECT must_stop FROM jobs WHERE id = ? AND " IS_CLAIMED, job);
    if (error_is_set(error)) return CLIENT_NO_COMMAND;
    if (!row) return CLIENT_CANCEL;
    return json_integer_at(row, "must_stop") ? CLIENT_STOP : CLIENT_NO_COMMAND;
}

/* 0 unless the job is still the supervisor's. */
static int64_t claimed_serial(Sql *sql, const char *job) {
    return sql_integer(sql, "SELECT serial FROM jobs WHERE id = ? AND " IS_CLAIMED, job);
}

bool queue_record(Store *store, const char *job, const JobUpdate *update, Error *error) {
    ScopedSql *sql = sql_write_unsynced(store->database, error);
    int64_t serial = claimed_serial(sql, job);
    if (!serial) return !error_is_set(error);
    if (update->has_started) mark_started(sql, serial);
    if (update->is_restarted) sql_run(sql, "DELETE FROM job_history WHERE job = ?", serial);
    history_append(sql, serial, SERIES_EPOCHS, update->epochs);
    history_append(sql, serial, SERIES_STEPS, update->steps);
    if (update->summary) sql_run(sql, "UPDATE job_documents SET summary = ? WHERE job = ?", update->summary, serial);
    sql_run(sql,
            "UPDATE jobs SET progress = coalesce(?, progress), training_warnings = coalesce(?, training_warnings), "
            "allocations = coalesce(?, allocations) WHERE serial = ?",
            update->progress, update->warnings, update->allocations, serial);
    if (!sql_commit(sql)) return false;
    store_announce(store, job, JOB_CHANGE_PROGRESS);
    return true;
}

/* A model's id has the random part of its job's, so that a second try finds the file where the first one put it. */
static Id model_id_of(const char *job) {
    Id id;
    snprintf(id.text, sizeof id.text, "model_%s", job + strlen("job_"));
    return id;
}

/* The wait doubles each time, up to a minute. Without one, a job whose checkpoint never fits would starve the queue. */
static void pause_for_disk(Sql *sql, const char *job, const Error *disk_fault) {
    sql_run(sql,
            "UPDATE jobs SET disk_fault = ?, disk_pauses = disk_pauses + 1, "
            "retry_at = " SQL_UNIX_TIME " + min(1 << min(disk_pauses, 6), 60) WHERE id = ?",
            disk_fault->detail, job);
}

bool queue_has_paused_jobs(Store *store, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_integer(sql, "SELECT 1 FROM jobs INDEXED BY jobs_by_retry WHERE retry_at NOT NULL AND " IS_CLAIMABLE);
}

bool queue_release(Store *store, const char *job, Release release, const Error *disk_fault, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    json_auto_t *row = sql_row(sql, "SELECT serial, priority, must_stop FROM jobs WHERE id = ? AND " IS_CLAIMED, job);
    if (error_is_set(error)) return false;
    if (!row) { /* it was cancelled, and what its worker left goes */
        Id model = model_id_of(job);
        placement_discard(store, job);
        if (!sql_integer(sql, "SELECT 1 FROM models WHERE id = ?", model.text) && !error_is_set(error))
            placement_discard(store, model.text);
        return true;
    }
    const char *hold = release == RELEASE_UNTIL_NEXT_RUNG && !json_integer_at(row, "must_stop") ? HOLD_FOR_RUNG : NULL;
    sql_run(sql, "UPDATE jobs SET state = 'queued', hold = ?, deaths = deaths + ? WHERE id = ?", hold,
            release == RELEASE_AFTER_DEATH, job);
    if (release == RELEASE_UNTIL_DISK_HAS_ROOM) pause_for_disk(sql, job, disk_fault);
    if (!sql_commit(sql)) return false;
    if (!hold) order_add(&store->order, queue_key_of(row));
    store_announce(store, job, JOB_CHANGE_QUEUED);
    return true;
}

static void publish(Sql *sql, const Publication *publication, const char *model, json_t *outcome) {
    Id current = names_current_model(sql, publication->name);
    if (publication->compared && !text_equals(current.text, publication->compared))
        error_set(sql_error(sql), ERROR_CONFLICT, "name_moved", "%s has another model now", publication->name);
    json_object_set_new(outcome, "version",
                        publication->is_wanted ? json_integer(names_point_at(sql, publication->name, model))
                                               : json_null());
}

Path queue_trained_file(const Store *store, const char *job) {
    Path trained = path_format("%s/" JOB_MODEL_FILE, store_job_folder(store, job).text);
    return path_exists(trained.text) ? trained : store_model_file(store, model_id_of(job).text);
}

static int64_t place_model(Store *store, const char *job, const char *model, Error *error) {
    Path trained = path_format("%s/" JOB_MODEL_FILE, store_job_folder(store, job).text);
    struct stat status;
    if (path_exists(trained.text) && !placement_begin(store, trained.text, model, error)) return 0;
    if (stat(store_model_file(store, model).text, &status) == 0) return status.st_size;
    error_set(error, ERROR_NOT_FOUND, "model_lost", "the trained model's file is gone");
    return 0;
}

static bool commit_success(Store *store, const char *job, const JobSuccess *success, Error *error) {
    Id model = model_id_of(job);
    Error placing = {0};
    int64_t bytes = place_model(store, job, model.text, &placing);

    ScopedSql *sql = sql_write(store->database, error);
    int64_t serial = claimed_serial(sql, job);
    if (error_is_set(error)) return false;
    if (!serial) {
        placement_discard(store, model.text);
        return true;
    }
    *error = placing;
    models_insert(sql, model.text, job, bytes, success->description);
    models_note_provenance(sql, model.text, store_model_file(store, model.text).text);
    if (success->publication)
        publish(sql, success->publication, model.text, json_object_get(success->result, "publish"));
    sql_run(sql, "UPDATE job_documents SET spec = ? WHERE job = ?", success->spec, serial);
    sql_run(sql,
            "UPDATE jobs SET state = 'succeeded', model = ?, result = ?, finished_at = " SQL_NOW " WHERE serial = ?",
            model.text, success->result, serial);
    outbox_add(store, sql, job);
    return placement_commit(store, sql, model.text);
}

static bool commit_failure(Store *store, const char *job, const Error *cause, Error *error) {
    json_auto_t *described = json_pack("{s:s, s:o}", "code", cause->code, "detail", json_from_text(cause->detail));
    ScopedSql *sql = sql_write(store->database, error);
    if (sql_run(sql,
                "UPDATE jobs SET state = 'failed', hold = NULL, error = ?, finished_at = " SQL_NOW
                " WHERE id = ? AND " IS_CLAIMED,
                described, job))
        outbox_add(store, sql, job);
    return sql_commit(sql);
}

static bool announce_end(Store *store, const char *job) {
    store_announce(store, job, JOB_CHANGE_ENDED);
    placement_discard(store, job);
    return true;
}

bool queue_succeed(Store *store, const char *job, const JobSuccess *success, Error *error) {
    return commit_success(store, job, success, error) && announce_end(store, job);
}

bool queue_fail(Store *store, const char *job, const Error *cause, Error *error) {
    return commit_failure(store, job, cause, error) && announce_end(store, job);
}
