/* Files that are whole or absent, mapped files, and folders. Every descriptor is close-on-exec. */
#pragma once

#include "engine/base/error.h"

#include <dirent.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* One byte longer than any valid path, so that a path cut short is refused by the system, never mistaken. */
typedef struct {
    char text[PATH_MAX + 1];
} Path;

Path path_format(const char *format, ...) PRINTF_LIKE(1);
/* A path that also holds on other machines. After an upgrade, it leads to the new binary. Empty if it is unknown. */
Path path_of_program(void);

/* A file being written under a temporary name (its own plus ".tmp"). Its calls do nothing once `error` is set,
 * so only the commit needs a check. */
typedef struct {
    int descriptor;
    Path path;
    Error *error;
} AtomicFile;

AtomicFile atomic_file_begin(const char *path, Error *error);
void atomic_file_write(AtomicFile *file, const void *bytes, size_t length);
/* Syncs, renames and syncs the folder; after any error it removes the temporary file instead. */
bool atomic_file_commit(AtomicFile *file);

bool file_write_all(int descriptor, const void *bytes, size_t length, Error *error);
/* Flushes the stream, and reports whether any write to it has failed. */
bool stream_finish(FILE *stream, Error *error);
/* An AtomicFile in one call. */
bool file_save(const char *path, const void *bytes, size_t length, Error *error);
bool file_sync(const char *path, Error *error);
/* A file with no name, which ends with its descriptor and its mappings. Returns -1 on error. */
int file_open_scratch(const char *folder, Error *error);

typedef struct {
    char *bytes; /* read-only unless it is scratch */
    int64_t length;
    bool is_on_heap;
} Mapping;

/* A missing file is ERROR_NOT_FOUND. */
bool mapping_open(Mapping *mapping, const char *path, Error *error);
/* Zeroed, writable space that the system may page out to `folder`. It is reserved now, so a full disk is an error
 * here and not a signal later. Small sizes, and any size with a NULL folder, are plain memory. */
bool mapping_create_scratch(Mapping *mapping, const char *folder, int64_t length, Error *error);
void mapping_close(Mapping *mapping);

/* Makes its parents too. */
bool folder_create(const char *path, Error *error);
bool folder_sync(const char *path, Error *error);

typedef struct {
    struct dirent **entries;
    int count;
} FolderListing;

/* The entries that are not hidden, sorted by name. A folder that does not exist has none. */
FolderListing folder_list(const char *path, Error *error);
void folder_listing_free(FolderListing *listing);

bool path_exists(const char *path);
/* Renames a file or a folder, and syncs the folder that it arrives in. */
bool path_move(const char *from, const char *to, Error *error);
/* Removes a file, or a folder with all in it. What is already gone is no error. */
bool path_remove(const char *path, Error *error);
/* path_remove, where a failure does no harm. */
void path_discard(const char *path);
