/* What changes a sweep: its clients' commands, and successive halving.
 *
 * Halving trains the trials in rungs. A trial that is still competing has the rung's last epoch as its `pause_epoch`,
 * where its worker writes a checkpoint and the job is put on hold. When all have paused, the best are promoted to the
 * next rung. The others get a `pause_epoch` of 0 and are told to stop, so that each ends with a model. The API and the
 * schema call a rung's last epoch `round_epochs`. */
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "store/internal.h"
#include "store/sweeps.h"

static int64_t most_epochs(const json_t *trials) {
    int64_t most = 0;
    for (size_t i = 0; i < json_array_size(trials); i++) {
        const json_t *spec = json_object_get(json_array_get(trials, i), "spec");
        most = size_max(most, json_integer_at(json_object_get(spec, "training"), "epochs"));
    }
    return most;
}

/* Adds jobs to the queue's order, after the commit. Each is a row with "id", "serial" and "priority". */
static void enqueue(Store *store, const json_t *jobs) {
    for (size_t i = 0; i < json_array_size(jobs); i++)
        order_add(&store->order, queue_key_of(json_array_get(jobs, i)));
    if (json_array_size(jobs) > 0)
        store_announce(store, json_text_at(json_array_get(jobs, 0), "id"), JOB_CHANGE_QUEUED);
}

static json_t *select_trials(Sql *sql, const char *id) {
    return sql_rows(sql, "SELECT id, serial, priority, state, hold FROM jobs WHERE sweep = ? ORDER BY serial", id);
}

static json_t *insert_trials(Sql *sql, const NewSweep *sweep, int64_t pause_epoch) {
    const json_t *trials = json_object_get(sweep->resolved, "trials");
    json_t *listed = json_array();
    for (size_t i = 0; i < json_array_size(trials); i++) {
        NewJob job = {id_create("job_"), json_array_get(trials, i), sweep->needs, sweep->webhook};
        int64_t serial = jobs_insert(sql, &job).serial;
        sql_run(sql, "UPDATE jobs SET sweep = ?, pause_epoch = ? WHERE serial = ?", sweep->id.text, pause_epoch,
                serial);
        json_array_append_new(listed, json_pack("{s:s, s:O}", "job", job.id.text, "parameters",
                                                json_object_get(job.resolved, "parameters")));
    }
    return listed;
}

bool sweeps_submit(Store *store, const NewSweep *sweep, const RequestKey *key, int64_t queue_limit, Error *error) {
    const json_t *settings = json_object_get(sweep->resolved, "settings"),
                 *trials = json_object_get(sweep->resolved, "trials");
    int64_t epochs = size_max(1, most_epochs(trials));
    int64_t rung_epochs = size_min(epochs, json_integer_at(json_object_get(settings, "halving"), "min_epochs"));
    ScopedSql *sql = sql_write(store->database, error);
    keys_take(sql, key, sweep->id.text);
    int64_t waiting = order_length(&store->order);
    if (waiting + (int64_t)json_array_size(trials) > queue_limit)
        return error_set(error, ERROR_BUSY, "queue_full",
                         "%zu trials do not fit: %lld jobs are waiting, and the limit is %lld (--max-queued-jobs)",
                         json_array_size(trials), (long long)waiting, (long long)queue_limit);
    json_auto_t *listed = insert_trials(sql, sweep, rung_epochs), *jobs = select_trials(sql, sweep->id.text);
    sql_run(sql,
            "INSERT INTO sweeps (id, state, settings, epochs, round_epochs, trials, warnings, created_at) "
            "VALUES (?, 'queued', ?, ?, nullif(?, 0), ?, ?, " SQL_NOW ")",
            sweep->id.text, settings, epochs, rung_epochs, listed, json_object_get(sweep->resolved, "warnings"));
    if (!sql_commit(sql)) return false;
    enqueue(store, jobs);
    return true;
}

/* Ends the sweep, with a copy of its trials' results, since the trials may be deleted from then on. */
static bool commit_end(Store *store, Sql *sql, const json_t *sweep, const char *state, const json_t *fault) {
    const char *id = json_text_at(sweep, "id");
    sql_run(sql,
            "UPDATE sweeps SET state = ?, trials = ?, warnings = ?, error = ?, started_at = ?, "
            "finished_at = " SQL_NOW " WHERE id = ?",
            state, json_object_get(sweep, "trials"), json_object_get(sweep, "warnings"), fault,
            json_text_at(sweep, "started_at"), id);
    if (!sql_commit(sql)) return false;
    store_announce(store, id, JOB_CHANGE_ENDED);
    return true;
}

bool sweeps_cancel(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    json_auto_t *sweep = sweeps_select(sql, id);
    if (!sweep || job_has_ended(sweep)) return sweep != NULL;
    json_auto_t *jobs = select_trials(sql, id);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (!job_has_ended(json_array_get(jobs, i))) jobs_mark_cancelled(store, sql, json_array_get(jobs, i));
    json_auto_t *cancelled = sweeps_select(sql, id);
    if (!cancelled || !commit_end(store, sql, cancelled, "cancelled", NULL)) return false;
    for (size_t i = 0; i < json_array_size(jobs); i++)
        if (!job_has_ended(json_array_get(jobs, i))) jobs_after_cancelling(store, json_array_get(jobs, i));
    return true;
}

/* Returns the trials that went, and appends the ids of their resources to `freed`. */
static json_t *delete_rows(Store *store, const char *id, json_t *freed, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    json_auto_t *sweep = sweeps_select(sql, id), *jobs = select_trials(sql, id);
    if (text_equals(json_text_at(sweep, "state"), "running"))
        error_set(error, ERROR_CONFLICT, "sweep_running", "%s is running: cancel it first", id);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        jobs_delete_rows(store, sql, json_array_get(jobs, i), freed);
    sql_run(sql, "DELETE FROM sweeps WHERE id = ?", id);
    if (!placement_commit_deletion(store, sql, freed)) return NULL;
    for (size_t i = 0; i < json_array_size(jobs); i++)
        order_remove(&store->order, queue_key_of(json_array_get(jobs, i)));
    return json_incref(jobs);
}

bool sweeps_delete(Store *store, const char *id, Error *error) {
    json_auto_t *freed = json_array(), *jobs = delete_rows(store, id, freed, error);
    if (!jobs) return false;
    placement_discard_each(store, freed);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        store_announce(store, json_text_at(json_array_get(jobs, i), "id"), JOB_CHANGE_ENDED);
    store_announce(store, id, JOB_CHANGE_ENDED);
    return true;
}

static void warn_of_dropped_best(const json_t *sweep) {
    json_auto_t *ranking = sweep_ranking(sweep);
    const json_t *best = json_array_get(ranking, 0);
    if (json_flag_at(best, "is_dropped") && json_text_at(sweep, "best"))
        warning_add(json_object_get(sweep, "warnings"), "best_was_dropped",
                    "the best trial was dropped at epoch %lld, and those that went on ended worse, as when they "
                    "overfit: with its settings, train only that long, or set training.early_stopping",
                    json_integer_at(best, "epochs"));
}

static bool finish(Store *store, Sql *sql, const json_t *sweep) {
    warn_of_dropped_best(sweep);
    if (json_text_at(sweep, "best")) return commit_end(store, sql, sweep, "succeeded", NULL);
    json_auto_t *failure = sql_row(sql, "SELECT error FROM jobs WHERE sweep = ? AND error NOT NULL ORDER BY serial",
                                   json_text_at(sweep, "id"));
    const char *cause = json_text_at(json_object_get(failure, "error"), "detail");
    json_auto_t *fault =
        json_pack("{s:s, s:s++}", "code", "no_trial_succeeded", "detail", "no trial ended with a score",
                  cause ? "; the first to fail says: " : "", cause ? cause : "");
    return commit_end(store, sql, sweep, "failed", fault);
}

/* The trials that have not failed or been dropped, best first. One that has ended by itself, as by early stopping,
 * still competes with the score of its model. */
static json_t *select_competing(const json_t *sweep) {
    json_auto_t *ranking = sweep_ranking(sweep);
    json_t *competing = json_array();
    for (size_t i = 0; i < json_array_size(ranking); i++) {
        json_t *trial = json_array_get(ranking, i);
        bool is_out = job_has_ended(trial) && !text_equals(json_text_at(trial, "state"), "succeeded");
        if (!is_out && !json_flag_at(trial, "is_dropped")) json_array_append(competing, trial);
    }
    return competing;
}

/* Promotes the best 1/factor of the trials. If that is a single one, it runs to its end with no more pauses. */
static bool begin_rung(Store *store, Sql *sql, const json_t *sweep, const json_t *paused) {
    const char *id = json_text_at(sweep, "id");
    json_auto_t *competing = select_competing(sweep);
    int64_t factor = json_integer_at(json_object_get(sweep, "halving"), "factor");
    int64_t kept = size_divide_up((int64_t)json_array_size(competing), factor);
    int64_t epochs = sql_integer(sql, "SELECT epochs FROM sweeps WHERE id = ?", id);
    int64_t rung_epochs = kept > 1 ? size_min(epochs, factor * json_integer_at(sweep, "round_epochs")) : epochs;
    for (size_t i = 0; i < json_array_size(competing); i++)
        sql_run(sql, "UPDATE jobs SET hold = NULL, pause_epoch = ?1, must_stop = ?1 = 0 WHERE id = ?2",
                (int64_t)i < kept ? rung_epochs : 0, json_text_at(json_array_get(competing, i), "job"));
    sql_run(sql, "UPDATE sweeps SET round_epochs = ? WHERE id = ?", rung_epochs, id);
    if (!sql_commit(sql)) return false;
    enqueue(store, paused);
    return true;
}

/* An unfinished sweep whose trials have all ended or paused. */
#define IS_DUE                                                                                                \
    "finished_at IS NULL AND NOT EXISTS (SELECT 1 FROM jobs WHERE sweep = sweeps.id AND finished_at IS NULL " \
    "AND hold IS NOT '" HOLD_FOR_RUNG "')"

static bool advance(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    if (!sql_integer(sql, "SELECT 1 FROM sweeps WHERE id = ? AND " IS_DUE, id)) return !error_is_set(error);
    json_auto_t *sweep = sweeps_select(sql, id);
    json_auto_t *paused =
        sql_rows(sql, "SELECT id, serial, priority FROM jobs WHERE sweep = ? AND hold = ?", id, HOLD_FOR_RUNG);
    return sweep && (json_array_size(paused) > 0 ? begin_rung(store, sql, sweep, paused) : finish(store, sql, sweep));
}

static json_t *select_due(Store *store, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_column(sql, "SELECT id FROM sweeps WHERE " IS_DUE);
}

bool sweeps_advance(Store *store, Error *error) {
    json_auto_t *ids = select_due(store, error);
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (!advance(store, json_string_value(json_array_get(ids, i)), error)) return false;
    return !error_is_set(error);
}
