/* Files that have no row. One is deleted only on evidence that nobody wants it: its marker (see placement.c), or the
 * row of a job that has ended. Any other goes to set_aside/, from where it can come back. */
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "store/internal.h"

/* False for a name that the store would not have given, such as that of an operator's own notes. */
static bool id_of_entry(const char *name, Id *id) {
    *id = id_from_text(name);
    char *suffix = id->text + strcspn(id->text, ".");
    bool is_ours = strlen(name) < sizeof id->text && resource_kind(name) != RESOURCE_NONE &&
                   text_equals(suffix, resource_kind(name) == RESOURCE_MODEL ? MODEL_SUFFIX : "");
    *suffix = '\0';
    return is_ours && strspn(id->text, "abcdefghijklmnopqrstuvwxyz0123456789_") == strlen(id->text);
}

static void append_ids(json_t *ids, const Store *store, const char *folder, Error *error) {
    FolderListing listing = folder_list(path_format("%s/%s", store->folder, folder).text, error);
    for (int i = 0; i < listing.count; i++) {
        Id id;
        if (id_of_entry(listing.entries[i]->d_name, &id)) json_array_append_new(ids, json_string(id.text));
    }
    folder_listing_free(&listing);
}

bool resource_has_row(Sql *sql, const char *id) {
    return sql_integer(sql,
                       "SELECT 1 FROM datasets WHERE id = ?1 UNION ALL SELECT 1 FROM models WHERE id = ?1 "
                       "UNION ALL SELECT 1 FROM jobs WHERE id = ?1 AND finished_at IS NULL",
                       id);
}

bool store_has_row(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return resource_has_row(sql, id);
}

json_t *orphans_list(Store *store, Error *error) {
    json_auto_t *ids = json_array();
    for (ResourceKind kind = 0; kind < RESOURCE_NONE; kind++)
        append_ids(ids, store, RESOURCE_FOLDERS[kind], error);
    json_t *orphans = json_array();
    ScopedSql *sql = sql_read(store->database, error);
    for (size_t i = 0; i < json_array_size(ids); i++)
        if (!resource_has_row(sql, json_string_value(json_array_get(ids, i))) && !error_is_set(error))
            json_array_append(orphans, json_array_get(ids, i));
    return orphans;
}

json_t *orphans_list_set_aside(const Store *store, Error *error) {
    json_t *ids = json_array();
    append_ids(ids, store, SET_ASIDE_FOLDER, error);
    return ids;
}

Path orphans_set_aside_path(const Store *store, const char *id) {
    return path_format("%s/" SET_ASIDE_FOLDER "/%s%s", store->folder, id,
                       resource_kind(id) == RESOURCE_MODEL ? MODEL_SUFFIX : "");
}

Id orphans_new_id(const char *like) {
    Id prefix = id_from_text(like);
    prefix.text[strcspn(like, "_") + 1] = '\0';
    return id_create(prefix.text);
}

static void set_aside(const Store *store, const char *id, Error *error) {
    Id kept = path_exists(orphans_set_aside_path(store, id).text) ? orphans_new_id(id) : id_from_text(id);
    Path place = orphans_set_aside_path(store, kept.text);
    if (!folder_create(path_format("%s/" SET_ASIDE_FOLDER, store->folder).text, error) ||
        !folder_sync(store->folder, error) || !resource_move(store_path_of(store, id).text, place.text, error))
        return;
    store->log("set_aside", place.text,
               resource_kind(id) == RESOURCE_JOB ? "the database does not know the job of these checkpoints"
                                                 : "the database does not know it: traind recover takes it back in");
}

bool orphans_take_back(Store *store, Error *error) {
    json_auto_t *ids = orphans_list_set_aside(store, error);
    ScopedSql *sql = sql_read(store->database, error);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        Path place = store_path_of(store, id);
        if (resource_has_row(sql, id) && !path_exists(place.text) &&
            resource_move(orphans_set_aside_path(store, id).text, place.text, error))
            store->log("taken_back", place.text, "it had been set aside, and the database knows it again");
    }
    return !error_is_set(error);
}

static bool is_ended_job(Store *store, const char *id, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_integer(sql, "SELECT 1 FROM jobs WHERE id = ? AND finished_at NOT NULL", id);
}

static void empty_folder(const Store *store, const char *name, Error *error) {
    Path folder = path_format("%s/%s", store->folder, name);
    FolderListing listing = folder_list(folder.text, error);
    for (int i = 0; i < listing.count; i++)
        path_discard(path_format("%s/%s", folder.text, listing.entries[i]->d_name).text);
    if (listing.count > 0) folder_sync(folder.text, error);
    folder_listing_free(&listing);
}

/* A model that was being added may have got no further than its provenance, which no listing shows. */
static void discard_half_placed(const Store *store, Error *error) {
    FolderListing marked = folder_list(path_format("%s/" PENDING_FOLDER, store->folder).text, error);
    for (int i = 0; i < marked.count; i++) {
        const char *id = marked.entries[i]->d_name;
        if (resource_kind(id) == RESOURCE_MODEL && !path_exists(store_path_of(store, id).text))
            placement_discard(store, id);
    }
    folder_listing_free(&marked);
}

bool orphans_clear(Store *store, Error *error) {
    json_auto_t *orphans = orphans_list(store, error);
    for (size_t i = 0; i < json_array_size(orphans) && !error_is_set(error); i++) {
        const char *id = json_string_value(json_array_get(orphans, i));
        if (placement_is_pending(store, id) || is_ended_job(store, id, error))
            placement_discard(store, id);
        else
            set_aside(store, id, error);
    }
    if (error_is_set(error)) return false;
    discard_half_placed(store, error);
    empty_folder(store, PENDING_FOLDER, error);
    empty_folder(store, SCRATCH_FOLDER, error);
    return orphans_take_back(store, error);
}
