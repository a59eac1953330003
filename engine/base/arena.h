/* Allocations and other resources that end together. A zeroed Arena is empty; one thread uses it at a time.
 *
 * What is made "in an arena" needs no function to close it, even when its making fails halfway. */
#pragma once

#include "engine/base/error.h"

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    struct ArenaBlock *newest;
    struct ArenaCleanup *last_cleanup;
} Arena;

/* Zeroed, and aligned for any type. For bookkeeping, like memory_alloc: it does not fail. */
void *arena_alloc(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2) __attribute__((returns_nonnull));
/* Makes room for one more item in an array of `count` that only this function has grown; returns the array. */
void *arena_grow(Arena *arena, void *items, size_t count, size_t size) __attribute__((returns_nonnull));
/* Zeroed, for what grows with a user's data or model. NULL if there is no room. */
void *arena_try_alloc(Arena *arena, int64_t count, size_t size, Error *error);
/* The same, but the system may page it out to a folder; see mapping_create_scratch. */
void *arena_scratch(Arena *arena, const char *folder, int64_t count, size_t size, Error *error);
/* The same from memory_map: whole pages, so no other memory shares its cache lines. */
void *arena_map(Arena *arena, int64_t bytes, Error *error);

/* Has arena_free call `release` on a resource, in reverse order of these calls. */
void arena_defer(Arena *arena, void (*release)(void *resource), void *resource);
/* Takes a reference, and returns the value. */
json_t *arena_keep_json(Arena *arena, json_t *value);
void arena_free(Arena *arena);
/* A local arena that is freed when its block ends: `SCOPED_ARENA arena = {0};` */
#define SCOPED_ARENA __attribute__((cleanup(arena_free))) Arena

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, 1, sizeof(type)))
/* A copy of the struct that `pointer` leads to. */
#define ARENA_COPY(arena, pointer) memcpy(arena_alloc(arena, 1, sizeof *(pointer)), pointer, sizeof *(pointer))

/* Appends a zeroed item to the array `items` of `count`, and gives its address. */
#define ARENA_PUSH(arena, items, count) \
    ((items) = arena_grow(arena, items, (size_t)(count), sizeof *(items)), &(items)[(count)++])
