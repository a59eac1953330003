/* Deleting what is older than it is to be kept. */
#include "store/maintenance.h"

#include "store/internal.h"
#include "store/jobs.h"
#include "store/models.h"
#include "store/sweeps.h"

#define DAYS_AGO "strftime('%Y-%m-%dT%H:%M:%fZ', julianday() - ?1)"

static void expire_keys(Store *store, Error *error) {
    ScopedSql *sql = sql_write_unsynced(store->database, error);
    sql_run(sql, "DELETE FROM request_keys WHERE created_at < " DAYS_AGO, KEY_LIFETIME_DAYS);
    sql_commit(sql);
}

static json_t *select_old(Store *store, const char *statement, double days, int limit, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_column(sql, statement, days, limit);
}

/* What is in use, or is gone already, is passed over. */
static int64_t delete_each(Store *store, const json_t *ids, bool (*remove_one)(Store *, const char *, Error *),
                           Error *error) {
    int64_t count = 0;
    for (size_t i = 0; i < json_array_size(ids) && !error_is_set(error); i++) {
        Error fault = {0};
        count += remove_one(store, json_string_value(json_array_get(ids, i)), &fault);
        if (fault.kind != ERROR_CONFLICT && fault.kind != ERROR_NOT_FOUND) *error = fault;
    }
    return count;
}

static bool delete_model(Store *store, const char *id, Error *error) {
    return models_delete(store, id, NULL, error);
}

int64_t maintenance_expire(Store *store, double retain_days, int limit, Error *error) {
    static const char OLD_JOBS[] =
        "SELECT id FROM jobs WHERE finished_at < " DAYS_AGO " AND sweep IS NULL ORDER BY finished_at LIMIT ?2";
    static const char OLD_SWEEPS[] =
        "SELECT id FROM sweeps WHERE finished_at < " DAYS_AGO " ORDER BY finished_at LIMIT ?2";
    /* Those that outlived their job by being published, and no longer are. */
    static const char OLD_MODELS[] = "SELECT id FROM models WHERE created_at < " DAYS_AGO " AND job NOT NULL "
                                     "AND job NOT IN (SELECT id FROM jobs) AND id NOT IN (SELECT model FROM versions) "
                                     "LIMIT ?2";
    expire_keys(store, error);
    if (retain_days == 0) return 0;
    json_auto_t *jobs = select_old(store, OLD_JOBS, retain_days, limit, error);
    int64_t count = delete_each(store, jobs, jobs_delete, error);
    json_auto_t *sweeps = select_old(store, OLD_SWEEPS, retain_days, limit, error);
    count += delete_each(store, sweeps, sweeps_delete, error);
    json_auto_t *models = select_old(store, OLD_MODELS, retain_days, limit, error);
    return count + delete_each(store, models, delete_model, error);
}
