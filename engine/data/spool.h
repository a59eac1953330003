/* Rows arrive across all columns, but are stored column by column. A Spool collects one part of one column: its
 * newest bytes in memory, and the rest in chunks of a scratch file that all spools share. */
#pragma once

#include "engine/base/error.h"

#include <stdint.h>
#include <string.h>

typedef struct {
    const char *folder; /* NULL keeps everything in memory */
    int64_t limit;      /* on the bytes that all spools hold */
    Error *error;       /* once it is set, appends do nothing */
    int descriptor;     /* -1 until the first chunk is written */
    int64_t file_length, held;
    int spool_count;
} SpoolStore;

typedef struct {
    int64_t offset, length;
} SpoolChunk;

typedef struct {
    SpoolStore *store; /* the only field to set */
    char *bytes;       /* aligned to a cache line */
    int64_t used, capacity;
    SpoolChunk *chunks;
    int64_t chunk_count, spilled;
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

/* Writes all of it at the descriptor's position. */
bool spool_copy_to(const Spool *spool, int descriptor);
/* Frees its memory; it can then be filled again. */
void spool_clear(Spool *spool);

/* Refuses now what would pass the limit later. */
bool spool_store_has_room(SpoolStore *store, int64_t bytes);
void spool_store_close(SpoolStore *store);
