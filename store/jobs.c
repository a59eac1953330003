/* Reading jobs. job_commands.c changes them. */
#include "store/jobs.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "store/internal.h"

#define JOB_COLUMNS                                                                                                \
    "serial, id, name, state, tags, priority, progress, NULL AS queue_position, attempts, device, dataset, model," \
    "sweep, hold, allocations, result, error, warnings, training_warnings, disk_fault, "                           \
    "created_at, started_at, finished_at"

bool jobs_not_found(const char *id, Error *error) {
    return error_set(error, ERROR_NOT_FOUND, "job_not_found", "there is no job \"%.100s\"", id);
}

static bool is_in_state(const json_t *job, const char *state) {
    return text_equals(json_text_at(job, "state"), state);
}

bool job_has_ended(const json_t *job) {
    return !is_in_state(job, "queued") && !is_in_state(job, "running");
}

static void default_progress(json_t *job) {
    if (json_is_object(json_object_get(job, "progress"))) return;
    json_object_set_new(job, "progress",
                        json_pack("{s:i, s:i, s:i, s:i, s:i, s:n, s:n}", "fraction", 0, "epoch", 0, "epochs", 0, "step",
                                  0, "samples_per_second", 0, "eta_seconds", "loss"));
}

/* A job shows its submission's warnings, then training's, then why the disk has paused it. */
static void merge_warnings(json_t *job) {
    const json_t *later = json_object_get(job, "training_warnings");
    for (size_t i = 0; i < json_array_size(later); i++) {
        const json_t *warning = json_array_get(later, i);
        warning_add(json_object_get(job, "warnings"), json_text_at(warning, "code"), "%s",
                    json_text_at(warning, "detail"));
    }
    if (json_text_at(job, "disk_fault") && !job_has_ended(job))
        warning_add(json_object_get(job, "warnings"), "waiting_for_disk",
                    "the job is paused, and goes on from its last checkpoint once the disk takes its files (%s)",
                    json_text_at(job, "disk_fault"));
    json_object_del(job, "disk_fault");
    json_object_del(job, "training_warnings");
}

static json_t *present(Store *store, json_t *job) {
    if (is_in_state(job, "queued") && !json_text_at(job, "hold"))
        json_object_set_new(job, "queue_position", json_integer(order_position(&store->order, queue_key_of(job))));
    default_progress(job);
    merge_warnings(job);
    json_object_del(job, "hold");
    json_object_del(job, "serial");
    return job;
}

json_t *jobs_select(Store *store, Sql *sql, const char *id) {
    json_t *row =
        sql_row(sql, "SELECT " JOB_COLUMNS ", spec FROM jobs JOIN job_documents ON job = serial WHERE id = ?", id);
    if (row) return present(store, row);
    jobs_not_found(id, sql_error(sql));
    return NULL;
}

json_t *jobs_get(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return jobs_select(store, sql, id);
}

int64_t jobs_count_bytes(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_integer(sql,
                       "SELECT length(CAST(spec AS BLOB)) + ifnull(length(CAST(result AS BLOB)), 0) "
                       "FROM jobs JOIN job_documents ON job = serial WHERE id = ?",
                       id);
}

json_t *jobs_get_status(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_t *status = sql_row(sql, "SELECT state, progress FROM jobs WHERE id = ?", id);
    if (status)
        default_progress(status);
    else
        jobs_not_found(id, error);
    return status;
}

json_t *jobs_get_summary(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_auto_t *row = sql_row(sql, "SELECT summary FROM jobs JOIN job_documents ON job = serial WHERE id = ?", id);
    if (!row) jobs_not_found(id, error);
    return json_incref(json_object_get(row, "summary"));
}

/* A filter that has an index. The values are always bound: ?1 is the cursor, and ?2 onwards are these. */
typedef struct {
    const char *size;           /* counts its jobs, up to a thousand */
    const char *source, *order; /* the FROM clause, and the column that it is ordered by */
    const char *condition;
} Index;

#define COUNT_SOME(rows) "SELECT count(*) FROM (SELECT 1 FROM " rows " LIMIT 1000)"

static const Index INDEXES[] = {
    {COUNT_SOME("job_tags WHERE tag = ?"), "job_tags CROSS JOIN jobs ON serial = job_tags.job AND tag = ?2",
     "job_tags.job", "EXISTS (SELECT 1 FROM job_tags AS own WHERE own.tag = ?2 AND own.job = serial)"},
    {COUNT_SOME("jobs WHERE name = ?"), "jobs INDEXED BY jobs_by_name", "serial", "name = ?3"},
    {COUNT_SOME("jobs WHERE state = ?"), "jobs INDEXED BY jobs_by_state", "serial", "state = ?4"},
};

enum { INDEX_COUNT = COUNT_OF(INDEXES) };

/* Picks the index of the filter that matches the fewest jobs. SQLite's planner cannot, as that depends on the values.
 */
static const Index *choose_index(Sql *sql, const char *const values[INDEX_COUNT], bool searches) {
    static const Index NONE = {.source = "jobs", .order = "serial"};
    static const Index WORDS = {.source = "jobs INDEXED BY jobs_by_words", .order = "serial"};
    int count = 0;
    for (int i = 0; i < INDEX_COUNT; i++)
        count += values[i] != NULL;
    const Index *chosen = searches ? &WORDS : &NONE;
    int64_t fewest = INT64_MAX;
    for (int i = 0; i < INDEX_COUNT; i++) {
        if (!values[i]) continue;
        int64_t size = count > 1 ? sql_integer(sql, INDEXES[i].size, values[i]) : 0;
        if (size < fewest) chosen = &INDEXES[i];
        fewest = size_min(fewest, size);
    }
    return chosen;
}

static void write_list_statement(Buffer *text, Sql *sql, const JobFilter *filter) {
    const char *const values[INDEX_COUNT] = {filter->tag, filter->name, filter->state};
    const Index *index = choose_index(sql, values, filter->search != NULL);
    buffer_format(text, "SELECT " JOB_COLUMNS "%s FROM %s", filter->with_spec ? ", spec" : "", index->source);
    if (filter->with_spec) buffer_append_text(text, " CROSS JOIN job_documents ON job_documents.job = serial");
    buffer_format(text, " WHERE %s < ?1", index->order);
    for (int i = 0; i < INDEX_COUNT; i++)
        if (values[i]) buffer_format(text, " AND %s", INDEXES[i].condition);
    if (filter->search) buffer_append_text(text, " AND (contains(name, ?5) OR contains(id, ?5))");
    buffer_format(text, " ORDER BY %s DESC", index->order);
}

json_t *jobs_list(Store *store, const JobFilter *filter, Page page, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    Buffer text = {.limit = 1024};
    write_list_statement(&text, sql, filter);
    json_t *list = sql_page(sql, page.limit, buffer_text(&text), page.after, filter->tag, filter->name, filter->state,
                            filter->search);
    buffer_free(&text);
    json_t *rows = json_object_get(list, "data");
    for (size_t i = 0; i < json_array_size(rows); i++)
        present(store, json_array_get(rows, i));
    return list;
}

json_t *jobs_count(Store *store, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_auto_t *rows = sql_rows(sql, "SELECT state, count FROM job_counts");
    json_t *counts = json_object();
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        json_object_set(counts, json_text_at(row, "state"), json_object_get(row, "count"));
    }
    return counts;
}

bool jobs_require_unneeded(Sql *sql, const char *resource) {
    Id job = sql_id(
        sql, "SELECT id FROM job_needs JOIN jobs ON serial = job WHERE resource = ? AND finished_at IS NULL", resource);
    if (*job.text)
        error_set(sql_error(sql), ERROR_CONFLICT, "in_use", "%s needs %s: let that job end, or cancel it", job.text,
                  resource);
    return !error_is_set(sql_error(sql));
}
