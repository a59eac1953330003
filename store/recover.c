/* Gives rows to the datasets and models that were set aside. All that a row needs is read from the file itself. */
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/model.h"
#include "store/internal.h"
#include "store/maintenance.h"
#include "store/model_hashes.h"

#include <sys/stat.h>

static json_t *describe(const Store *store, const char *id, const char *path, Error *error) {
    if (resource_kind(id) == RESOURCE_DATASET)
        return dataset_verify(path, error) ? dataset_describe_again(path, store_scratch_folder(store).text, error)
                                           : NULL;
    Model *model = model_load(path, error);
    if (!model) return NULL;
    json_auto_t *description = model_describe(model);
    model_free(model);
    return model_hash_record(description, path, error) ? json_incref(description) : NULL;
}

/* An older database may hold a model's job as unfinished. That job runs again, and needs the id for its result. */
static bool is_id_taken(Sql *sql, const char *id) {
    Id job;
    snprintf(job.text, sizeof job.text, "job_%s", id + strcspn(id, "_") + 1);
    return resource_has_row(sql, id) || (resource_kind(id) == RESOURCE_MODEL && resource_has_row(sql, job.text));
}

/* Only commits the row. orphans_take_back then moves the file, and after a crash the next start does. */
static void add_row(Store *store, const char *old_id, Error *error) {
    Path path = orphans_set_aside_path(store, old_id);
    struct stat status;
    if (stat(path.text, &status) != 0) error_from_errno(error, "cannot open it");
    json_auto_t *description = error_is_set(error) ? NULL : describe(store, old_id, path.text, error);
    if (!description) return;
    ScopedSql *sql = sql_write(store->database, error);
    Id id = is_id_taken(sql, old_id) ? orphans_new_id(old_id) : id_from_text(old_id);
    if (!text_equals(id.text, old_id)) resource_move(path.text, orphans_set_aside_path(store, id.text).text, error);
#define SET_CREATED_AT " SET created_at = strftime('%Y-%m-%dT%H:%M:%fZ', ?, 'unixepoch') WHERE id = ?"
    double written_at = (double)status.st_mtim.tv_sec + 1e-9 * (double)status.st_mtim.tv_nsec;
    if (resource_kind(old_id) == RESOURCE_DATASET) {
        datasets_insert(sql, id.text, NULL, description, false);
        sql_run(sql, "UPDATE datasets" SET_CREATED_AT, written_at, id.text);
    } else {
        models_insert(sql, id.text, NULL, status.st_size, description);
        models_note_provenance(sql, id.text, orphans_set_aside_path(store, id.text).text);
        sql_run(sql, "UPDATE models" SET_CREATED_AT, written_at, id.text);
    }
    sql_commit(sql);
}

static void add_rows(Store *store, const char *only, Error *error) {
    json_auto_t *ids = orphans_list_set_aside(store, error);
    if (only && (!json_lists_text(ids, only) || resource_kind(only) == RESOURCE_JOB))
        error_set(error, ERROR_NOT_FOUND, "not_found", "no dataset or model %s is set aside: see traind check", only);
    int failures = 0;
    for (size_t i = 0; i < json_array_size(ids) && !error_is_set(error); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (resource_kind(id) == RESOURCE_JOB || (only && !text_equals(id, only))) continue;
        Error fault = {0};
        add_row(store, id, &fault);
        if (error_is_set(&fault)) store->log("not_recovered", orphans_set_aside_path(store, id).text, fault.detail);
        failures += error_is_set(&fault);
    }
    if (!error_is_set(error) && orphans_take_back(store, error) && failures > 0)
        error_set(error, ERROR_INVALID, "damaged", "%d could not be taken back in", failures);
}

bool maintenance_recover(const char *folder, const char *only, StoreLog *log, Error *error) {
    Store *store = store_lock(folder, log, error);
    if (!store) return false;
    if (!path_exists(path_format("%s/%s", store->folder, RESOURCE_FOLDERS[RESOURCE_MODEL]).text))
        error_set(error, ERROR_NOT_FOUND, "not_a_store", "%s is no data directory: it has no models/", folder);
    else if (store_require_data_directory(store, error) && store_start(store, MISSING_DATABASE_CREATED, error))
        add_rows(store, only, error);
    store_close(store);
    return !error_is_set(error);
}
