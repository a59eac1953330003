#include "engine/data/name_index.h"

#include "engine/data/data_limits.h"

/* Going through the first few names is quicker than hashing them, so only later ones are in the maps. */
enum { LISTED_NAMES = 32 };

/* A name as far as it counts in a loose match. One that has to be cut is too long to be a column's. */
typedef struct {
    char bytes[DATA_MAX_NAME_BYTES + 1];
    size_t length;
} LooseName;

/* Takes the next byte that counts in a loose match, in lower case; -1 at the end. */
static int take_significant_byte(Span *name) {
    while (name->length > 0) {
        unsigned char byte = (unsigned char)name->bytes[0];
        *name = span_after(*name, 1);
        if (byte >= 'A' && byte <= 'Z') return byte - 'A' + 'a';
        if (byte > ' ' && byte != '_') return byte;
    }
    return -1;
}

static void loosen(Span name, LooseName *loose) {
    loose->length = 0;
    for (int byte; loose->length < sizeof loose->bytes && (byte = take_significant_byte(&name)) >= 0;)
        loose->bytes[loose->length++] = (char)byte;
}

bool column_names_match(Span a, Span b) {
    for (;;) {
        int byte = take_significant_byte(&a), other = take_significant_byte(&b);
        if (byte != other || byte < 0) return byte == other;
    }
}

/* In both maps, where the name has the first value. */
static void replace_values(NameIndex *index, Arena *arena, Span name, int64_t from, int64_t to) {
    LooseName loose;
    loosen(name, &loose);
    int64_t *exact_value = name_map_slot_of(&index->exact, arena, name.bytes, (size_t)name.length);
    int64_t *loose_value = name_map_slot_of(&index->loose, arena, loose.bytes, loose.length);
    if (*exact_value == from) *exact_value = to;
    if (*loose_value == from) *loose_value = to;
}

void name_index_add(NameIndex *index, Arena *arena, Span name) {
    *ARENA_PUSH(arena, index->names, index->count) = name;
    if (index->count > LISTED_NAMES) replace_values(index, arena, name, 0, index->count);
}

void name_index_remove_last(NameIndex *index, Arena *arena) {
    if (index->count > LISTED_NAMES) replace_values(index, arena, index->names[index->count - 1], index->count, 0);
    index->count--;
}

Span name_index_at(const NameIndex *index, int position) {
    return index->names[position];
}

static int position_in(const NameMap *map, const char *name, size_t length) {
    int64_t value = name_map_find_of(map, name, length);
    return value > 0 ? (int)value - 1 : -1;
}

int name_index_find(const NameIndex *index, Span name) {
    for (int i = 0; i < index->count && i < LISTED_NAMES; i++)
        if (span_equals(index->names[i], name)) return i;
    return position_in(&index->exact, name.bytes, (size_t)name.length);
}

int name_index_match(const NameIndex *index, Span name) {
    int position = name_index_find(index, name);
    if (position >= 0) return position;
    for (int i = 0; i < index->count && i < LISTED_NAMES; i++)
        if (column_names_match(index->names[i], name)) return i;
    LooseName loose;
    loosen(name, &loose);
    return position_in(&index->loose, loose.bytes, loose.length);
}
