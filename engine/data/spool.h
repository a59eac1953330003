/* Rows arrive across all columns, but are stored column by column. A Spool collects one part of one column: its
 * newest bytes in memory, and the rest in a region of the file that all spools share.
 *
 * That file becomes the dataset, so most bytes are written once. A region is as large as the reader's progress
 * suggests; what it does not use stays a hole, and a spool that outgrows it moves to a new one. */
#pragma once

#include "engine/base/error.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const char *folder;      /* for the file; NULL keeps everything in memory */
    int64_t limit;           /* on the bytes that all spools hold */
    Error *error;            /* once it is set, appends do nothing */
    int descriptor;          /* if it is -1, a scratch file is opened when one is needed */
    bool is_durable;         /* the file will be synced, so the disk may as well start early */
    _Atomic double progress; /* the share of its rows that the reader has passed; 0 if it cannot tell */
    int64_t file_length, held, unsynced;
    int spool_count;
    pthread_mutex_t lock; /* lets several threads append, each to spools of its own, and ask for room */
} SpoolStore;

typedef struct {
    SpoolStore *store; /* the only field to set */
    char *bytes;       /* aligned to a cache line */
    int64_t used, capacity;
    int64_t offset, reserved, spilled; /* its region */
} Spool;

void spool_append_slowly(Spool *spool, const void *bytes, int64_t length);

static inline void spool_append(Spool *spool, const void *bytes, int64_t length) {
    if (length >= spool->capacity - spool->used) {
        spool_append_slowly(spool, bytes, length);
        return;
    }
    memcpy(spool->bytes + spool->used, bytes, (size_t)length);
    spool->used += length;
}

static inline int64_t spool_length(const Spool *spool) {
    return spool->spilled + spool->used;
}

/* Puts all of it in the file, at `offset`, which is on a cache line. */
bool spool_finish(Spool *spool);
/* Gives back its memory and its region; it can then be filled again. */
void spool_clear(Spool *spool);

/* Refuses now what would pass the limit later. It is also false after any error. */
bool spool_store_has_room(SpoolStore *store, int64_t bytes);
bool spool_store_write(SpoolStore *store, const void *bytes, int64_t length, int64_t offset);
void spool_store_close(SpoolStore *store);
