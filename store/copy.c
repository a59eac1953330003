/* Copying the files of datasets, models and jobs from one data directory to another. */
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/internal.h"
#include "store/maintenance.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIECE_BYTES = 1 << 20 };

static atomic_bool is_interrupted;

void maintenance_interrupt(void) {
    is_interrupted = true;
}

static bool report_missing(Error *error) {
    return error_set(error, ERROR_NOT_FOUND, "not_found", "its file is missing");
}

static bool report_unreadable(const char *path, Error *error) {
    return error_set(error, ERROR_INTERNAL, "unreadable", "cannot read %s: %s", path, strerror(errno));
}

/* By read(), since a worker may cut its history short, which would be a signal in a mapping. */
bool copy_file(const char *from, const char *to, Error *error) {
    int source = open(from, O_RDONLY | O_CLOEXEC);
    if (source < 0) return errno == ENOENT ? report_missing(error) : report_unreadable(from, error);
    char *piece = memory_alloc(PIECE_BYTES, 1);
    AtomicFile copy = atomic_file_begin(to, error);
    for (ssize_t length; !error_is_set(error) && (length = read(source, piece, PIECE_BYTES)) != 0;) {
        if (is_interrupted) error_set(error, ERROR_CONFLICT, "interrupted", "interrupted, so nothing was kept");
        if (length > 0) atomic_file_write(&copy, piece, (size_t)length);
        if (length < 0) report_unreadable(from, error);
    }
    free(piece);
    close(source);
    return atomic_file_commit(&copy);
}

/* A worker may be writing in a job's folder. A fold's record is copied first, so that the files it vouches for are
 * whole, and the history last, so that it reaches at least as far as the checkpoints. */
typedef enum { PASS_FIRST, PASS_MIDDLE, PASS_LAST, PASS_NEVER } Pass;

static Pass pass_of(const char *name) {
    if (text_equals(name, "lock") || text_equals(strrchr(name, '.'), ".tmp")) return PASS_NEVER;
    if (text_equals(name, JOB_RECORD_FILE)) return PASS_FIRST;
    return text_equals(name, "history") ? PASS_LAST : PASS_MIDDLE;
}

/* Only `from` itself must exist. A file that vanishes from a job's folder makes the job start earlier, and end the
 * same. */
static bool copy_tree(const char *from, const char *to, Error *error) { // NOLINT(misc-no-recursion)
    struct stat status;
    if (stat(from, &status) != 0 || !S_ISDIR(status.st_mode)) return copy_file(from, to, error);
    if (access(from, R_OK | X_OK) != 0) return errno == ENOENT ? report_missing(error) : report_unreadable(from, error);
    if (!folder_create(to, error)) return false;
    for (Pass pass = PASS_FIRST; pass < PASS_NEVER; pass++) {
        FolderListing listing = folder_list(from, error);
        for (int i = 0; i < listing.count && !error_is_set(error); i++) {
            const char *name = listing.entries[i]->d_name;
            Error fault = {0};
            if (pass_of(name) == pass)
                copy_tree(path_format("%s/%s", from, name).text, path_format("%s/%s", to, name).text, &fault);
            if (fault.kind != ERROR_NOT_FOUND) *error = fault;
        }
        folder_listing_free(&listing);
    }
    return !error_is_set(error) && folder_sync(to, error);
}

/* A row goes before its files do, so if it is still there afterwards, they were all there while they were read. */
static bool copy_if_kept(Store *from, const char *id, const char *to, Error *error) {
    Path place = store_path_of(from, id), provenance = provenance_path(place.text);
    return (!path_exists(provenance.text) || copy_file(provenance.text, provenance_path(to).text, error)) &&
           copy_tree(place.text, to, error) && (store_has_row(from, id, error) || report_missing(error));
}

bool copy_resource(Store *from, const Store *to, const char *id, Error *error) {
    Path staged = path_format("%s/%s", store_scratch_folder(to).text, id), place = store_path_of(to, id);
    path_discard(staged.text);
    if (copy_if_kept(from, id, staged.text, error) && path_remove(place.text, error))
        resource_move(staged.text, place.text, error);
    path_discard(staged.text);
    path_discard(provenance_path(staged.text).text);
    if (resource_kind(id) == RESOURCE_JOB && error->kind == ERROR_NOT_FOUND) *error = (Error){0};
    return !error_is_set(error);
}
