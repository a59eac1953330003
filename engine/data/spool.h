/* Rows arrive across all columns, but are stored column by column. A Spool is an array that only grows at its end, such
 * as one column's numbers. Its newest bytes are in memory, and the rest have been spilled to a region of one file,
 * which all the spools of a SpoolStore share.
 *
 * That file becomes the dataset, so most bytes are written only once. A region's size is foreseen from how far the
 * reader has come. What a spool does not use of it stays a hole in the file, and a spool that outgrows it moves to a
 * new one.
 *
 * Each spool has two buffers. A full one, called a chunk, waits in the store while the other fills, so that a thread
 * can write it without holding up the threads that wait for that column. */
#pragma once

#include "engine/base/error.h"
#include "engine/data/checksum.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

typedef struct Spool Spool;

typedef struct {
    const char *folder;      /* for the file; NULL keeps everything in memory */
    int64_t limit;           /* on the bytes that all spools hold */
    Error *error;            /* once it is set, appends do nothing */
    int descriptor;          /* if it is -1, a scratch file is opened when one is needed */
    bool is_durable;         /* the file will be synced at the end, so its writeback is started early */
    _Atomic double progress; /* the share of its rows that the reader has passed; 0 if it cannot tell */
    int64_t file_length;
    int64_t held; /* the bytes that count against `limit` */
    int spool_count;
    Spool *waiting;          /* a list of the spools that have a chunk to write */
    pthread_mutex_t lock;    /* guards the store, so that threads can append to different spools */
    pthread_mutex_t writing; /* is held while chunks are written; take it before `lock` */
    int64_t unsynced;        /* bytes written since writeback last started */
} SpoolStore;

struct Spool {
    SpoolStore *store;       /* the only field that must be set */
    int64_t foreseen_length; /* 0 unless the reader knows it */
    char *bytes;             /* aligned to a cache line */
    int64_t used, capacity;
    int64_t offset, reserved, spilled; /* its region: where it starts, its size, and how much of it is filled */
    Checksum checksum;                 /* of what is spilled */

    struct {
        char *bytes;
        int64_t length, offset;
        Spool *next;
        atomic_bool is_waiting;
    } chunk;
};

void spool_append_slow_path(Spool *spool, const void *bytes, int64_t length);

static inline void spool_append(Spool *spool, const void *bytes, int64_t length) {
    if (length >= spool->capacity - spool->used) {
        spool_append_slow_path(spool, bytes, length);
        return;
    }
    memcpy(spool->bytes + spool->used, bytes, (size_t)length);
    spool->used += length;
}

static inline int64_t spool_length(const Spool *spool) {
    return spool->spilled + spool->used;
}

/* Writes the rest of it to the file. It then lies at `offset`, which is a multiple of a cache line. */
bool spool_finish(Spool *spool);
/* Gives back its memory and its region; it can then be filled again. */
void spool_clear(Spool *spool);

/* Sets the error if so many more bytes would pass the limit. False then, and after any other error. */
bool spool_store_has_room(SpoolStore *store, int64_t bytes);
/* Writes the chunks that wait, unless another thread is already at it. */
void spool_store_write_waiting(SpoolStore *store);
/* Writes bytes of the caller's own to the file. No other thread may be using the store. */
bool spool_store_write(SpoolStore *store, const void *bytes, int64_t length, int64_t offset);
void spool_store_close(SpoolStore *store);
