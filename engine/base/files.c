#include "engine/base/files.h"

#include "engine/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TINY_SCRATCH_BYTES = 64 << 10, SMALL_SCRATCH_BYTES = 2 << 20, OPEN_FOLDERS = 16 };

Path path_format(const char *format, ...) {
    Path path;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

Path path_of_program(void) {
    Path path = {""};
    char *mark =
        readlink("/proc/self/exe", path.text, sizeof path.text - 1) > 0 ? strstr(path.text, " (deleted)") : NULL;
    if (mark) *mark = '\0';
    return path;
}

/* Errors reach clients, who have no business with the server's folders. */
static const char *file_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

AtomicFile atomic_file_begin(const char *path, Error *error) {
    AtomicFile file = {.descriptor = -1, .path = path_format("%s", path), .error = error};
    if (error_is_set(error)) return file;
    file.descriptor = open(path_format("%s.tmp", path).text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (file.descriptor < 0) error_from_errno(error, "cannot create %s", file_name(path));
    return file;
}

void atomic_file_write(AtomicFile *file, const void *bytes, size_t length) {
    if (!error_is_set(file->error)) file_write_all(file->descriptor, bytes, length, file->error);
}

bool atomic_file_commit(AtomicFile *file) {
    if (file->descriptor < 0) return false;
    Error *error = file->error;
    const char *name = file_name(file->path.text);
    Path temporary = path_format("%s.tmp", file->path.text);
    if (!error_is_set(error) && fsync(file->descriptor) != 0) error_from_errno(error, "cannot sync %s", name);
    if (close(file->descriptor) != 0) error_from_errno(error, "cannot close %s", name);
    file->descriptor = -1;
    if (!error_is_set(error) && path_move(temporary.text, file->path.text, error)) return true;
    unlink(temporary.text);
    return false;
}

bool file_write_all(int descriptor, const void *bytes, size_t length, Error *error) {
    for (size_t done = 0; done < length;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, length - done);
        if (written < 0 && errno != EINTR) return error_from_errno(error, "cannot write a file");
        if (written > 0) done += (size_t)written;
    }
    return true;
}

bool stream_finish(FILE *stream, Error *error) {
    return (fflush(stream) == 0 && !ferror(stream)) || error_from_errno(error, "cannot write the output");
}

bool file_save(const char *path, const void *bytes, size_t length, Error *error) {
    AtomicFile file = atomic_file_begin(path, error);
    atomic_file_write(&file, bytes, length);
    return atomic_file_commit(&file);
}

bool file_sync(const char *path, Error *error) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    bool is_synced = descriptor >= 0 && fsync(descriptor) == 0;
    if (!is_synced) error_from_errno(error, "cannot sync %s", file_name(path));
    if (descriptor >= 0) close(descriptor);
    return is_synced;
}

/* Not O_TMPFILE, which network disks lack. */
int file_open_scratch(const char *folder, Error *error) {
    Path path = path_format("%s/scratch-XXXXXX", folder);
    int descriptor = mkostemp(path.text, O_CLOEXEC);
    if (descriptor < 0)
        error_from_errno(error, "cannot create a scratch file");
    else
        unlink(path.text);
    return descriptor;
}

/* Takes the descriptor. */
static bool map_descriptor(Mapping *mapping, int descriptor, int64_t length, int protection, Error *error) {
    void *bytes = mmap(NULL, (size_t)size_max(length, 1), protection, MAP_SHARED, descriptor, 0);
    if (bytes == MAP_FAILED)
        error_from_errno(error, "cannot map a file");
    else
        *mapping = (Mapping){bytes, length};
    close(descriptor);
    return bytes != MAP_FAILED;
}

bool mapping_open(Mapping *mapping, const char *path, Error *error) {
    *mapping = (Mapping){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 && errno == ENOENT)
        return error_set(error, ERROR_NOT_FOUND, "not_found", "there is no file %s", file_name(path));
    if (descriptor < 0) return error_from_errno(error, "cannot open %s", file_name(path));
    struct stat status;
    if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode))
        return map_descriptor(mapping, descriptor, status.st_size, PROT_READ, error);
    close(descriptor);
    return error_set(error, ERROR_INVALID, "not_a_file", "%s is not a regular file", file_name(path));
}

bool mapping_create_scratch(Mapping *mapping, const char *folder, int64_t length, Error *error) {
    *mapping = (Mapping){0};
    if (!folder || length <= SMALL_SCRATCH_BYTES) {
        bool is_tiny = length <= TINY_SCRATCH_BYTES;
        *mapping = (Mapping){is_tiny ? memory_try_alloc(length, 1, error) : memory_map(length, error), length, is_tiny};
        return mapping->bytes != NULL;
    }
    int descriptor = file_open_scratch(folder, error);
    if (descriptor < 0) return false;
    int cause = posix_fallocate(descriptor, 0, length);
    if (cause == 0) return map_descriptor(mapping, descriptor, length, PROT_READ | PROT_WRITE, error);
    close(descriptor);
    errno = cause;
    return error_from_errno(error, "cannot reserve %.0f MB of scratch space", (double)length / 1e6);
}

void mapping_close(Mapping *mapping) {
    if (mapping->is_on_heap)
        free(mapping->bytes);
    else
        memory_unmap(mapping->bytes, mapping->length);
    *mapping = (Mapping){0};
}

bool folder_create(const char *path, Error *error) {
    if (mkdir(path, 0777) == 0 || errno == EEXIST) return true;
    if (errno == ENOENT && *path) {
        Path parent = path_format("%s", path);
        if (!folder_create(dirname(parent.text), error)) return false;
        if (mkdir(path, 0777) == 0 || errno == EEXIST) return true;
    }
    return error_from_errno(error, "cannot create the folder %s", file_name(path));
}

bool folder_sync(const char *path, Error *error) {
    return file_sync(path, error);
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

FolderListing folder_list(const char *path, Error *error) {
    FolderListing listing = {0};
    listing.count = scandir(path, &listing.entries, is_visible, alphasort);
    if (listing.count >= 0) return listing;
    if (errno != ENOENT) error_from_errno(error, "cannot list the folder %s", file_name(path));
    return (FolderListing){0};
}

void folder_listing_free(FolderListing *listing) {
    for (int i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
    *listing = (FolderListing){0};
}

bool path_exists(const char *path) {
    return access(path, F_OK) == 0;
}

bool path_move(const char *from, const char *to, Error *error) {
    if (rename(from, to) != 0) return error_from_errno(error, "cannot put %s in place", file_name(to));
    Path place = path_format("%s", to);
    return folder_sync(dirname(place.text), error);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path) != 0 && errno != ENOENT;
}

bool path_remove(const char *path, Error *error) {
    if (nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT) return true;
    return error_from_errno(error, "cannot remove %s", file_name(path));
}

void path_discard(const char *path) {
    path_remove(path, &(Error){0});
}
