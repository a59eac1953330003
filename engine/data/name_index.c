#include "engine/data/name_index.h"

#include "engine/data/data_limits.h"

/* Going through so few names is quicker than hashing them. */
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

static int64_t *loose_slot(NameIndex *index, Arena *arena, Span name) {
    LooseName loose;
    loosen(name, &loose);
    return name_map_slot_of(&index->loose, arena, loose.bytes, loose.length);
}

static int64_t *exact_slot(NameIndex *index, Arena *arena, Span name) {
    return name_map_slot_of(&index->exact, arena, name.bytes, (size_t)name.length);
}

static void map_name(NameIndex *index, Arena *arena, int position) {
    int64_t *slot = loose_slot(index, arena, index->names[position]);
    if (*slot) slot = exact_slot(index, arena, index->names[position]);
    if (!*slot) *slot = position + 1;
}

void name_index_add(NameIndex *index, Arena *arena, Span name) {
    *ARENA_PUSH(arena, index->names, index->count) = name;
    int first_unmapped = index->has_maps ? index->count - 1 : 0;
    index->has_maps |= index->count > LISTED_NAMES;
    for (int position = first_unmapped; index->has_maps && position < index->count; position++)
        map_name(index, arena, position);
}

void name_index_remove_last(NameIndex *index, Arena *arena) {
    int position = --index->count;
    if (!index->has_maps) return;
    int64_t *slot = loose_slot(index, arena, index->names[position]);
    if (*slot != position + 1) slot = exact_slot(index, arena, index->names[position]);
    if (*slot == position + 1) *slot = 0;
}

Span name_index_at(const NameIndex *index, int position) {
    return index->names[position];
}

static int position_in(const NameMap *map, const char *name, size_t length) {
    int64_t value = name_map_find_of(map, name, length);
    return value > 0 ? (int)value - 1 : -1;
}

static int find_loosely(const NameIndex *index, Span name) {
    for (int i = 0; !index->has_maps && i < index->count; i++)
        if (column_names_match(index->names[i], name)) return i;
    LooseName loose;
    loosen(name, &loose);
    return position_in(&index->loose, loose.bytes, loose.length);
}

int name_index_find(const NameIndex *index, Span name) {
    if (!index->has_maps) {
        for (int i = 0; i < index->count; i++)
            if (span_equals(index->names[i], name)) return i;
        return -1;
    }
    int first = find_loosely(index, name);
    if (first < 0 || span_equals(index->names[first], name)) return first;
    return position_in(&index->exact, name.bytes, (size_t)name.length);
}

int name_index_match(const NameIndex *index, Span name) {
    int position = name_index_find(index, name);
    return position >= 0 ? position : find_loosely(index, name);
}
