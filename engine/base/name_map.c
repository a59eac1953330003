#include "engine/base/name_map.h"

#include "engine/base/random.h"

#include <stdlib.h>
#include <sys/random.h>

static uint64_t hash_key;

/* With a key that nobody knows, no upload can be made of names that collide. */
__attribute__((constructor)) static void draw_hash_key(void) {
    if (getentropy(&hash_key, sizeof hash_key) != 0) abort();
}

static unsigned hash_of(const char *name, size_t length) {
    uint64_t hash = hash_key, tail = 0;
    size_t at = 0;
    for (uint64_t word; length - at >= sizeof word; at += sizeof word) {
        memcpy(&word, name + at, sizeof word);
        hash = random_bits(hash, word);
    }
    for (; at < length; at++) /* a copy of a few bytes would stall the load that follows it */
        tail = tail << 8 | (unsigned char)name[at];
    return (unsigned)random_bits(hash, tail);
}

#define HASH_FUNCTION(name, length, hash) ((hash) = hash_of(name, length))
#define uthash_malloc(bytes) arena_alloc(arena, 1, bytes)
#define uthash_free(memory, bytes)
#include <uthash.h>

typedef struct NameNode {
    NameEntry entry;
    UT_hash_handle hh;
    char name[];
} NameNode;

static NameNode *find_node(const NameMap *map, const char *name, size_t length) {
    NameNode *node = NULL;
    HASH_FIND(hh, map->table, name, length, node);
    return node;
}

int64_t *name_map_slot_of(NameMap *map, Arena *arena, const char *name, size_t length) {
    NameNode *node = find_node(map, name, length);
    if (node) return &node->entry.value;
    node = arena_alloc(arena, 1, sizeof *node + length + 1);
    node->entry.name = memcpy(node->name, name, length);
    HASH_ADD_KEYPTR(hh, map->table, node->name, length, node);
    *ARENA_PUSH(arena, map->entries, map->count) = &node->entry;
    return &node->entry.value;
}

int64_t *name_map_slot(NameMap *map, Arena *arena, const char *name) {
    return name_map_slot_of(map, arena, name, strlen(name));
}

bool name_map_add(NameMap *map, Arena *arena, const char *name, int64_t value) {
    int64_t count = map->count, *slot = name_map_slot(map, arena, name);
    if (map->count > count) *slot = value;
    return map->count > count;
}

int64_t name_map_find_of(const NameMap *map, const char *name, size_t length) {
    const NameNode *node = find_node(map, name, length);
    return node ? node->entry.value : -1;
}

int64_t name_map_find(const NameMap *map, const char *name) {
    return name ? name_map_find_of(map, name, strlen(name)) : -1;
}
