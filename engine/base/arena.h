/* Many small allocations that end together. A zeroed Arena is empty; one thread uses it at a time. */
#pragma once

#include "engine/base/error.h"

#include <stddef.h>

typedef struct {
    struct ArenaBlock *newest;
} Arena;

/* Zeroed, and aligned for any type. For bookkeeping, like memory_alloc: it does not fail. */
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2) __attribute__((returns_nonnull));
/* Makes room for one more item in an array of `count` that only this function has grown; returns the array. */
void *arena_grow(Arena *arena, void *items, size_t count, size_t size) __attribute__((returns_nonnull));
void arena_free(Arena *arena);

/* Appends a zeroed item to the array `items` of `count`, and gives its address. */
#define ARENA_PUSH(arena, items, count) \
    ((items) = arena_grow(arena, items, (size_t)(count), sizeof *(items)), &(items)[(count)++])
