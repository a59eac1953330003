/* Adding and removing the files that rows stand for.
 *
 * A file and its row cannot change in one step, so a crash may leave a file with no row. So may an operator who puts an
 * older database back, and that file is still wanted. To tell the two apart, an empty file pending/ID exists for as
 * long as ID is being added or deleted. The marker is not a row, because an older database would bring old markers
 * back. */
#include "engine/job.h"
#include "store/internal.h"
#include "store/reclaim.h"

#include <fcntl.h>
#include <unistd.h>

static Path marker_of(const Store *store, const char *id) {
    return path_format("%s/" PENDING_FOLDER "/%s", store->folder, id);
}

/* If this fails, as on a full disk, the worst outcome is that a crash leaves a file to be set aside. */
static void mark(const Store *store, const char *id) {
    int descriptor = open(marker_of(store, id).text, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor >= 0) close(descriptor);
}

/* Synced, so that no power cut brings back the marker of a file that is wanted. */
static void unmark(const Store *store, const char *id) {
    if (unlink(marker_of(store, id).text) == 0)
        folder_sync(path_format("%s/" PENDING_FOLDER, store->folder).text, &(Error){0});
}

bool placement_is_pending(const Store *store, const char *id) {
    return path_exists(marker_of(store, id).text);
}

/* A model's provenance goes first, so that a move which is cut short can be made again. */
bool resource_move(const char *from, const char *to, Error *error) {
    Path provenance = provenance_path(from);
    return (!path_exists(provenance.text) || path_move(provenance.text, provenance_path(to).text, error)) &&
           path_move(from, to, error);
}

bool placement_begin(const Store *store, const char *from, const char *id, Error *error) {
    Path place = store_path_of(store, id);
    mark(store, id);
    if (resource_move(from, place.text, error)) return true;
    if (!path_exists(from)) (void)rename(place.text, from); /* for another try, since only the sync failed */
    (void)rename(provenance_path(place.text).text, provenance_path(from).text);
    placement_discard(store, id);
    return false;
}

bool placement_commit(const Store *store, Sql *sql, const char *id) {
    if (!sql_commit(sql)) return false;
    unmark(store, id);
    return true;
}

bool placement_commit_or_discard(const Store *store, Sql *sql, const char *id) {
    if (placement_commit(store, sql, id)) return true;
    if (!sql_is_in_doubt(sql)) placement_discard(store, id);
    return false;
}

bool placement_commit_deletion(const Store *store, Sql *sql, const json_t *ids) {
    if (error_is_set(sql_error(sql))) return false;
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));
        if (path_exists(store_path_of(store, id).text)) mark(store, id);
    }
    if (sql_commit(sql)) return true;
    for (size_t i = 0; i < json_array_size(ids); i++)
        unmark(store, json_string_value(json_array_get(ids, i)));
    return false;
}

void placement_discard(const Store *store, const char *id) {
    Path place = store_path_of(store, id);
    if (path_remove(provenance_path(place.text).text, &(Error){0}) && reclaim_remove(place.text, &(Error){0}))
        unlink(marker_of(store, id).text);
}

void placement_discard_each(const Store *store, const json_t *ids) {
    for (size_t i = 0; i < json_array_size(ids); i++)
        placement_discard(store, json_string_value(json_array_get(ids, i)));
}
