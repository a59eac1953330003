/* The C types that a spec's values are decoded into. Each is "left out" when it is zeroed. */
#pragma once

#include "engine/base/name_map.h"
#include "engine/base/text.h"

/* For a field that has no default. */
#define OPTIONAL(type) \
    struct {           \
        type value;    \
        bool is_set;   \
    }
typedef OPTIONAL(bool) OptionalFlag;
typedef OPTIONAL(int64_t) OptionalInteger;
typedef OPTIONAL(double) OptionalNumber;
typedef OPTIONAL(int) OptionalChoice; /* its value is an enumerator */

/* A list or a map that was given has `items`, even when it is empty. */
#define LIST_OF(type)  \
    struct {           \
        type *items;   \
        int64_t count; \
    }
/* `keys` leads from each key to the place of its item. */
#define MAP_OF(type)  \
    struct {          \
        type *items;  \
        NameMap keys; \
    }

typedef LIST_OF(const char *) Names;
typedef LIST_OF(int64_t) IntegerList;
typedef LIST_OF(double) NumberList;
typedef LIST_OF(json_t *) JsonList;
typedef MAP_OF(const char *) TextMap;
typedef MAP_OF(double) NumberMap;
typedef MAP_OF(json_t *) JsonMap;

static inline OptionalFlag some_flag(bool value) {
    return (OptionalFlag){value, true};
}

static inline OptionalInteger some_integer(int64_t value) {
    return (OptionalInteger){value, true};
}

static inline OptionalNumber some_number(double value) {
    return (OptionalNumber){value, true};
}

static inline OptionalChoice some_choice(int value) {
    return (OptionalChoice){value, true};
}

static inline const char *key_at(NameMap keys, int64_t index) {
    return keys.entries[index]->name;
}

/* For a list that only this function has added to. */
static inline void names_add(Names *names, Arena *arena, const char *name) {
    *ARENA_PUSH(arena, names->items, names->count) = name;
}

static inline bool names_have(Names names, const char *name) {
    for (int64_t i = 0; i < names.count; i++)
        if (text_equals(names.items[i], name)) return true;
    return false;
}

static inline bool names_equal(Names a, Names b) {
    for (int64_t i = 0; a.count == b.count && i < a.count; i++)
        if (!text_equals(a.items[i], b.items[i])) return false;
    return a.count == b.count;
}

/* As a set, for lists that may be long. */
static inline NameMap names_index(Names names, Arena *arena) {
    NameMap index = {0};
    for (int64_t i = 0; i < names.count; i++)
        name_map_add(&index, arena, names.items[i], i);
    return index;
}

static inline json_t *names_to_json(Names names) {
    json_t *list = json_array();
    for (int64_t i = 0; i < names.count; i++)
        json_array_append_new(list, json_string(names.items[i]));
    return list;
}
