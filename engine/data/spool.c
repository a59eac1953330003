#include "engine/data/spool.h"

#include "engine/base/files.h"
#include "engine/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* The spools share MEMORY_BYTES, twice over, so wide tables write smaller chunks. */
enum { MEMORY_BYTES = 16 << 20, SMALLEST_CHUNK = 2 << 10, LARGEST_CHUNK = 256 << 10, SYNC_STEP = 4 << 20 };

static bool has_room(SpoolStore *store, int64_t bytes) {
    if (size_add(store->held, bytes) <= store->limit) return true;
    return error_set(store->error, ERROR_TOO_LARGE, "dataset_too_large",
                     "the columns would take more than %.0f MB, which is the limit for an upload of this size",
                     (double)store->limit / 1e6);
}

bool spool_store_has_room(SpoolStore *store, int64_t bytes) {
    pthread_mutex_lock(&store->lock);
    bool is_roomy = !error_is_set(store->error) && has_room(store, bytes);
    pthread_mutex_unlock(&store->lock);
    return is_roomy;
}

static bool hold(SpoolStore *store, int64_t bytes) {
    if (!has_room(store, bytes)) return false;
    store->held += bytes;
    return true;
}

static char *allocate(SpoolStore *store, int64_t capacity) {
    char *bytes = aligned_alloc(CACHE_LINE, (size_t)capacity);
    if (!bytes) error_set(store->error, ERROR_INTERNAL, "out_of_memory", "no memory for a column");
    return bytes;
}

static bool grow(Spool *spool) {
    int64_t capacity = size_max(2 * spool->capacity, CACHE_LINE);
    if (!hold(spool->store, capacity - spool->capacity)) return false;
    char *bytes = allocate(spool->store, capacity);
    if (!bytes) return false;
    if (spool->bytes)
        memcpy(bytes, spool->bytes, (size_t)spool->used);
    else
        spool->store->spool_count++;
    free(spool->bytes);
    free(spool->chunk.bytes);
    spool->chunk.bytes = NULL;
    spool->bytes = bytes;
    spool->capacity = capacity;
    return true;
}

static bool open_file(SpoolStore *store) {
    if (store->descriptor < 0) store->descriptor = file_open_scratch(store->folder, store->error);
    return store->descriptor >= 0;
}

static bool write_at(SpoolStore *store, const void *bytes, int64_t length, int64_t offset, Error *error) {
    if (lseek(store->descriptor, offset, SEEK_SET) < 0) return error_from_errno(error, "cannot write a column");
    if (!file_write_all(store->descriptor, bytes, (size_t)length, error)) return false;
    store->unsynced += length;
    if (store->is_durable && store->unsynced >= SYNC_STEP) {
        sync_file_range(store->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
        store->unsynced = 0;
    }
    return true;
}

bool spool_store_write(SpoolStore *store, const void *bytes, int64_t length, int64_t offset) {
    return open_file(store) && write_at(store, bytes, length, offset, store->error);
}

/* Called with `writing` held. */
static void write_waiting(SpoolStore *store) {
    pthread_mutex_lock(&store->lock);
    for (Spool *spool; (spool = store->waiting);) {
        Error fault = *store->error;
        store->waiting = spool->chunk.next;
        pthread_mutex_unlock(&store->lock);
        if (!error_is_set(&fault))
            write_at(store, spool->chunk.bytes, spool->chunk.length, spool->chunk.offset, &fault);
        pthread_mutex_lock(&store->lock);
        if (!error_is_set(store->error)) *store->error = fault;
        spool->chunk.is_waiting = false;
    }
    pthread_mutex_unlock(&store->lock);
}

void spool_store_write_waiting(SpoolStore *store) {
    if (pthread_mutex_trylock(&store->writing) != 0) return;
    write_waiting(store);
    pthread_mutex_unlock(&store->writing);
}

static void finish_chunk(Spool *spool) {
    if (!spool->chunk.is_waiting || spool->store->descriptor < 0) return;
    pthread_mutex_lock(&spool->store->writing);
    write_waiting(spool->store);
    pthread_mutex_unlock(&spool->store->writing);
}

/* Where the file system cannot make holes, the space is merely wasted. */
static void release_region(const Spool *spool) {
    if (spool->spilled > 0 && spool->store->descriptor >= 0)
        fallocate(spool->store->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, spool->offset, spool->spilled);
}

static bool move_region(Spool *spool, int64_t size) {
    SpoolStore *store = spool->store;
    bool is_last = spool->reserved > 0 && spool->offset + spool->reserved == store->file_length;
    if (!is_last) {
        /* The system takes a chunk with less work if it starts on a multiple of its size. */
        int64_t offset = size_round_up(store->file_length, size > spool->capacity ? spool->capacity : CACHE_LINE);
        off_t from = spool->offset, to = offset, end = from + spool->spilled;
        while (from < end)
            if (copy_file_range(store->descriptor, &from, store->descriptor, &to, (size_t)(end - from), 0) <= 0 &&
                errno != EINTR)
                return error_from_errno(store->error, "cannot move a column");
        release_region(spool);
        spool->offset = offset;
    }
    spool->reserved = size_round_up(size, CACHE_LINE);
    store->file_length = spool->offset + spool->reserved;
    return true;
}

/* Its last chunk has been written. */
static bool spill(Spool *spool, int64_t expected_length) {
    SpoolStore *store = spool->store;
    if (!open_file(store) || !hold(store, spool->used)) return false;
    if (spool_length(spool) > spool->reserved && !move_region(spool, expected_length)) return false;
    char *empty = spool->chunk.bytes ? spool->chunk.bytes : allocate(store, spool->capacity);
    if (!empty) return false;
    spool->chunk.bytes = spool->bytes;
    spool->chunk.length = spool->used;
    spool->chunk.offset = spool->offset + spool->spilled;
    spool->chunk.next = store->waiting;
    spool->chunk.is_waiting = true;
    store->waiting = spool;
    spool->bytes = empty;
    spool->spilled += spool->used;
    spool->used = 0;
    return true;
}

static int64_t guess_final_length(const Spool *spool) {
    const SpoolStore *store = spool->store;
    int64_t length = spool_length(spool);
    if (spool->foreseen_length >= length) return spool->foreseen_length;
    if (store->progress <= 0) return 2 * length;
    /* With a margin, and with a bound for a file whose first rows are unlike the rest. */
    double guess = 1.1 * (double)length / store->progress, bound = (double)store->limit / store->spool_count;
    return size_max((int64_t)(guess < bound ? guess : bound), length + length / 4);
}

static bool make_room(Spool *spool) {
    SpoolStore *store = spool->store;
    finish_chunk(spool);
    pthread_mutex_lock(&store->lock);
    int64_t share = size_min(MEMORY_BYTES / size_max(store->spool_count, 1), LARGEST_CHUNK);
    bool is_full_size = store->folder && spool->capacity >= size_max(share, SMALLEST_CHUNK);
    bool is_made =
        !error_is_set(store->error) && (is_full_size ? spill(spool, guess_final_length(spool)) : grow(spool));
    pthread_mutex_unlock(&store->lock);
    if (is_made && is_full_size) checksum_add(&spool->checksum, spool->chunk.bytes, spool->chunk.length);
    return is_made;
}

void spool_append_slow_path(Spool *spool, const void *bytes, int64_t length) {
    for (int64_t done = 0; done < length;) {
        if (spool->used == spool->capacity && !make_room(spool)) return;
        int64_t step = size_min(length - done, spool->capacity - spool->used);
        memcpy(spool->bytes + spool->used, (const char *)bytes + done, (size_t)step);
        spool->used += step;
        done += step;
    }
}

bool spool_finish(Spool *spool) {
    finish_chunk(spool);
    checksum_add(&spool->checksum, spool->bytes, spool->used);
    if (spool->used > 0 && spill(spool, spool_length(spool))) finish_chunk(spool);
    return !error_is_set(spool->store->error);
}

void spool_clear(Spool *spool) {
    finish_chunk(spool);
    spool->store->held -= spool->capacity + spool->spilled;
    if (spool->bytes) spool->store->spool_count--;
    free(spool->bytes);
    free(spool->chunk.bytes);
    release_region(spool);
    *spool = (Spool){.store = spool->store};
}

void spool_store_close(SpoolStore *store) {
    if (store->descriptor >= 0) close(store->descriptor);
    store->descriptor = -1;
    store->waiting = NULL;
}
