/* A hash table from names to integers, which lives in an arena. A zeroed NameMap is empty. It also serves as a set.
 *
 * Any number of threads may look names up, as long as none adds one. */
#pragma once

#include "engine/base/arena.h"

typedef struct {
    const char *name;
    int64_t value;
} NameEntry;

typedef struct {
    NameEntry **entries; /* in the order in which they were added */
    int64_t count;
    struct NameNode *table;
} NameMap;

/* The name's value, to read or to set. A new name is copied, and starts with 0. */
int64_t *name_map_slot(NameMap *map, Arena *arena, const char *name) __attribute__((returns_nonnull));
/* Adds a name with a value, and returns true; a name that is there already keeps its own. */
bool name_map_add(NameMap *map, Arena *arena, const char *name, int64_t value);
/* −1 for a name that is absent, or NULL. */
int64_t name_map_find(const NameMap *map, const char *name);
/* Both again, for a name that need not end with a NUL. */
int64_t *name_map_slot_of(NameMap *map, Arena *arena, const char *name, size_t length) __attribute__((returns_nonnull));
int64_t name_map_find_of(const NameMap *map, const char *name, size_t length);

static inline bool name_map_has(const NameMap *map, const char *name) {
    return name_map_find(map, name) >= 0;
}
