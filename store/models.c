#include "store/models.h"

#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/internal.h"

#include <sys/stat.h>

#define SELECT_MODELS \
    "SELECT serial, id, NULL AS name, NULL AS version, job, bytes, created_at, description FROM models "
#define CURRENT_VERSIONS "names JOIN versions ON versions.name = names.name AND version = current_version "

enum { LISTED_VERSIONS = 20, ALL_VERSIONS = -1 };

static bool is_id(const char *reference) {
    return text_starts_with(reference, "model_") || text_starts_with(reference, "job_");
}

bool model_name_check(const char *name, Error *error) {
    size_t length = strlen(name);
    bool is_well_spelt = length > 0 && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_.-") == length;
    if (is_well_spelt && length <= MODEL_NAME_LIMIT && !strchr("_.-", name[0]) && !is_id(name)) return true;
    return error_set(error, ERROR_INVALID, "invalid_name",
                     "\"%.100s\" cannot name a model: a name matches [a-z0-9][a-z0-9_.-]*, has at most %d characters, "
                     "and does not start with job_ or model_",
                     name, MODEL_NAME_LIMIT);
}

Id names_current_model(Sql *sql, const char *name) {
    return sql_id(sql, "SELECT model FROM " CURRENT_VERSIONS "WHERE names.name = ?", name);
}

/* Call it before the name moves. A `version` of 0 is none. */
static void record_move(Sql *sql, const char *name, int64_t version, const char *model) {
    sql_run(
        sql,
        "INSERT INTO name_history (name, action, version, model, previous_version, created_at) "
        "SELECT name, CASE WHEN ?2 = 0 THEN 'unpublish' WHEN ?2 < current_version THEN 'rollback' ELSE 'publish' END, "
        "nullif(?2, 0), ?3, current_version, " SQL_NOW " FROM names WHERE name = ?1 AND current_version IS NOT ?2",
        name, version, model);
}

int64_t names_point_at(Sql *sql, const char *name, const char *model) {
    sql_run(sql, "INSERT OR IGNORE INTO names VALUES (?, NULL, 0)", name);
    int64_t version = sql_integer(sql, "SELECT version FROM versions WHERE name = ? AND model = ?", name, model);
    if (!version) {
        version = sql_integer(sql, "SELECT last_version + 1 FROM names WHERE name = ?", name);
        sql_run(sql, "INSERT INTO versions VALUES (?, ?, ?, " SQL_NOW ")", name, version, model);
    }
    record_move(sql, name, version, model);
    sql_run(sql, "UPDATE names SET current_version = ?1, last_version = max(last_version, ?1) WHERE name = ?2", version,
            name);
    return version;
}

static Id resolve_job(Sql *sql, const char *job) {
    Id state = sql_id(sql, "SELECT state FROM jobs WHERE id = ?", job);
    if (*state.text && !text_equals(state.text, "succeeded"))
        error_set(sql_error(sql), ERROR_CONFLICT, "job_has_no_model", "%s has no model: its state is %s", job,
                  state.text);
    return sql_id(sql, "SELECT models.id FROM jobs JOIN models ON models.id = model WHERE jobs.id = ?", job);
}

static Id resolve(Sql *sql, const char *reference) {
    const char *at = strchr(reference, '@');
    Id id;
    if (text_starts_with(reference, "model_"))
        id = sql_id(sql, "SELECT id FROM models WHERE id = ?", reference);
    else if (text_starts_with(reference, "job_"))
        id = resolve_job(sql, reference);
    else if (at)
        id = sql_id(sql, "SELECT model FROM versions WHERE name = substr(?, 1, ?) AND CAST(version AS TEXT) = ?",
                    reference, at - reference, at + 1);
    else
        id = names_current_model(sql, reference);
    if (!*id.text)
        error_set(sql_error(sql), ERROR_NOT_FOUND, "model_not_found", "there is no model \"%.100s\"", reference);
    return id;
}

/* Predictions ask the same again and again, so the last answer is kept until the next write. */
Id models_resolve(Store *store, const char *reference, Error *error) {
    CachedReference *last = &store->last_reference;
    uint64_t generation = database_generation(store->database);
    pthread_mutex_lock(&store->reference_mutex);
    Id id = generation && last->generation == generation && text_equals(last->reference.text, reference) ? last->model
                                                                                                         : (Id){0};
    pthread_mutex_unlock(&store->reference_mutex);
    if (*id.text) return id;
    ScopedSql *sql = sql_read(store->database, error);
    id = resolve(sql, reference);
    if (error_is_set(error) || strlen(reference) >= sizeof last->reference.text) return id;
    pthread_mutex_lock(&store->reference_mutex);
    *last = (CachedReference){generation, id_from_text(reference), id};
    pthread_mutex_unlock(&store->reference_mutex);
    return id;
}

void models_insert(Sql *sql, const char *id, const char *job, int64_t bytes, const json_t *description) {
    sql_run(sql, "INSERT INTO models (id, job, bytes, description, created_at) VALUES (?, ?, ?, ?, " SQL_NOW ")", id,
            job, bytes, description);
}

/* So that `check` notices if the file is lost. */
void models_note_provenance(Sql *sql, const char *id, const char *model_file) {
    if (path_exists(provenance_path(model_file).text))
        sql_run(sql,
                "UPDATE models SET description = json_set(description, '$.has_provenance', json('true')) WHERE id = ?",
                id);
}

bool models_add(Store *store, const char *id, const char *file, const json_t *description, const RequestKey *key,
                Error *error) {
    struct stat status;
    if (stat(file, &status) != 0) return error_from_errno(error, "cannot open the model's file");
    if (!file_sync(file, error) || !placement_begin(store, file, id, error)) return false;
    ScopedSql *sql = sql_write(store->database, error);
    keys_take(sql, key, id);
    models_insert(sql, id, NULL, status.st_size, description);
    return placement_commit_or_discard(store, sql, id);
}

/* Whether a reference is "name" or "name@…". */
static bool refers_to_name(const char *reference, const char *name) {
    return text_starts_with(reference, name) && strcspn(reference, "@") == strlen(name);
}

/* "versions" has the newest versions of the model's name. Of several names, that is the one asked for, or else one
 * that points at the model. */
static json_t *present(Sql *sql, json_t *model, const char *reference, int most_versions) {
    json_auto_t *own = sql_rows(sql,
                                "SELECT name, version FROM versions JOIN names USING (name) WHERE model = ? "
                                "ORDER BY version = current_version DESC, name",
                                json_text_at(model, "id"));
    json_t *chosen = json_array_get(own, 0);
    for (size_t i = 0; i < json_array_size(own); i++)
        if (refers_to_name(reference, json_text_at(json_array_get(own, i), "name"))) chosen = json_array_get(own, i);
    json_object_update(model, chosen);
    json_t *versions = sql_rows(sql,
                                "SELECT name, version, model, version = current_version AS is_current, created_at "
                                "FROM versions JOIN names USING (name) WHERE name = ? ORDER BY version DESC LIMIT ?",
                                json_text_at(chosen, "name"), most_versions);
    for (size_t i = 0; i < json_array_size(versions); i++) {
        json_t *version = json_array_get(versions, i);
        json_object_set_new(version, "is_current", json_boolean(json_integer_at(version, "is_current")));
    }
    json_object_set_new(model, "versions", versions);
    json_object_set_new(model, "names",
                        sql_column(sql,
                                   "SELECT names.name FROM " CURRENT_VERSIONS "WHERE model = ? ORDER BY names.name",
                                   json_text_at(model, "id")));
    json_object_update_missing(model, json_object_get(model, "description"));
    json_object_del(model, "description");
    json_object_del(model, "has_provenance");
    json_object_del(model, "serial");
    return model;
}

json_t *models_get(Store *store, const char *reference, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    Id id = resolve(sql, reference);
    json_t *row = sql_row(sql, SELECT_MODELS "WHERE id = ?", id.text);
    return row ? present(sql, row, reference, ALL_VERSIONS) : NULL;
}

json_t *models_job_result(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_auto_t *row =
        sql_row(sql,
                "SELECT result, coalesce("
                "(SELECT sum(json_extract(value, '$.rows')) FROM json_each(result, '$.folds')), "
                "(SELECT sum(atom) FROM json_tree(summary, '$.validation.confusion_matrix')), "
                "json_array_length(summary, '$.validation.sample')) AS validation_rows "
                "FROM models JOIN jobs ON jobs.id = models.job JOIN job_documents ON job_documents.job = jobs.serial "
                "WHERE models.id = ?",
                id);
    json_t *result = json_incref(json_object_get(row, "result"));
    json_object_del(row, "result");
    json_object_update_missing(result, row);
    return result;
}

json_t *models_list(Store *store, bool only_current, Page page, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    const char *statement = only_current ? SELECT_MODELS
                                "WHERE serial < ? AND id IN (SELECT model FROM " CURRENT_VERSIONS
                                ") ORDER BY serial DESC"
                                         : SELECT_MODELS "WHERE serial < ? ORDER BY serial DESC";
    json_t *list = sql_page(sql, page.limit, statement, page.after), *rows = json_object_get(list, "data");
    for (size_t i = 0; i < json_array_size(rows); i++)
        present(sql, json_array_get(rows, i), "", LISTED_VERSIONS);
    return list;
}

static void require_expected(Sql *sql, const char *reference, Id found, const char *expected_model) {
    if (expected_model && !text_equals(found.text, expected_model))
        error_set(sql_error(sql), ERROR_CONFLICT, "precondition_failed",
                  "\"%.100s\" is %s now, which is not as expected", reference, *found.text ? found.text : "no model");
}

bool models_publish(Store *store, const char *name, const char *reference, const char *expected_model, Error *error) {
    if (!model_name_check(name, error)) return false;
    ScopedSql *sql = sql_write(store->database, error);
    Id id = resolve(sql, reference);
    require_expected(sql, name, names_current_model(sql, name), expected_model);
    names_point_at(sql, name, id.text);
    return sql_commit(sql);
}

json_t *models_name_history(Store *store, const char *name, Page page, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    if (!sql_integer(sql, "SELECT 1 FROM names WHERE name = ?", name)) {
        error_set(error, ERROR_NOT_FOUND, "model_not_found", "no model has been published as \"%.100s\"", name);
        return NULL;
    }
    return sql_page(sql, page.limit,
                    "SELECT serial AS cursor, action, version, model, previous_version, created_at FROM name_history "
                    "WHERE name = ? AND serial < ? ORDER BY serial DESC",
                    name, page.after);
}

static bool unpublish(Store *store, const char *name, const char *expected_model, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    require_expected(sql, name, resolve(sql, name), expected_model);
    record_move(sql, name, 0, NULL);
    sql_run(sql, "DELETE FROM versions WHERE name = ?", name);
    sql_run(sql, "UPDATE names SET current_version = NULL WHERE name = ?", name);
    return sql_commit(sql);
}

static bool delete_row(Store *store, const char *reference, const char *expected_model, Id *id, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    *id = resolve(sql, reference);
    require_expected(sql, reference, *id, expected_model);
    Id name = sql_id(sql, "SELECT names.name FROM " CURRENT_VERSIONS "WHERE model = ?", id->text);
    if (*name.text)
        return error_set(error, ERROR_CONFLICT, "model_published",
                         "%s is the current model of \"%s\": publish another, or delete the name", id->text, name.text);
    jobs_require_unneeded(sql, id->text);
    sql_run(sql, "DELETE FROM models WHERE id = ?", id->text);
    json_auto_t *freed = json_pack("[s]", id->text);
    return placement_commit_deletion(store, sql, freed);
}

bool models_delete(Store *store, const char *reference, const char *expected_model, Error *error) {
    if (!is_id(reference) && !strchr(reference, '@')) return unpublish(store, reference, expected_model, error);
    Id id;
    if (!delete_row(store, reference, expected_model, &id, error)) return false;
    placement_discard(store, id.text);
    return true;
}

json_t *models_parties(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_row(sql, "SELECT job, parties FROM models JOIN job_links USING (job) WHERE id = ?", id);
}
