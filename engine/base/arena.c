#include "engine/base/arena.h"

#include "engine/base/files.h"
#include "engine/base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

enum { BLOCK_BYTES = 16 << 10, FIRST_CAPACITY = 4 };

typedef struct ArenaBlock {
    struct ArenaBlock *older;
    int64_t used, capacity;
    alignas(max_align_t) char bytes[];
} ArenaBlock;

typedef struct ArenaCleanup {
    struct ArenaCleanup *earlier;
    void (*release)(void *resource);
    void *resource;
} ArenaCleanup;

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    int64_t bytes = size_round_up(size_multiply((int64_t)count, (int64_t)size), alignof(max_align_t));
    ArenaBlock *block = arena->newest;
    if (!block || block->capacity - block->used < bytes) {
        int64_t capacity = size_max(bytes, BLOCK_BYTES);
        block = memory_alloc(1, sizeof *block + (size_t)capacity);
        block->older = arena->newest;
        block->capacity = capacity;
        arena->newest = block;
    }
    block->used += bytes;
    return block->bytes + block->used - bytes;
}

char *arena_format(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = arena_alloc(arena, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

/* The capacity is the next power of two, so it need not be stored. */
void *arena_grow(Arena *arena, void *items, size_t count, size_t size) {
    if (count == 0) return arena_alloc(arena, FIRST_CAPACITY, size);
    bool is_full = count >= FIRST_CAPACITY && (count & (count - 1)) == 0;
    return is_full ? memcpy(arena_alloc(arena, 2 * count, size), items, count * size) : items;
}

void *arena_try_alloc(Arena *arena, int64_t count, size_t size, Error *error) {
    void *memory = memory_try_alloc(count, size, error);
    arena_defer(arena, free, memory);
    return memory;
}

static void release_mapping(void *mapping) {
    mapping_close(mapping);
}

void *arena_scratch(Arena *arena, const char *folder, int64_t count, size_t size, Error *error) {
    Mapping *mapping = ARENA_NEW(arena, Mapping);
    arena_defer(arena, release_mapping, mapping);
    int64_t bytes = size_max(1, size_multiply(count, (int64_t)size));
    return mapping_create_scratch(mapping, folder, bytes, error) ? mapping->bytes : NULL;
}

void *arena_map(Arena *arena, int64_t bytes, Error *error) {
    Mapping mapping = {memory_map(bytes, error), bytes};
    arena_defer(arena, release_mapping, ARENA_COPY(arena, &mapping));
    return mapping.bytes;
}

void arena_defer(Arena *arena, void (*release)(void *resource), void *resource) {
    ArenaCleanup cleanup = {arena->last_cleanup, release, resource};
    arena->last_cleanup = ARENA_COPY(arena, &cleanup);
}

static void release_json(void *value) {
    json_decref(value);
}

json_t *arena_keep_json(Arena *arena, json_t *value) {
    arena_defer(arena, release_json, value);
    return value;
}

void arena_free(Arena *arena) {
    for (; arena->last_cleanup; arena->last_cleanup = arena->last_cleanup->earlier)
        arena->last_cleanup->release(arena->last_cleanup->resource);
    while (arena->newest) {
        ArenaBlock *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
