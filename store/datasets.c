#include "store/datasets.h"

#include "store/internal.h"

#define SELECT_DATASETS "SELECT serial, id, name, created_at, description FROM datasets "

static bool not_found(const char *id, Error *error) {
    return error_set(error, ERROR_NOT_FOUND, "dataset_not_found", "there is no dataset \"%.100s\"", id);
}

static json_t *present(json_t *row) {
    json_object_update_missing(row, json_object_get(row, "description"));
    json_object_del(row, "description");
    json_object_del(row, "serial");
    return row;
}

void datasets_insert(Sql *sql, const char *id, const char *name, const json_t *description, bool is_implicit) {
    sql_run(sql,
            "INSERT INTO datasets (id, name, description, is_implicit, created_at) VALUES (?, ?, ?, ?, " SQL_NOW ")",
            id, name, description, is_implicit);
}

bool datasets_add(Store *store, const NewDataset *dataset, const RequestKey *key, Error *error) {
    if (!placement_begin(store, dataset->folder.text, dataset->id.text, error)) return false;
    ScopedSql *sql = sql_write(store->database, error);
    keys_take(sql, key, dataset->id.text);
    datasets_insert(sql, dataset->id.text, dataset->name, dataset->description, false);
    return placement_commit_or_discard(store, sql, dataset->id.text);
}

json_t *datasets_get(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_t *row = sql_row(sql, SELECT_DATASETS "WHERE id = ?", id);
    if (row) return present(row);
    not_found(id, error);
    return NULL;
}

json_t *datasets_list(Store *store, Page page, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    json_t *list = sql_page(sql, page.limit, SELECT_DATASETS "WHERE serial < ? ORDER BY serial DESC", page.after);
    json_t *rows = json_object_get(list, "data");
    for (size_t i = 0; i < json_array_size(rows); i++)
        present(json_array_get(rows, i));
    return list;
}

bool datasets_locate(Store *store, const char *id, Path *folder, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    if (!sql_integer(sql, "SELECT serial FROM datasets WHERE id = ?", id)) return not_found(id, error);
    *folder = store_dataset_folder(store, id);
    return true;
}

static bool delete_row(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    if (!sql_run(sql, "DELETE FROM datasets WHERE id = ?", id)) return not_found(id, error);
    json_auto_t *freed = json_pack("[s]", id);
    return jobs_require_unneeded(sql, id) && shares_require_unshared(sql, id) &&
           placement_commit_deletion(store, sql, freed);
}

bool datasets_delete(Store *store, const char *id, Error *error) {
    if (!delete_row(store, id, error)) return false;
    placement_discard(store, id);
    return true;
}
