/* Whole numbers, each with its place in the order that they were added. Zeroed, it is empty. */
#pragma once

#include "engine/base/arena.h"

typedef struct {
    int64_t *keys;
    int32_t count;
    int32_t *slots; /* an open table that is at most half full: a key's place plus 1, or 0 */
    int bits;       /* of a slot's number */
} KeyIndex;

/* With room for so many keys. */
static inline bool key_index_open(KeyIndex *index, int64_t capacity, Arena *arena, Error *error) {
    *index = (KeyIndex){.bits = 1};
    while (INT64_C(1) << index->bits <= 2 * capacity)
        index->bits++;
    index->keys = arena_try_alloc(arena, capacity + 1, sizeof *index->keys, error);
    index->slots = arena_try_alloc(arena, INT64_C(1) << index->bits, sizeof *index->slots, error);
    return index->keys && index->slots;
}

static inline int32_t *key_index_slot(const KeyIndex *index, int64_t key) {
    uint64_t place = (uint64_t)key * 0x9E3779B97F4A7C15u >> (64 - index->bits);
    while (index->slots[place] && index->keys[index->slots[place] - 1] != key)
        place = (place + 1) & ((UINT64_C(1) << index->bits) - 1);
    return &index->slots[place];
}

/* The key's place, or the count of keys if it is not among them. */
static inline int32_t key_index_find(const KeyIndex *index, int64_t key) {
    int32_t slot = *key_index_slot(index, key);
    return slot ? slot - 1 : index->count;
}

/* The key's place, which is a new one unless it was there already. */
static inline int32_t key_index_add(KeyIndex *index, int64_t key) {
    int32_t *slot = key_index_slot(index, key);
    if (!*slot) {
        index->keys[index->count++] = key;
        *slot = index->count;
    }
    return *slot - 1;
}
