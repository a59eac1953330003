/* Bytes that a reader sees all at once: an uploaded file, or what was unpacked or decoded from one.
 *
 * Large ones are mapped files, and a reader lets go of what it has passed, so memory does not grow with the file. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/base/files.h"
#include "engine/data/span.h"

typedef struct {
    Span span;
    Mapping mapping;  /* owns the bytes if they are a file */
    char *memory;     /* owns them otherwise; may be NULL */
    int64_t released; /* how far into the mapping blob_release() has come */
} Blob;

bool blob_open(Blob *blob, const char *path, Error *error);
/* Says that the bytes before `place` will not be needed soon. They stay readable. It is cheap to call often. */
void blob_release(Blob *blob, const char *place);
/* The same, and a large file leaves the page cache too. The system then reuses its pages for the columns, which
 * in a virtual machine is much cheaper than touching fresh ones. A second pass has to read the disk. */
void blob_evict(Blob *blob, const char *place);
/* Releases every page, for a reader that does not go in order. It costs a system call, and a fault for each page that
 * is read again. */
void blob_release_all(const Blob *blob);
void blob_close(Blob *blob);

/* Makes a Blob piece by piece. */
typedef struct {
    const char *folder; /* for a scratch file, once there are many bytes; with NULL they stay in memory */
    Error *error;
    Buffer pending;
    int descriptor;
    int64_t length;
} BlobWriter;

BlobWriter blob_writer_begin(const char *folder, Error *error);
bool blob_writer_append(BlobWriter *writer, const void *bytes, int64_t length);
/* Gives the blob, and frees the writer. Call it after an error too; the blob is then empty. */
bool blob_writer_finish(BlobWriter *writer, Blob *blob);
