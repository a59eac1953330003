#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "store/internal.h"
#include "store/reclaim.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { ID_LETTERS = 16, LOCK_TRIES = 50, LOCK_PAUSE_MICROSECONDS = 10000 };

const char *const RESOURCE_FOLDERS[] = {"datasets", "models", "jobs"};
static const char *const FOLDERS[] = {"datasets", "models", "jobs", SCRATCH_FOLDER, PENDING_FOLDER};

Id id_create(const char *prefix) {
    static const char ALPHABET[] = "0123456789abcdefghjkmnpqrstvwxyz";
    unsigned char letters[ID_LETTERS + 1] = {0};
    if (gnutls_rnd(GNUTLS_RND_RANDOM, letters, ID_LETTERS) != 0) abort();
    for (int i = 0; i < ID_LETTERS; i++)
        letters[i] = (unsigned char)ALPHABET[letters[i] % 32];
    Id id;
    snprintf(id.text, sizeof id.text, "%s%s", prefix, (const char *)letters);
    return id;
}

Id id_from_text(const char *text) {
    Id id;
    snprintf(id.text, sizeof id.text, "%s", text ? text : "");
    return id;
}

Path store_dataset_folder(const Store *store, const char *id) {
    return path_format("%s/datasets/%s", store->folder, id);
}

Path store_model_file(const Store *store, const char *id) {
    return path_format("%s/models/%s" MODEL_SUFFIX, store->folder, id);
}

Path store_job_folder(const Store *store, const char *id) {
    return path_format("%s/jobs/%s", store->folder, id);
}

Path store_scratch_folder(const Store *store) {
    return path_format("%s/" SCRATCH_FOLDER, store->folder);
}

ResourceKind resource_kind(const char *id) {
    if (text_starts_with(id, "dataset_")) return RESOURCE_DATASET;
    if (text_starts_with(id, "model_")) return RESOURCE_MODEL;
    return text_starts_with(id, "job_") ? RESOURCE_JOB : RESOURCE_NONE;
}

Path store_path_of(const Store *store, const char *id) {
    if (resource_kind(id) == RESOURCE_DATASET) return store_dataset_folder(store, id);
    return resource_kind(id) == RESOURCE_MODEL ? store_model_file(store, id) : store_job_folder(store, id);
}

static Store *store_at(const char *folder, Error *error) {
    char *absolute = realpath(folder, NULL);
    if (!absolute) {
        error_from_errno(error, "cannot open the data directory %s", folder);
        return NULL;
    }
    if (text_valid_utf8_length(absolute, strlen(absolute)) != strlen(absolute)) { /* paths reach workers as JSON */
        error_set(error, ERROR_INVALID, "invalid_path", "the data directory's path is not UTF-8: %s", absolute);
        free(absolute);
        return NULL;
    }
    Store *store = memory_alloc(1, sizeof *store);
    *store = (Store){.folder = absolute,
                     .database_file = database_file_of(absolute),
                     .lock_descriptor = -1,
                     .owner_descriptor = -1,
                     .order = QUEUE_ORDER_EMPTY,
                     .log_may_hold_secret = true,
                     .tokens.mutex = PTHREAD_MUTEX_INITIALIZER,
                     .reference_mutex = PTHREAD_MUTEX_INITIALIZER};
    return store;
}

/* It retries for half a second, since a server that was killed just now may not have let go yet. */
bool store_lock_descriptor(int descriptor, const char *what, Error *error) {
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0) return true;
        if (errno != EWOULDBLOCK) return error_from_errno(error, "cannot lock %s", what);
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
    return error_set(error, ERROR_CONFLICT, "store_in_use", "another traind is serving %s: stop that first", what);
}

Store *store_lock(const char *folder, StoreLog *log, Error *error) {
    Store *store = store_at(folder, error);
    if (!store) return NULL;
    store->log = log;
    store->lock_descriptor = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock_descriptor < 0)
        error_from_errno(error, "cannot open the data directory %s", folder);
    else if (store_lock_descriptor(store->lock_descriptor, store->folder, error))
        return store;
    store_close(store);
    return NULL;
}

static bool has_files(const Store *store, const char *folder, Error *error) {
    FolderListing listing = folder_list(path_format("%s/%s", store->folder, folder).text, error);
    int count = listing.count;
    folder_listing_free(&listing);
    return count > 0;
}

/* With a new database, the service would start empty beside a user's files, or empty the scratch/ of a folder that was
 * named by mistake. */
static bool require_no_files(const Store *store, const char *lack, Error *error) {
    for (size_t i = 0; i < COUNT_OF(FOLDERS) && !error_is_set(error); i++)
        if (has_files(store, FOLDERS[i], error))
            error_set(error, ERROR_CONFLICT, "not_a_store",
                      "%s has files in %s/ but %s " DATABASE_FILE ": restore that with traind restore BACKUP, make a "
                      "new one for its datasets and models with traind recover, or choose another folder",
                      store->folder, FOLDERS[i], lack);
    return !error_is_set(error);
}

bool store_require_data_directory(const Store *store, Error *error) {
    bool has_all_folders = true;
    for (ResourceKind kind = 0; kind < RESOURCE_NONE; kind++)
        has_all_folders &= path_exists(path_format("%s/%s", store->folder, RESOURCE_FOLDERS[kind]).text);
    if (has_all_folders || path_exists(store->database_file.text)) return true;
    if (has_files(store, SCRATCH_FOLDER, error) || has_files(store, PENDING_FOLDER, error))
        error_set(error, ERROR_CONFLICT, "not_a_store",
                  "%s is no data directory, and has other files: choose another folder", store->folder);
    return !error_is_set(error);
}

bool store_create_folders(const Store *store, Error *error) {
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++)
        folder_create(path_format("%s/%s", store->folder, FOLDERS[i]).text, error);
    return !error_is_set(error) && folder_sync(store->folder, error);
}

static bool open_database(Store *store, MissingDatabase policy, Error *error) {
    bool is_new = !path_exists(store->database_file.text), needs_one = policy == MISSING_DATABASE_REFUSED;
    if (is_new && needs_one && !require_no_files(store, "no", error)) return false;
    if (!database_file_prepare(store, error) || !store_create_folders(store, error)) return false;
    if (is_new && !folder_sync(path_format("%s/..", store->folder).text, error)) return false;
    store->database = database_open(store->database_file.text, OPEN_WRITE, error);
    if (!store->database) return false;
    /* A crash during the first start leaves a blank database too, but no files beside it. */
    if (needs_one && schema_is_blank(store->database, error)) require_no_files(store, "an empty", error);
    return !error_is_set(error) && schema_upgrade(store->database, error);
}

/* What was running when the last server ended goes back into the queue. */
static bool restore_queue(Store *store, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    sql_run(sql, "UPDATE jobs SET state = 'queued', " UNCLAIM " WHERE " IS_CLAIMED);
    order_load(&store->order, sql);
    return tokens_commit(store, sql);
}

bool store_start(Store *store, MissingDatabase policy, Error *error) {
    return open_database(store, policy, error) && restore_queue(store, error) && orphans_clear(store, error);
}

Store *store_open(const char *folder, StoreLog *log, Error *error) {
    Store *store = folder_create(folder, error) ? store_lock(folder, log, error) : NULL;
    if (store && store_start(store, MISSING_DATABASE_REFUSED, error)) return store;
    store_close(store);
    return NULL;
}

Store *store_open_to_read(const char *folder, Error *error) {
    Store *store = store_at(folder, error);
    if (!store) return NULL;
    store->database = database_file_open_to_read(store, error);
    if (store->database && schema_require_known(store->database, error)) return store;
    store_close(store);
    return NULL;
}

void store_close(Store *store) {
    if (!store) return;
    reclaim_wait();
    database_close(store->database);
    order_free(&store->order);
    free(store->tokens.entries);
    if (store->lock_descriptor >= 0) close(store->lock_descriptor);
    if (store->owner_descriptor >= 0) close(store->owner_descriptor);
    free(store->folder);
    free(store);
}

int64_t store_free_bytes(const Store *store) {
    struct statvfs disk;
    if (statvfs(store->folder, &disk) != 0 || disk.f_blocks == 0)
        return SIZE_HUGE; /* unknown, so only a failed write shows a full disk */
    return size_multiply((int64_t)disk.f_bavail, (int64_t)disk.f_frsize);
}

bool store_require_room(const Store *store, int64_t bytes, Error *error) {
    struct statvfs disk;
    if (statvfs(store->folder, &disk) == 0 && disk.f_flag & ST_RDONLY)
        return error_set(error, ERROR_NO_SPACE, "disk_read_only", "the disk of the data directory is read-only");
    int64_t needed = size_add(bytes, STORE_MARGIN_BYTES);
    if (store_free_bytes(store) >= needed) return true;
    reclaim_wait();
    int64_t available = store_free_bytes(store);
    if (available >= needed) return true;
    return error_set(error, ERROR_NO_SPACE, "disk_full",
                     "the disk of the data directory has %.0f MB free and this needs %.0f MB: delete datasets, jobs "
                     "or models",
                     (double)available / 1e6, (double)needed / 1e6);
}

bool store_require_writable(const Store *store, Error *error) {
    if (!store_require_room(store, 0, error)) return false;
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++)
        if (access(path_format("%s/%s", store->folder, FOLDERS[i]).text, W_OK) != 0)
            return error_set(error, ERROR_NO_SPACE, "disk_read_only", "the data directory's %s/ cannot be written",
                             FOLDERS[i]);
    return true;
}

void store_listen(Store *store, JobListener *listener, void *context) {
    assert(store->listener_count < (int)COUNT_OF(store->listeners));
    store->listeners[store->listener_count].function = listener;
    store->listeners[store->listener_count++].context = context;
}

void store_announce(const Store *store, const char *job, JobChange change) {
    for (int i = 0; i < store->listener_count; i++)
        store->listeners[i].function(store->listeners[i].context, job, change);
}
