#include "engine/base/arena.h"

#include "engine/base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { BLOCK_BYTES = 16 << 10, FIRST_CAPACITY = 4 };

typedef struct ArenaBlock {
    struct ArenaBlock *older;
    int64_t used, capacity;
    alignas(max_align_t) char bytes[];
} ArenaBlock;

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

void arena_free(Arena *arena) {
    while (arena->newest) {
        ArenaBlock *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
}
