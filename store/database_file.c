/* Where the database is, whose it is, and whether the write-ahead log beside it is its own.
 *
 * SQLite applies whatever log it finds beside a database, and another database's log corrupts it. So a database that is
 * not being served, and that of a backup, is kept out of WAL mode: a log beside one of those cannot be its own. */
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "store/internal.h"
#include "store/maintenance.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWNER_SUFFIX ".owner"

static Path link_in(const char *folder) {
    return path_format("%s/" DATABASE_FILE, folder);
}

static Path with_suffix(const char *database, const char *suffix) {
    return path_format("%s%s", database, suffix);
}

Path database_file_of(const char *folder) {
    Path link = link_in(folder), target = {""};
    if (realpath(link.text, target.text)) return target;
    target = (Path){""};
    if (readlink(link.text, target.text, sizeof target.text - 1) <= 0) return link;
    return target.text[0] == '/' ? target : path_format("%s/%s", folder, target.text);
}

static bool is_linked(const Store *store) {
    return !text_equals(store->database_file.text, link_in(store->folder).text);
}

static bool is_same_file(const char *one, const char *other) {
    struct stat a, b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* `cp -a` copies the link and not the database. So a file beside a linked database names the data directory that it
 * serves, and that name counts for as long as the directory still links to it. Empty unless that is another one. */
static Path other_owner(const Store *store) {
    Path owner = {""};
    Mapping record;
    if (!is_linked(store) ||
        !mapping_open(&record, with_suffix(store->database_file.text, OWNER_SUFFIX).text, &(Error){0}))
        return owner;
    owner = path_format("%.*s", (int)size_min(record.length, PATH_MAX), record.bytes);
    mapping_close(&record);
    bool is_other =
        !is_same_file(owner.text, store->folder) && is_same_file(link_in(owner.text).text, store->database_file.text);
    return is_other ? owner : (Path){""};
}

static bool require_own(const Store *store, Error *error) {
    Path owner = other_owner(store);
    return !*owner.text || error_set(error, ERROR_CONFLICT, "database_taken",
                                     "%s links to the database of %s, as a copy of it would: give it one of its own "
                                     "with traind move-database NEW_FOLDER --data-dir %s",
                                     store->folder, owner.text, store->folder);
}

/* The lock is for two containers, which see different directories under one path. */
static bool take_ownership(Store *store, Error *error) {
    if (!is_linked(store) || store->owner_descriptor >= 0) return true;
    if (!require_own(store, error)) return false;
    const char *database = store->database_file.text;
    int descriptor = open(with_suffix(database, OWNER_SUFFIX).text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (descriptor < 0) return error_from_errno(error, "cannot write beside the database %s", database);
    store->owner_descriptor = descriptor;
    size_t length = strlen(store->folder);
    return store_lock_descriptor(descriptor, database, error) &&
           file_write_all(descriptor, store->folder, length, error) &&
           ((ftruncate(descriptor, (off_t)length) == 0 && fsync(descriptor) == 0) ||
            error_from_errno(error, "cannot record the database's owner"));
}

/* Zeroes for a file that does not exist. */
static struct stat status_of(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status : (struct stat){0};
}

static bool is_later(struct timespec time, struct timespec than) {
    return time.tv_sec != than.tv_sec ? time.tv_sec > than.tv_sec : time.tv_nsec > than.tv_nsec;
}

/* Copies the database's files that have these suffixes to a new folder in set_aside/. They may be on another disk. */
static bool keep_copies(const Store *store, const char *database, const char *const *suffixes, const char *why,
                        Error *error) {
    Path parent = path_format("%s/" SET_ASIDE_FOLDER, store->folder);
    Path folder = path_format("%s/%s", parent.text, id_create(SET_ASIDE_DATABASE_PREFIX).text);
    if (!folder_create(folder.text, error)) return false;
    for (const char *const *suffix = suffixes; *suffix; suffix++)
        if (path_exists(with_suffix(database, *suffix).text))
            copy_file(with_suffix(database, *suffix).text, with_suffix(link_in(folder.text).text, *suffix).text, error);
    if (error_is_set(error) || !folder_sync(parent.text, error) || !folder_sync(store->folder, error)) {
        path_discard(folder.text);
        return false;
    }
    store->log("set_aside", folder.text, why);
    return true;
}

static bool remove_logs(const char *database, Error *error) {
    static const char *const SUFFIXES[] = {"-wal", "-shm", "-journal"};
    for (size_t i = 0; i < COUNT_OF(SUFFIXES); i++)
        path_remove(with_suffix(database, SUFFIXES[i]).text, error);
    return !error_is_set(error);
}

static bool set_log_aside(const Store *store, const char *database, Error *error) {
    return keep_copies(store, database, (const char *[]){"-wal", NULL},
                       "this write-ahead log was left by another database, or an earlier state of this one", error) &&
           remove_logs(database, error);
}

static bool has_log(const char *database) {
    return status_of(with_suffix(database, "-wal").text).st_size > 0;
}

/* A database that was copied while in WAL mode, as 1.0.0's backups were, shows only that it changed after the log did.
 * A checkpoint does that too, so the log is judged by whether it spoils the database. */
static bool has_foreign_log(const char *database, bool is_suspect) {
    if (!has_log(database)) return false;
    if (!database_is_in_wal_mode(database)) return true;
    is_suspect |= is_later(status_of(database).st_ctim, status_of(with_suffix(database, "-wal").text).st_mtim);
    return is_suspect && database_check(database, OPEN_READ) == DATABASE_CORRUPT &&
           database_check(database, OPEN_IMMUTABLE) == DATABASE_SOUND;
}

/* After a crash, someone moved the database and linked to it, but left its log. The log follows it, unless the database
 * has been written since. */
static bool fetch_stranded_log(const Store *store, Error *error) {
    const char *database = store->database_file.text;
    Path link = link_in(store->folder), log = with_suffix(link.text, "-wal");
    if (has_log(database) || is_later(status_of(database).st_mtim, status_of(log.text).st_mtim))
        return set_log_aside(store, link.text, error);
    return copy_file(log.text, with_suffix(database, "-wal").text, error) && remove_logs(link.text, error);
}

static bool point_link(const char *folder, const char *database, Error *error) {
    Path link = link_in(folder), fresh = with_suffix(link.text, ".new");
    path_discard(fresh.text);
    if (symlink(database, fresh.text) != 0) return error_from_errno(error, "cannot link to the database");
    return path_move(fresh.text, link.text, error);
}

/* Release 1.0.0 made the link and then the database, and no copy can keep a link's change time. False where the disk
 * has no birth times. */
static bool link_predates_database(const Store *store) {
    struct stat link;
    struct statx database;
    return lstat(link_in(store->folder).text, &link) == 0 &&
           statx(AT_FDCWD, store->database_file.text, 0, STATX_BTIME, &database) == 0 &&
           database.stx_mask & STATX_BTIME &&
           !is_later(link.st_ctim, (struct timespec){database.stx_btime.tv_sec, database.stx_btime.tv_nsec});
}

/* Release 1.0.0 recorded no owner, and a directory that was moved to another disk looks just like a copy. Neither may
 * be refused, nor change what may be another's, so both leave that database as it is and get their own. */
static bool may_be_shared(const Store *store) {
    const char *database = store->database_file.text;
    if (!is_linked(store) || path_exists(with_suffix(database, OWNER_SUFFIX).text) || link_predates_database(store))
        return false;
    Database *opened = database_open(database, OPEN_READ, &(Error){0});
    bool is_first = opened && schema_is_first(opened);
    database_close(opened);
    return is_first;
}

/* Links to a snapshot of `source`, in a new file beside the present database. */
static bool branch_off(Store *store, Database *source, Error *error) {
    Path old = store->database_file, own = with_suffix(old.text, id_create(".").text);
    if (!database_file_write(source, own.text, error) || !point_link(store->folder, own.text, error)) return false;
    store->database_file = own;
    store->log("database_left", old.text,
               "another data directory may link to it, so this one now has a database of its own beside it");
    return take_ownership(store, error);
}

bool database_file_prepare(Store *store, Error *error) {
    const char *database = store->database_file.text;
    bool must_branch = may_be_shared(store);
    if (!must_branch && !take_ownership(store, error)) return false;
    bool is_stranded = is_linked(store) && has_log(link_in(store->folder).text);
    if (is_stranded && !fetch_stranded_log(store, error)) return false;
    if (has_foreign_log(database, is_stranded) && !set_log_aside(store, database, error)) return false;
    if (!must_branch) return true;
    Database *shared = database_open(database, OPEN_READ, error);
    bool has_branched = shared && branch_off(store, shared, error);
    database_close(shared);
    return has_branched;
}

/* To read in WAL mode, SQLite must create an index beside the database, unless a server has. Where it cannot, as on a
 * read-only mount, and there is no log, the database's own file is all that there is to read. */
static OpenMode mode_for_reading(const char *database) {
    Path folder = path_format("%s", database);
    bool is_alone = !has_log(database) && !path_exists(with_suffix(database, "-shm").text);
    bool is_writable = access(dirname(folder.text), W_OK) == 0;
    return is_alone && !is_writable && database_is_in_wal_mode(database) ? OPEN_IMMUTABLE : OPEN_READ;
}

Database *database_file_open_to_read(const Store *store, Error *error) {
    const char *database = store->database_file.text;
    if (!path_exists(database))
        error_set(error, ERROR_NOT_FOUND, "not_a_store", "%s is no data directory: it has no " DATABASE_FILE,
                  store->folder);
    if (!database_is_in_wal_mode(database) && has_log(database))
        error_set(error, ERROR_CONFLICT, "foreign_log",
                  "%s-wal was left by another database: traind serve or traind recover sets it aside", database);
    if (error_is_set(error) || !require_own(store, error)) return NULL;
    return database_open(database, mode_for_reading(database), error);
}

/* SQLite does not sync what VACUUM INTO writes. */
bool database_file_write(Database *source, const char *path, Error *error) {
    Path fresh = with_suffix(path, ".new");
    path_discard(fresh.text);
    if (database_copy(source, fresh.text, error) && file_sync(fresh.text, error) && path_move(fresh.text, path, error))
        return true;
    path_discard(fresh.text);
    return false;
}

bool database_file_replace(Store *store, Database *source, Error *error) {
    if (may_be_shared(store)) return branch_off(store, source, error);
    const char *database = store->database_file.text;
    bool has_one = path_exists(database) || has_log(database);
    return take_ownership(store, error) &&
           (!has_one || keep_copies(store, database, (const char *[]){"", "-wal", "-journal", NULL},
                                    "this is the database that the backup's replaced", error)) &&
           database_file_write(source, database, error) && remove_logs(database, error);
}

/* The absolute path of a database in that folder. It creates the folder. */
static Path place_in(const char *database_folder, Error *error) {
    Path real = {""};
    if (folder_create(database_folder, error) && !realpath(database_folder, real.text))
        error_from_errno(error, "cannot open %s", database_folder);
    return link_in(real.text);
}

static bool require_vacant(const char *place, Error *error) {
    return !path_exists(place) ||
           error_set(error, ERROR_CONFLICT, "database_taken",
                     "%s is the database of another data directory: choose another folder for this one's", place);
}

/* Such a link is never replaced, since its disk may only be unmounted. */
static bool require_no_broken_link(const char *folder, Error *error) {
    Path link = link_in(folder), database = database_file_of(folder);
    return path_exists(database.text) || text_equals(database.text, link.text) ||
           error_set(error, ERROR_NOT_FOUND, "database_gone",
                     "%s links to %s, which is not there: mount its disk, or point the link to its new place. If it is "
                     "lost, remove the link and run traind restore or traind recover",
                     link.text, database.text);
}

bool store_keep_database_in(const char *folder, const char *database_folder, Error *error) {
    Path wanted = place_in(database_folder, error), link = link_in(folder);
    if (error_is_set(error) || !folder_create(folder, error)) return false;
    Path present = database_file_of(folder);
    bool is_branch = text_starts_with(present.text, with_suffix(wanted.text, ".").text) && path_exists(present.text);
    if (is_same_file(folder, database_folder) || text_equals(present.text, wanted.text) || is_branch) return true;
    if (!require_no_broken_link(folder, error)) return false;
    if (lstat(link.text, &(struct stat){0}) == 0)
        return error_set(error, ERROR_CONFLICT, "database_elsewhere",
                         "%s has its database elsewhere: with the server stopped, run traind move-database %s "
                         "--data-dir %s",
                         folder, database_folder, folder);
    return require_vacant(wanted.text, error) && point_link(folder, wanted.text, error);
}

/* The new database is whole before the link turns to it, and the old one goes after that. */
static bool move_database(Store *store, const char *database_folder, Error *error) {
    Path old = store->database_file, place = place_in(database_folder, error);
    bool is_shared = *other_owner(store).text, is_home = text_equals(place.text, link_in(store->folder).text);
    if (error_is_set(error) || (text_equals(old.text, place.text) && !is_shared)) return !error_is_set(error);
    if (!(is_home || require_vacant(place.text, error)) || !(is_shared || database_file_prepare(store, error)))
        return false;
    old = store->database_file; /* it may have branched off */
    Database *source = database_open(old.text, OPEN_READ, error);
    bool is_written = source && database_file_write(source, place.text, error);
    database_close(source);
    if (!is_written || !(is_home || point_link(store->folder, place.text, error))) return false;
    if (!is_shared && is_linked(store)) {
        path_discard(old.text);
        path_discard(with_suffix(old.text, OWNER_SUFFIX).text);
    }
    if (!is_shared && !remove_logs(old.text, error)) return false;
    if (store->owner_descriptor >= 0) close(store->owner_descriptor);
    store->owner_descriptor = -1;
    store->database_file = place;
    return take_ownership(store, error);
}

bool maintenance_move_database(const char *folder, const char *database_folder, StoreLog *log, Error *error) {
    Store *store = store_lock(folder, log, error);
    if (!store) return false;
    if (path_exists(store->database_file.text))
        move_database(store, database_folder, error);
    else if (require_no_broken_link(store->folder, error))
        error_set(error, ERROR_NOT_FOUND, "not_a_store", "%s has no " DATABASE_FILE " to move", folder);
    store_close(store);
    return !error_is_set(error);
}
