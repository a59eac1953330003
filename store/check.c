#include "engine/job.h"
#include "engine/model.h"
#include "store/internal.h"
#include "store/upkeep.h"

#include <unistd.h>

static void verify_dataset(Store *store, const char *id, Error *fault) {
    dataset_verify(store_dataset_folder(store, id).text, fault);
}

static void verify_model(Store *store, const char *id, Error *fault) {
    Model *model = model_load(store_model_file(store, id).text, fault);
    if (model) model_free(model);
}

static void verify_job(Store *store, const char *id, Error *fault) {
    Path folder = store_job_folder(store, id);
    if (access(folder.text, F_OK) == 0) job_check_folder(folder.text, fault);
}

static json_t *select_column(Store *store, const char *statement, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_column(sql, statement, id);
}

/* `statement` gives all ids for a NULL ?1, or else that one. A server may delete a thing while it is being read,
 * so a fault counts only if the row is still there afterwards. */
static json_t *verify_each(Store *store, const char *statement, void (*verify)(Store *, const char *, Error *),
                           json_t *faults, Error *error) {
    json_auto_t *ids = select_column(store, statement, NULL, error);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        Error fault = {0};
        verify(store, id, &fault);
        json_auto_t *remaining = error_is_set(&fault) ? select_column(store, statement, id, error) : NULL;
        if (json_array_size(remaining)) json_array_append_new(faults, json_sprintf("%s: %s", id, fault.detail));
    }
    return json_integer((json_int_t)json_array_size(ids));
}

static json_t *verify_database(Store *store, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_column(
        sql, "SELECT 'database: ' || integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok' "
             "UNION ALL SELECT 'database: a row of ' || \"table\" || ' has none in ' || parent "
             "FROM pragma_foreign_key_check "
             "UNION ALL SELECT id || ': it needs ' || resource || ', which is gone' "
             "FROM jobs JOIN job_needs ON job = serial WHERE finished_at IS NULL "
             "AND resource NOT IN (SELECT id FROM datasets UNION ALL SELECT id FROM models)");
}

json_t *upkeep_check(Store *store, Error *error) {
    json_t *faults = verify_database(store, error);
    json_t *datasets =
        verify_each(store, "SELECT id FROM datasets WHERE id = coalesce(?1, id)", verify_dataset, faults, error);
    json_t *models =
        verify_each(store, "SELECT id FROM models WHERE id = coalesce(?1, id)", verify_model, faults, error);
    json_t *jobs = verify_each(store, "SELECT id FROM jobs WHERE id = coalesce(?1, id) AND finished_at IS NULL",
                               verify_job, faults, error);
    return json_pack("{s:o, s:o, s:o, s:o}", "datasets", datasets, "models", models, "jobs", jobs, "faults", faults);
}
