#include "store/history.h"

#include "engine/base/memory.h"
#include "store/internal.h"

static int64_t series_length(Sql *sql, int64_t job, HistorySeries series) {
    return sql_integer(sql, "SELECT max(place) FROM job_history WHERE job = ? AND series = ?", job, series);
}

void history_append(Sql *sql, int64_t job, HistorySeries series, const json_t *records) {
    int64_t place = json_array_size(records) ? series_length(sql, job, series) : 0;
    for (size_t i = 0; i < json_array_size(records); i++)
        sql_run(sql, "INSERT INTO job_history VALUES (?, ?, ?, ?)", job, series, ++place, json_array_get(records, i));
}

/* It seeks to each record that it wants, so a long history costs no more than a short one. */
static json_t *select_thinned(Sql *sql, int64_t job, HistorySeries series, int64_t points) {
    int64_t length = series_length(sql, job, series);
    return sql_column(sql,
                      "WITH RECURSIVE picks (pick) AS (SELECT ?4 - 1 WHERE ?4 > 0 UNION ALL SELECT pick - 1 FROM picks "
                      "WHERE pick > 0)"
                      "SELECT record FROM picks CROSS JOIN job_history "
                      "ON job = ?1 AND series = ?2 AND place = ?3 - pick * (?3 - 1) / max(?4 - 1, 1) ORDER BY place",
                      job, series, length, size_min(points, length));
}

json_t *history_get(Store *store, const char *job, int64_t epoch_points, int64_t step_points, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    int64_t serial = sql_integer(sql, "SELECT serial FROM jobs WHERE id = ?", job);
    if (!serial) jobs_not_found(job, error);
    return json_pack("{s:o, s:o}", "epochs", select_thinned(sql, serial, SERIES_EPOCHS, epoch_points), "steps",
                     select_thinned(sql, serial, SERIES_STEPS, step_points));
}
