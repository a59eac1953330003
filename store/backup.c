/* Backups, and restoring from one. */
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/internal.h"
#include "store/maintenance.h"

#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#define PARTIAL_INFIX ".partial-"
#define BACKUP_LOCK_FILE "backup.lock"

enum { SNAPSHOT_TRIES = 50 };

static json_t *list_resources(Store *store, Error *error) {
    ScopedSql *sql = sql_read(store->database, error);
    return sql_column(sql, "SELECT id FROM datasets UNION ALL SELECT id FROM models "
                           "UNION ALL SELECT id FROM jobs WHERE finished_at IS NULL AND attempts > 0");
}

/* Copying mostly waits for the disk to sync, which it can do for many files at once. */
enum { COPIERS = 8 };

typedef struct {
    Store *store, *copy;
    const json_t *ids;
    pthread_mutex_t lock; /* for the rest */
    size_t taken;
    json_t *faults; /* by id */
    Error *error;
} Copying;

/* A model is loaded to be checked, and there may be memory for only one. */
static bool check_copy(Store *copy, const char *id, Error *fault) {
    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    bool is_model = resource_kind(id) == RESOURCE_MODEL;
    if (is_model) pthread_mutex_lock(&loading);
    bool is_sound = check_resource(copy, id, store_path_of(copy, id).text, fault);
    if (is_model) pthread_mutex_unlock(&loading);
    return is_sound;
}

/* Returns what is wrong with it, or NULL. What the store has lost or cannot read is left out. A damaged file stays in
 * the backup, since part of it may be all that is left. */
static json_t *copy_and_check(Store *store, Store *copy, const char *id, Error *error) {
    Error fault = {0};
    bool is_there = resource_kind(id) != RESOURCE_JOB && path_exists(store_path_of(copy, id).text);
    if (is_there || copy_resource(store, copy, id, &fault))
        return check_copy(copy, id, &fault) ? NULL
                                            : json_from_text(path_format("%s: damaged: %s", id, fault.detail).text);
    bool is_lost = fault.kind == ERROR_NOT_FOUND && store_has_row(store, id, error);
    if (is_lost || text_equals(fault.code, "unreadable"))
        return json_from_text(path_format("%s: not copied: %s", id, fault.detail).text);
    if (!error_is_set(error)) *error = fault;
    return NULL;
}

static void *copy_some(void *context) {
    Copying *copying = context;
    pthread_mutex_lock(&copying->lock);
    while (copying->taken < json_array_size(copying->ids) && !error_is_set(copying->error)) {
        const char *id = json_string_value(json_array_get(copying->ids, copying->taken++));
        pthread_mutex_unlock(&copying->lock);
        Error error = {0};
        json_t *fault = copy_and_check(copying->store, copying->copy, id, &error);
        pthread_mutex_lock(&copying->lock);
        if (fault) json_object_set_new(copying->faults, id, fault);
        if (!error_is_set(copying->error)) *copying->error = error;
    }
    pthread_mutex_unlock(&copying->lock);
    return NULL;
}

static void copy_resources(Store *store, Store *copy, json_t *faults, Error *error) {
    json_auto_t *ids = list_resources(copy, error), *by_id = json_object();
    Copying copying = {store, copy, ids, PTHREAD_MUTEX_INITIALIZER, .faults = by_id, error};
    pthread_t others[COPIERS - 1];
    int started = 0;
    while (started < COPIERS - 1 && pthread_create(&others[started], NULL, copy_some, &copying) == 0)
        started++;
    copy_some(&copying);
    while (started > 0)
        pthread_join(others[--started], NULL);
    if (error_is_set(error)) return;
    json_auto_t *of_records = check_records(copy, error);
    json_array_extend(faults, of_records);
    for (size_t i = 0; i < json_array_size(ids); i++)
        json_array_append(faults, json_object_get(by_id, json_string_value(json_array_get(ids, i))));
}

/* Takes a snapshot of the database, and then copies the files that it names. Datasets and models never change, so the
 * only race is with a deletion. That is ERROR_NOT_FOUND, and the next call copies only what is still lacking. */
static bool take_snapshot(Store *store, const char *folder, json_t *faults, Error *error) {
    if (!database_file_write(store->database, path_format("%s/" DATABASE_FILE, folder).text, error)) return false;
    Store *copy = store_open_to_read(folder, error);
    if (!copy) return false;
    store_create_folders(copy, error);
    json_auto_t *stale = orphans_list(copy, error);
    placement_discard_each(copy, stale);
    copy_resources(store, copy, faults, error);
    store_close(copy);
    return !error_is_set(error);
}

/* A backup holds the lock for as long as it runs. Returns -1 if there is no such file, or if another has it locked. */
static int lock_partial(const char *folder, int flags) {
    int descriptor = open(path_format("%s/" BACKUP_LOCK_FILE, folder).text, O_RDWR | O_CLOEXEC | flags, 0666);
    if (descriptor < 0 || flock(descriptor, LOCK_EX | LOCK_NB) == 0) return descriptor;
    close(descriptor);
    return -1;
}

/* Removes what backups that were killed have left beside `destination`, under any name. */
static void remove_abandoned(Path destination) {
    const char *parent = dirname(destination.text);
    FolderListing listing = folder_list(parent, &(Error){0});
    for (int i = 0; i < listing.count; i++) {
        Path folder = path_format("%s/%s", parent, listing.entries[i]->d_name);
        const char *infix = strrchr(folder.text, '.');
        int lock = infix && text_starts_with(infix, PARTIAL_INFIX) ? lock_partial(folder.text, 0) : -1;
        if (lock < 0) continue;
        close(lock);
        path_discard(folder.text);
    }
    folder_listing_free(&listing);
}

bool maintenance_backup(Store *store, const char *destination, json_t *faults, Error *error) {
    Path whole = path_format("%s", destination);
    for (size_t length = strlen(whole.text); length > 1 && whole.text[length - 1] == '/';)
        whole.text[--length] = '\0';
    if (path_exists(whole.text))
        return error_set(error, ERROR_CONFLICT, "exists", "%s exists already: name a new folder", destination);
    remove_abandoned(whole);
    Path partial = path_format("%s" PARTIAL_INFIX "XXXXXX", whole.text);
    if (!mkdtemp(partial.text)) return error_from_errno(error, "cannot create a folder beside %s", destination);
    int lock = lock_partial(partial.text, O_CREAT); /* it fails on a disk that has no locks, which does no harm */

    for (int tries = 1; !take_snapshot(store, partial.text, faults, error); tries++) {
        if (error->kind != ERROR_NOT_FOUND || tries == SNAPSHOT_TRIES) break;
        *error = (Error){0};
    }
    unlink(path_format("%s/" BACKUP_LOCK_FILE, partial.text).text);
    if (lock >= 0) close(lock);
    if (!error_is_set(error) && folder_sync(partial.text, error) && path_move(partial.text, whole.text, error))
        return true;
    path_discard(partial.text);
    return false;
}

static bool has_provenance(const char *path) {
    return path_exists(provenance_path(path).text);
}

/* Keeps the store's own files if they are sound: later checkpoints than the backup's are as good, and store_start takes
 * back what was set aside. Damaged files of the backup replace nothing. False if no sound copy was found. */
static bool restore_resource(Store *backup, const Store *store, const char *id, Error *error) {
    Path saved = store_path_of(backup, id), own = store_path_of(store, id);
    if (!path_exists(own.text)) own = orphans_set_aside_path(store, id);
    bool has_own = path_exists(own.text), lacks_provenance = has_provenance(saved.text) && !has_provenance(own.text);
    if (has_own && !lacks_provenance && check_resource(backup, id, own.text, &(Error){0})) return true;
    Error fault = {0};
    bool is_sound = check_resource(backup, id, saved.text, &fault);
    if (!is_sound) store->log("damaged", saved.text, fault.detail);
    if (is_sound || (!has_own && path_exists(saved.text))) copy_resource(backup, store, id, error);
    return is_sound;
}

/* The database is replaced last and in one step, so a restore that is cut short can be run again. */
static bool restore(Store *backup, Store *store, Error *error) {
    if (text_equals(backup->folder, store->folder))
        return error_set(error, ERROR_INVALID, "usage", "that is the data directory itself: to use a backup, serve it");
    if (!store_require_data_directory(store, error) || !store_create_folders(store, error)) return false;
    json_auto_t *ids = list_resources(backup, error);
    int damaged = 0;
    for (size_t i = 0; i < json_array_size(ids) && !error_is_set(error); i++)
        damaged += !restore_resource(backup, store, json_string_value(json_array_get(ids, i)), error);
    if (error_is_set(error) || !database_file_replace(store, backup->database, error) ||
        !store_start(store, MISSING_DATABASE_REFUSED, error))
        return false;
    return damaged == 0 ||
           error_set(error, ERROR_INVALID, "damaged",
                     "all is restored but the %d that the backup lacks or has damaged: see traind check", damaged);
}

bool maintenance_restore(Store *backup, const char *folder, StoreLog *log, Error *error) {
    Store *store = folder_create(folder, error) ? store_lock(folder, log, error) : NULL;
    bool is_restored = store && restore(backup, store, error);
    store_close(store);
    return is_restored;
}
