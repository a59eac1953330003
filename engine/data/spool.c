#include "engine/data/spool.h"

#include "engine/base/files.h"
#include "engine/base/memory.h"

#include <errno.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* The spools share MEMORY_BYTES, so wide tables write smaller chunks. */
enum { MEMORY_BYTES = 16 << 20, SMALLEST_CHUNK = 2 << 10, LARGEST_CHUNK = 256 << 10 };

bool spool_store_has_room(SpoolStore *store, int64_t bytes) {
    if (size_add(store->held, bytes) <= store->limit) return true;
    return error_set(store->error, ERROR_TOO_LARGE, "dataset_too_large",
                     "the columns would take more than %.0f MB, which is the limit for an upload of this size",
                     (double)store->limit / 1e6);
}

static bool hold(SpoolStore *store, int64_t bytes) {
    if (!spool_store_has_room(store, bytes)) return false;
    store->held += bytes;
    return true;
}

static bool grow(Spool *spool) {
    int64_t capacity = size_max(2 * spool->capacity, CACHE_LINE);
    if (!hold(spool->store, capacity - spool->capacity)) return false;
    char *bytes = aligned_alloc(CACHE_LINE, (size_t)capacity);
    if (!bytes) return error_set(spool->store->error, ERROR_INTERNAL, "out_of_memory", "no memory for a column");
    if (spool->bytes)
        memcpy(bytes, spool->bytes, (size_t)spool->used);
    else
        spool->store->spool_count++;
    free(spool->bytes);
    spool->bytes = bytes;
    spool->capacity = capacity;
    return true;
}

static bool spill(Spool *spool) {
    SpoolStore *store = spool->store;
    if (!hold(store, spool->used)) return false;
    if (store->descriptor < 0) store->descriptor = file_open_scratch(store->folder, store->error);
    if (store->descriptor < 0) return false;
    if (!file_write_all(store->descriptor, spool->bytes, (size_t)spool->used, store->error)) return false;
    bool is_power_of_two = (spool->chunk_count & (spool->chunk_count - 1)) == 0;
    if (is_power_of_two)
        spool->chunks = memory_resize(spool->chunks, (size_t)(2 * spool->chunk_count), sizeof *spool->chunks);
    spool->chunks[spool->chunk_count++] = (SpoolChunk){store->file_length, spool->used};
    store->file_length += spool->used;
    spool->spilled += spool->used;
    spool->used = 0;
    return true;
}

static bool make_room(Spool *spool) {
    const SpoolStore *store = spool->store;
    int64_t share = size_min(MEMORY_BYTES / size_max(store->spool_count, 1), LARGEST_CHUNK);
    return store->folder && spool->capacity >= size_max(share, SMALLEST_CHUNK) ? spill(spool) : grow(spool);
}

void spool_append_slowly(Spool *spool, const void *bytes, int64_t length) {
    for (int64_t done = 0; done < length && !error_is_set(spool->store->error);) {
        if (spool->used == spool->capacity && !make_room(spool)) return;
        int64_t step = size_min(length - done, spool->capacity - spool->used);
        memcpy(spool->bytes + spool->used, (const char *)bytes + done, (size_t)step);
        spool->used += step;
        done += step;
    }
}

bool spool_copy_to(const Spool *spool, int descriptor) {
    const SpoolStore *store = spool->store;
    for (int64_t i = 0; i < spool->chunk_count; i++) {
        off_t offset = spool->chunks[i].offset, end = offset + spool->chunks[i].length;
        while (offset < end)
            if (sendfile(descriptor, store->descriptor, &offset, (size_t)(end - offset)) <= 0 && errno != EINTR)
                return error_from_errno(store->error, "cannot write a column");
    }
    return file_write_all(descriptor, spool->bytes, (size_t)spool->used, store->error);
}

void spool_clear(Spool *spool) {
    spool->store->held -= spool->capacity + spool->spilled;
    if (spool->bytes) spool->store->spool_count--;
    free(spool->bytes);
    free(spool->chunks);
    *spool = (Spool){.store = spool->store};
}

void spool_store_close(SpoolStore *store) {
    if (store->descriptor >= 0) close(store->descriptor);
    store->descriptor = -1;
}
