/* The body of a reply while it is written: in memory up to a size, and past that in a file.
 *
 * Replies must never take the room that running jobs need for their checkpoints. So a file grows only while the disk
 * would still have the store's margin free, and on top of that as much again as it and the unread replies hold. */
#pragma once

#include "engine/base/buffer.h"

#include <stdint.h>
#include <stdio.h>

/* Set `folder`, `error`, `memory.limit` and `unread_bytes`. */
typedef struct {
    const char *folder; /* where the file is made */
    Error *error;       /* gets any failure; ERROR_NO_SPACE if the disk has too little room */
    Buffer memory;
    int64_t unread_bytes; /* of the other replies on the disk */
    bool has_file;
    int descriptor;
    int64_t bytes;
} Spool;

/* Whether the disk has room for the reply once its file has grown by `added_bytes`, to `bytes`. */
bool spool_require_room(const Spool *spool, int64_t added_bytes);
/* Before the first write, for a reply that goes straight to a named file in the folder. */
bool spool_create_file(Spool *spool, const char *path);
bool spool_write(Spool *spool, const char *bytes, size_t length);
/* A stream that writes to the spool. The caller closes it; NULL after an error. */
FILE *spool_open_stream(Spool *spool);
void spool_free(Spool *spool);
