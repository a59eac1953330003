#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "store/internal.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <gnutls/crypto.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { ID_LETTERS = 16, MARGIN_BYTES = 16 << 20, LOCK_TRIES = 50, LOCK_PAUSE_MICROSECONDS = 10000 };

static const char *const FOLDERS[] = {"datasets", "models", "jobs", "scratch"};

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
    return path_format("%s/scratch", store->folder);
}

/* Where a link leads, since SQLite keeps its log beside that. */
static Path database_file(const Store *store) {
    Path file = path_format("%s/" DATABASE_FILE, store->folder), real;
    return realpath(file.text, real.text) ? real : file;
}

bool store_keep_database_in(const char *folder, const char *database_folder, Error *error) {
    Path link = path_format("%s/" DATABASE_FILE, folder), real, linked = {""};
    if (!folder_create(folder, error) || !folder_create(database_folder, error)) return false;
    if (!realpath(database_folder, real.text)) return error_from_errno(error, "cannot open %s", database_folder);
    Path wanted = path_format("%s/" DATABASE_FILE, real.text);
    if (realpath(folder, linked.text) && text_equals(linked.text, real.text)) return true;
    linked = (Path){""};
    if (readlink(link.text, linked.text, sizeof linked.text - 1) > 0 && text_equals(linked.text, wanted.text))
        return true;
    if (*linked.text || access(link.text, F_OK) == 0)
        return error_set(error, ERROR_CONFLICT, "database_elsewhere",
                         "%s has its database elsewhere: with the server stopped, move that to %s, and make %s a "
                         "symbolic link to it",
                         folder, wanted.text, link.text);
    if (access(wanted.text, F_OK) == 0)
        return error_set(error, ERROR_CONFLICT, "database_taken",
                         "%s is the database of another data directory: choose another --database-dir", wanted.text);
    return symlink(wanted.text, link.text) == 0 || error_from_errno(error, "cannot link to the database");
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
                     .lock_descriptor = -1,
                     .order = QUEUE_ORDER_EMPTY,
                     .tokens.mutex = PTHREAD_MUTEX_INITIALIZER,
                     .resolution_mutex = PTHREAD_MUTEX_INITIALIZER};
    return store;
}

/* It tries for a moment, since a server that was killed just now may not have let go yet. */
static bool lock_folder(Store *store, Error *error) {
    store->lock_descriptor = open(store->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (int tries = 0; tries < LOCK_TRIES && store->lock_descriptor >= 0; tries++) {
        if (flock(store->lock_descriptor, LOCK_EX | LOCK_NB) == 0) return true;
        if (errno != EWOULDBLOCK) break;
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
    if (store->lock_descriptor >= 0 && errno == EWOULDBLOCK)
        return error_set(error, ERROR_CONFLICT, "store_in_use", "another traind is serving %s", store->folder);
    return error_from_errno(error, "cannot lock the data directory %s", store->folder);
}

static bool has_entries(const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    int count = 0;
    while (count <= 2 && readdir(folder))
        count++;
    closedir(folder);
    return count > 2;
}

/* Files with no row are cleared away, so a new database must never be put beside files that someone wants. */
static bool require_no_files(const Store *store, const char *lack, Error *error) {
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++)
        if (has_entries(path_format("%s/%s", store->folder, FOLDERS[i]).text))
            return error_set(error, ERROR_CONFLICT, "not_a_store",
                             "%s has files in %s/ but %s " DATABASE_FILE ": restore that, or choose another folder",
                             store->folder, FOLDERS[i], lack);
    return true;
}

static bool prepare_folders(const Store *store, Error *error) {
    bool is_new = access(database_file(store).text, F_OK) != 0;
    if (is_new && !require_no_files(store, "no", error)) return false;
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++)
        folder_create(path_format("%s/%s", store->folder, FOLDERS[i]).text, error);
    if (is_new) folder_sync(store->folder, error);
    if (is_new) folder_sync(path_format("%s/..", store->folder).text, error);
    return !error_is_set(error);
}

/* A crash during the first start leaves a blank database too, but no files beside it. */
static bool prepare_database(const Store *store, Error *error) {
    if (schema_is_blank(store->database, error)) require_no_files(store, "an empty", error);
    return !error_is_set(error) && schema_upgrade(store->database, error);
}

/* What was running when the last server ended goes back into the queue. */
static bool restore_queue(Store *store, Error *error) {
    ScopedSql *sql = sql_write(store->database, error);
    sql_run(sql, "UPDATE jobs SET state = 'queued', " UNCLAIM " WHERE " IS_CLAIMED);
    order_load(&store->order, sql);
    return tokens_commit(store, sql);
}

Store *store_open(const char *folder, Error *error) {
    Store *store = folder_create(folder, error) ? store_at(folder, error) : NULL;
    if (!store) return NULL;
    if (lock_folder(store, error) && prepare_folders(store, error))
        store->database = database_open(database_file(store).text, true, error);
    if (store->database && prepare_database(store, error) && restore_queue(store, error) &&
        upkeep_remove_orphans(store, error))
        return store;
    store_close(store);
    return NULL;
}

Store *store_open_to_read(const char *folder, Error *error) {
    Store *store = store_at(folder, error);
    if (!store) return NULL;
    if (access(database_file(store).text, F_OK) == 0)
        store->database = database_open(database_file(store).text, false, error);
    else
        error_set(error, ERROR_NOT_FOUND, "not_a_store", "%s is no data directory: it has no " DATABASE_FILE, folder);
    if (store->database && schema_require_current(store->database, error)) return store;
    store_close(store);
    return NULL;
}

void store_close(Store *store) {
    if (!store) return;
    database_close(store->database);
    order_free(&store->order);
    free(store->tokens.entries);
    if (store->lock_descriptor >= 0) close(store->lock_descriptor);
    free(store->folder);
    free(store);
}

int64_t store_free_bytes(const Store *store) {
    struct statvfs disk;
    if (statvfs(store->folder, &disk) != 0 || disk.f_blocks == 0) return SIZE_HUGE; /* the writes will tell */
    return size_multiply((int64_t)disk.f_bavail, (int64_t)disk.f_frsize);
}

bool store_require_room(const Store *store, int64_t bytes, Error *error) {
    int64_t available = store_free_bytes(store), needed = size_add(bytes, MARGIN_BYTES);
    if (available >= needed) return true;
    return error_set(error, ERROR_NO_SPACE, "disk_full",
                     "the disk of the data directory has %.0f MB free and this needs %.0f MB: delete datasets, jobs "
                     "or models",
                     (double)available / 1e6, (double)needed / 1e6);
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

bool store_place(const char *from, const char *to, Error *error) {
    if (rename(from, to) != 0) return error_from_errno(error, "cannot put a file in its place");
    Path place = path_format("%s", to);
    if (folder_sync(dirname(place.text), error)) return true;
    if (rename(to, from) != 0) store_discard(to);
    return false;
}

bool store_commit_placed(Sql *sql, const char *path) {
    if (sql_commit(sql)) return true;
    if (!sql_is_in_doubt(sql)) store_discard(path);
    return false;
}

void store_discard(const char *path) {
    Error ignored = {0};
    path_remove(path, &ignored);
}

void store_discard_each(const json_t *paths) {
    for (size_t i = 0; i < json_array_size(paths); i++)
        store_discard(json_string_value(json_array_get(paths, i)));
}
