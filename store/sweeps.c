/* Reading sweeps, and ranking their trials. sweep_commands.c changes them. */
#include "store/sweeps.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/internal.h"

#include <math.h>

#define SELECT_SWEEPS                                                                                                 \
    "SELECT serial, id, state, settings, round_epochs, trials, error, warnings, created_at, started_at, finished_at " \
    "FROM sweeps "

/* A trial's score: its model's if it has one, or else its last epoch's. The metrics are parsed here, since SQLite would
 * round a number that it extracted. */
static json_t *score_of(const json_t *job, const char *metric) {
    const char *text = json_text_at(job, "metrics");
    if (!text || (job_has_ended(job) && !text_equals(json_text_at(job, "state"), "succeeded"))) return json_null();
    json_auto_t *metrics = json_loads(text, 0, NULL);
    return json_from_double(json_number_at(metrics, metric));
}

/* Adds each trial's state and score. No trial of an unfinished sweep can be deleted, so the jobs match the sweep's list
 * one for one. A trial that halving drops never gets to the pass that keeps copies together, so none goes by that. */
static void read_trials(Sql *sql, json_t *sweep) {
    bool halves = json_is_object(json_object_get(sweep, "halving"));
    json_auto_t *jobs = sql_rows(sql,
                                 "SELECT state, pause_epoch, coalesce(record ->> 'epoch', 0) AS epochs, "
                                 "json_extract(coalesce(result, record), iif(?3 AND result ->> 'copies_kept_together', "
                                 "'$.uncorrected', '$.validation')) AS metrics "
                                 "FROM jobs LEFT JOIN job_history ON job = serial AND series = ?2 "
                                 "AND place = (SELECT max(place) FROM job_history WHERE job = serial AND series = ?2) "
                                 "WHERE sweep = ?1 ORDER BY serial",
                                 json_text_at(sweep, "id"), SERIES_EPOCHS, (int64_t)halves);
    for (size_t i = 0; i < json_array_size(jobs); i++) {
        const json_t *job = json_array_get(jobs, i);
        json_object_update_new(json_array_get(json_object_get(sweep, "trials"), i),
                               json_pack("{s:O, s:o, s:O, s:b}", "state", json_object_get(job, "state"), "score",
                                         score_of(job, json_text_at(sweep, "metric")), "epochs",
                                         json_object_get(job, "epochs"), "is_dropped",
                                         halves && json_integer_at(job, "pause_epoch") == 0));
    }
}

static void read_start(Sql *sql, json_t *sweep) {
    json_auto_t *row =
        sql_row(sql, "SELECT min(started_at) AS started_at FROM jobs WHERE sweep = ?", json_text_at(sweep, "id"));
    json_object_update(sweep, row);
    if (json_text_at(row, "started_at")) json_object_set_new(sweep, "state", json_string("running"));
}

typedef struct {
    json_t *trial;
    double score; /* less is better */
    size_t place;
} RankedTrial;

/* Among equals, the one that halving kept wins, and then the earlier. */
static int by_rank(const void *one, const void *other) {
    const RankedTrial *a = one, *b = other;
    if (a->score != b->score) return a->score < b->score ? -1 : 1;
    int dropped = json_flag_at(a->trial, "is_dropped") - json_flag_at(b->trial, "is_dropped");
    return dropped ? dropped : (int)a->place - (int)b->place;
}

json_t *sweep_ranking(const json_t *sweep) {
    const json_t *trials = json_object_get(sweep, "trials");
    double sign = job_metric_is_better(json_text_at(sweep, "metric"), 1, 0) ? -1 : 1;
    RankedTrial *ranked = memory_alloc(json_array_size(trials), sizeof *ranked);
    for (size_t i = 0; i < json_array_size(trials); i++) {
        double score = json_number_at(json_array_get(trials, i), "score");
        ranked[i] = (RankedTrial){json_array_get(trials, i), isnan(score) ? INFINITY : sign * score, i};
    }
    qsort(ranked, json_array_size(trials), sizeof *ranked, by_rank);
    json_t *ranking = json_array();
    for (size_t i = 0; i < json_array_size(trials); i++)
        json_array_append(ranking, ranked[i].trial);
    free(ranked);
    return ranking;
}

static void summarise_trials(json_t *sweep) {
    json_auto_t *ranking = sweep_ranking(sweep);
    const json_t *first = json_array_get(ranking, 0);
    const json_t *best = isnan(json_number_at(first, "score")) ? NULL : first;
    json_t *counts =
        json_pack("{s:i, s:i, s:i, s:i, s:i}", "queued", 0, "running", 0, "succeeded", 0, "failed", 0, "cancelled", 0);
    for (size_t i = 0; i < json_array_size(ranking); i++) {
        json_t *count = json_object_get(counts, json_text_at(json_array_get(ranking, i), "state"));
        json_integer_set(count, json_integer_value(count) + 1);
    }
    json_object_update_new(sweep, json_pack("{s:o, s:O?, s:O?, s:O?}", "trial_counts", counts, "best",
                                            json_object_get(best, "job"), "best_score", json_object_get(best, "score"),
                                            "best_parameters", json_object_get(best, "parameters")));
}

static json_t *present(Sql *sql, json_t *sweep) {
    json_object_update(sweep, json_object_get(sweep, "settings"));
    json_object_del(sweep, "settings");
    json_object_del(sweep, "serial");
    if (!job_has_ended(sweep)) {
        read_trials(sql, sweep);
        read_start(sql, sweep);
    }
    summarise_trials(sweep);
    return sweep;
}

json_t *sweeps_select(Sql *sql, const char *id) {
    json_auto_t *sweep = sql_row(sql, SELECT_SWEEPS "WHERE id = ?", id);
    if (sweep)
        present(sql, sweep);
    else
        error_set(sql_error(sql), ERROR_NOT_FOUND, "sweep_not_found", "there is no sweep \"%.100s\"", id);
    return error_is_set(sql_error(sql)) ? NULL : json_incref(sweep);
}

json_t *sweeps_get(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sweeps_select(sql, id);
}

json_t *sweeps_list(Store *store, Page page, bool with_trials, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_t *list = sql_page(sql, page.limit, SELECT_SWEEPS "WHERE serial < ? ORDER BY serial DESC", page.after);
    const json_t *rows = json_object_get(list, "data");
    for (size_t i = 0; i < json_array_size(rows) && !error_is_set(error); i++) {
        json_t *sweep = present(sql, json_array_get(rows, i));
        if (!with_trials) json_object_del(sweep, "trials");
    }
    return list;
}
