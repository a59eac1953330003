#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "engine/model.h"
#include "store/internal.h"
#include "store/maintenance.h"
#include "store/model_hashes.h"

bool check_resource(Store *store, const char *id, const char *path, Error *fault) {
    if (resource_kind(id) == RESOURCE_DATASET) return dataset_verify(path, fault);
    if (resource_kind(id) == RESOURCE_JOB) return !path_exists(path) || job_check_folder(path, fault);
    Model *model = model_load(path, fault);
    if (model) model_free(model);
    return !error_is_set(fault) && model_hash_verify(store, id, path, fault) && provenance_check(path, fault);
}

static json_t *select_column(Store *store, const char *statement, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_column(sql, statement);
}

/* Returns their number. A server may delete one while it is being read, so a fault counts only if its row is still
 * there afterwards. */
static json_t *check_each(Store *store, const char *statement, json_t *faults, Error *error) {
    json_auto_t *ids = select_column(store, statement, error);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        Error fault = {0};
        if (!check_resource(store, id, store_path_of(store, id).text, &fault) && store_has_row(store, id, error))
            json_array_append_new(faults, json_sprintf("%s: %s", id, fault.detail));
    }
    return json_integer((json_int_t)json_array_size(ids));
}

static void find_lost_provenance(Store *store, json_t *faults, Error *error) {
    json_auto_t *ids =
        select_column(store, "SELECT id FROM models WHERE json_extract(description, '$.has_provenance')", error);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        Path model = store_model_file(store, id);
        if (!path_exists(provenance_path(model.text).text) && path_exists(model.text) &&
            store_has_row(store, id, error))
            json_array_append_new(faults, json_sprintf("%s: its provenance file is gone", id));
    }
}

static json_t *check_database(Store *store, Error *error) {
    return select_column(
        store,
        "SELECT 'database: ' || integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok' "
        "UNION ALL SELECT 'database: a row of ' || \"table\" || ' has none in ' || parent "
        "FROM pragma_foreign_key_check "
        "UNION ALL SELECT id || ': it needs ' || resource || ', which is gone' "
        "FROM jobs JOIN job_needs ON job = serial WHERE finished_at IS NULL "
        "AND resource NOT IN (SELECT id FROM datasets UNION ALL SELECT id FROM models)",
        error);
}

json_t *check_records(Store *store, Error *error) {
    json_t *faults = check_database(store, error);
    find_lost_provenance(store, faults, error);
    return faults;
}

/* A server may be adding or deleting it. Either has a marker from before it has no row until after it has one or is
 * gone, so the marker is looked at first. */
static bool is_unknown(Store *store, const char *id, Error *error) {
    return resource_kind(id) != RESOURCE_JOB && !placement_is_pending(store, id) && !store_has_row(store, id, error) &&
           !placement_is_pending(store, id) && path_exists(store_path_of(store, id).text);
}

static json_t *list_unknown(Store *store, Error *error) {
    json_t *lines = json_array();
    json_auto_t *orphans = orphans_list(store, error), *set_aside = orphans_list_set_aside(store, error);
    for (size_t i = 0; i < json_array_size(orphans); i++) {
        const char *id = json_string_value(json_array_get(orphans, i));
        if (is_unknown(store, id, error))
            json_array_append_new(lines, json_sprintf("%s: the database does not know it", id));
    }
    for (size_t i = 0; i < json_array_size(set_aside); i++) {
        const char *id = json_string_value(json_array_get(set_aside, i));
        if (resource_kind(id) != RESOURCE_JOB)
            json_array_append_new(lines, json_sprintf("%s: it is set aside, in " SET_ASIDE_FOLDER "/", id));
    }
    return lines;
}

/* What is set aside and cannot be recovered by itself. */
static json_t *list_leftovers(const Store *store, Error *error) {
    json_t *lines = json_array();
    FolderListing listing = folder_list(path_format("%s/" SET_ASIDE_FOLDER, store->folder).text, error);
    for (int i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i]->d_name, *what = NULL;
        if (resource_kind(name) == RESOURCE_JOB) what = "the checkpoints of a job that the database does not know";
        if (text_starts_with(name, SET_ASIDE_DATABASE_PREFIX)) what = "an earlier database or its log";
        if (what) json_array_append_new(lines, json_sprintf(SET_ASIDE_FOLDER "/%s: %s", name, what));
    }
    folder_listing_free(&listing);
    return lines;
}

json_t *maintenance_check(Store *store, Error *error) {
    json_t *faults = check_records(store, error);
    json_t *datasets = check_each(store, "SELECT id FROM datasets", faults, error);
    json_t *models = check_each(store, "SELECT id FROM models", faults, error);
    json_t *jobs = check_each(store, "SELECT id FROM jobs WHERE finished_at IS NULL", faults, error);
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:o}", "datasets", datasets, "models", models, "jobs", jobs, "faults",
                     faults, "unknown", list_unknown(store, error), "leftovers", list_leftovers(store, error));
}
