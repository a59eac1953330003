/* What clients do to jobs: submit, cancel, stop and delete. */
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/internal.h"
#include "store/jobs.h"

static int64_t insert_job(Sql *sql, const NewJob *job) {
    const json_t *spec = json_object_get(job->resolved, "spec"), *tags = json_object_get(spec, "tags");
    sql_run(sql,
            "INSERT INTO jobs (id, name, priority, threads, device, dataset, tags, warnings, memory_bytes, gpu_bytes, "
            "state, created_at) VALUES (?, ?, ?, max(?, 1), ?, ?, coalesce(?, '[]'), ?, ?, ?, 'queued', " SQL_NOW ")",
            job->id.text, json_text_at(spec, "name"), json_integer_at(spec, "priority"),
            json_integer_at(spec, "threads") * job_rank_count(spec), json_text_at(spec, "device"),
            json_text_at(spec, "dataset"), json_is_array(tags) ? tags : NULL,
            json_object_get(job->resolved, "warnings"),
            json_integer_at(job->resolved, "memory_bytes") * job_rank_count(spec),
            json_integer_at(job->resolved, "gpu_memory_bytes"));
    int64_t serial = sql_integer(sql, "SELECT last_insert_rowid()");
    sql_run(sql, "INSERT INTO job_documents VALUES (?, ?, ?, ?)", serial, job->webhook, spec,
            json_object_get(job->resolved, "summary"));
    if (job->links)
        sql_run(sql, "INSERT INTO job_links VALUES (?, ?, ? IS 'vertical')", job->id.text, job->links,
                json_text_at(json_object_get(spec, "federated"), "mode"));
    for (size_t i = 0; i < json_array_size(tags); i++)
        sql_run(sql, "INSERT OR IGNORE INTO job_tags VALUES (?, ?)", json_string_value(json_array_get(tags, i)),
                serial);
    return serial;
}

/* The spec was resolved outside this transaction, so what it names may be gone by now. */
static void insert_need(Sql *sql, int64_t job, const char *resource) {
    if (!sql_integer(sql, "SELECT 1 FROM datasets WHERE id = ?1 UNION ALL SELECT 1 FROM models WHERE id = ?1",
                     resource))
        error_set(sql_error(sql), ERROR_CONFLICT, "just_deleted", "%s was deleted while the job was checked", resource);
    sql_run(sql, "INSERT OR IGNORE INTO job_needs VALUES (?, ?)", resource, job);
}

QueueKey jobs_insert(Sql *sql, const NewJob *job) {
    QueueKey key = {json_integer_at(json_object_get(job->resolved, "spec"), "priority"), insert_job(sql, job)};
    for (size_t i = 0; i < json_array_size(job->needs); i++)
        insert_need(sql, key.serial, json_string_value(json_array_get(job->needs, i)));
    return key;
}

bool jobs_require_place(Store *store, int64_t queue_limit, Error *error) {
    if (order_length(&store->order) < queue_limit) return true;
    return error_set(error, ERROR_BUSY, "queue_full", "%lld jobs are waiting, which is the limit (--max-queued-jobs)",
                     (long long)queue_limit);
}

/* Between the commit and the transaction's release, no one can claim or cancel the job. The worker can do without the
 * file, so nothing is synced and a failure is no error. */
static void hand_over_prepared_file(const Store *store, const NewJob *job) {
    Path folder = store_job_folder(store, job->id.text);
    if (job->prepared_file && path_exists(job->prepared_file) && folder_create(folder.text, &(Error){0}))
        (void)rename(job->prepared_file, path_format("%s/" JOB_PREPARED_FILE, folder.text).text);
}

bool jobs_submit(Store *store, const NewJob *job, const RequestKey *key, int64_t queue_limit, Error *error) {
    const NewDataset *dataset = job->dataset;
    if (dataset && !placement_begin(store, dataset->folder.text, dataset->id.text, error)) return false;

    ScopedSql *sql = sql_write(store->database, error);
    keys_take(sql, key, job->id.text);
    jobs_require_place(store, queue_limit, error);
    if (dataset) datasets_insert(sql, dataset->id.text, dataset->name, dataset->description, true);
    QueueKey place = jobs_insert(sql, job);
    if (!(dataset ? placement_commit_or_discard(store, sql, dataset->id.text) : sql_commit(sql))) return false;
    hand_over_prepared_file(store, job);
    order_add(&store->order, place);
    store_announce(store, job->id.text, JOB_CHANGE_QUEUED);
    return true;
}

static json_t *find_job(Sql *sql, const char *id) {
    json_t *job = sql_row(sql, "SELECT id, serial, priority, state, hold, attempts, sweep FROM jobs WHERE id = ?", id);
    if (!job) jobs_not_found(id, sql_error(sql));
    return job;
}

static bool is_running(const json_t *job) {
    return text_equals(json_text_at(job, "state"), "running");
}

void jobs_mark_cancelled(Store *store, Sql *sql, const json_t *job) {
    const char *id = json_text_at(job, "id");
    sql_run(sql, "UPDATE jobs SET state = 'cancelled', " UNCLAIM ", finished_at = " SQL_NOW " WHERE id = ?", id);
    outbox_add(store, sql, id);
}

void jobs_after_cancelling(Store *store, const json_t *job) {
    const char *id = json_text_at(job, "id");
    order_remove(&store->order, queue_key_of(job));
    /* A running job's folder is the supervisor's to remove, once the worker is gone. */
    if (!is_running(job)) placement_discard(store, id);
    store_announce(store, id, JOB_CHANGE_ENDED);
}

bool jobs_cancel(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    json_auto_t *job = find_job(sql, id);
    if (!job || job_has_ended(job)) return job != NULL;
    jobs_mark_cancelled(store, sql, job);
    if (!sql_commit(sql)) return false;
    jobs_after_cancelling(store, job);
    return true;
}

bool jobs_stop(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    json_auto_t *job = find_job(sql, id);
    if (!job || job_has_ended(job)) return job != NULL;
    if (json_integer_at(job, "attempts") == 0)
        return error_set(error, ERROR_CONFLICT, "not_started",
                         "%s has not started, so it has no model to keep: cancel it", id);
    sql_run(sql, "UPDATE jobs SET must_stop = 1, hold = nullif(hold, ?) WHERE id = ?", HOLD_FOR_RUNG, id);
    if (!sql_commit(sql)) return false;
    if (text_equals(json_text_at(job, "hold"), HOLD_FOR_RUNG)) order_add(&store->order, queue_key_of(job));
    store_announce(store, id, JOB_CHANGE_TOLD_TO_STOP);
    return true;
}

void jobs_delete_rows(Store *store, Sql *sql, const json_t *job, json_t *freed) {
    int64_t serial = json_integer_at(job, "serial");
    json_auto_t *datasets =
        sql_column(sql,
                   "SELECT id FROM job_needs JOIN datasets ON id = resource WHERE job = ?1 AND is_implicit "
                   "AND NOT EXISTS (SELECT 1 FROM job_needs WHERE resource = id AND job != ?1)",
                   serial);
    for (size_t i = 0; i < json_array_size(datasets); i++) {
        const char *dataset = json_string_value(json_array_get(datasets, i));
        sql_run(sql, "DELETE FROM datasets WHERE id = ?", dataset);
        json_array_append_new(freed, json_string(dataset));
    }
    Id model = sql_id(sql, "SELECT model FROM jobs WHERE serial = ?", serial);
    if (sql_run(sql, "DELETE FROM models WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM versions WHERE model = ?1)",
                model.text)) {
        jobs_require_unneeded(sql, model.text);
        json_array_append_new(freed, json_string(model.text));
    }
    if (sql_integer(sql, "SELECT 1 FROM job_documents WHERE job = ? AND webhook NOT NULL", serial))
        store->log_may_hold_secret = true;
    sql_run(sql, "DELETE FROM jobs WHERE serial = ?", serial);
    json_array_append(freed, json_object_get(job, "id"));
}

static bool commit_deletion(Store *store, const char *id, json_t *freed, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    json_auto_t *job = find_job(sql, id);
    if (!job) return false;
    if (is_running(job))
        return error_set(error, ERROR_CONFLICT, "job_running", "%s is running: cancel or stop it first", id);
    const char *sweep = json_text_at(job, "sweep");
    if (sql_integer(sql, "SELECT 1 FROM sweeps WHERE id = ? AND finished_at IS NULL", sweep))
        return error_set(error, ERROR_CONFLICT, "in_use", "%s is a trial of %s: let that end, or cancel it", id, sweep);
    jobs_delete_rows(store, sql, job, freed);
    if (!placement_commit_deletion(store, sql, freed)) return false;
    order_remove(&store->order, queue_key_of(job));
    return true;
}

bool jobs_delete(Store *store, const char *id, Error *error) {
    json_auto_t *freed = json_array();
    if (!commit_deletion(store, id, freed, error)) return false;
    placement_discard_each(store, freed);
    store_announce(store, id, JOB_CHANGE_ENDED);
    return true;
}
