#include "api/spool.h"

#include "api/limits.h"
#include "engine/base/memory.h"
#include "store/store.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* A small reply is let through, so that a nearly full disk can still be looked at and cleared. */
bool spool_require_room(const Spool *spool, int64_t added_bytes) {
    struct statvfs disk;
    if (spool->bytes <= LIMIT_UNBUDGETED_BYTES || statvfs(spool->folder, &disk) != 0 || disk.f_blocks == 0) return true;
    int64_t free_bytes = size_multiply((int64_t)disk.f_bavail, (int64_t)disk.f_frsize);
    if (free_bytes - added_bytes >= STORE_MARGIN_BYTES + spool->unread_bytes + spool->bytes) return true;
    return error_set(spool->error, ERROR_NO_SPACE, "disk_full",
                     "the reply has reached %.1f MB, which is all that the disk of the data directory can spare beside "
                     "%.1f MB of unread replies: ask for less at a time, or delete datasets, jobs or models",
                     (double)spool->bytes / 1e6, (double)spool->unread_bytes / 1e6);
}

bool spool_create_file(Spool *spool, const char *path) {
    spool->descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    spool->has_file = spool->descriptor >= 0;
    return spool->has_file || error_from_errno(spool->error, "cannot create the reply's file");
}

static bool move_to_file(Spool *spool) {
    spool->descriptor = file_open_scratch(spool->folder, spool->error);
    spool->has_file = spool->descriptor >= 0;
    if (!spool->has_file) return false;
    file_write_all(spool->descriptor, spool->memory.bytes, spool->memory.length, spool->error);
    buffer_free(&spool->memory);
    return !error_is_set(spool->error);
}

bool spool_write(Spool *spool, const char *bytes, size_t length) {
    if (error_is_set(spool->error)) return false;
    spool->bytes += (int64_t)length;
    if (!spool->has_file && buffer_append(&spool->memory, bytes, length)) return true;
    return spool_require_room(spool, (int64_t)(spool->memory.length + length)) &&
           (spool->has_file || move_to_file(spool)) && file_write_all(spool->descriptor, bytes, length, spool->error);
}

static ssize_t write_stream(void *spool, const char *bytes, size_t length) {
    return spool_write(spool, bytes, length) ? (ssize_t)length : 0;
}

FILE *spool_open_stream(Spool *spool) {
    FILE *stream = fopencookie(spool, "w", (cookie_io_functions_t){.write = write_stream});
    if (!stream) error_from_errno(spool->error, "cannot write the reply");
    return stream;
}

void spool_free(Spool *spool) {
    if (spool->has_file) close(spool->descriptor);
    spool->has_file = false;
    buffer_free(&spool->memory);
}
