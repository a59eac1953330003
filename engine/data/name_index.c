#include "engine/data/name_index.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>

/* Going through the first few names is quicker than building trees, so only later ones are in those. */
enum { LISTED_NAMES = 32 };

typedef struct IndexedName {
    Span name;
    int position;
} IndexedName;

typedef int Comparison(const void *a, const void *b);

static int compare_exactly(const void *a, const void *b) {
    Span first = ((const IndexedName *)a)->name, second = ((const IndexedName *)b)->name;
    if (first.length != second.length) return first.length < second.length ? -1 : 1;
    return memcmp(first.bytes, second.bytes, (size_t)first.length);
}

/* Takes the next byte that counts in a loose match, in lower case; -1 at the end. */
static int take_significant_byte(Span *name) {
    while (name->length > 0) {
        unsigned char byte = (unsigned char)name->bytes[0];
        *name = span_after(*name, 1);
        if (byte > ' ' && byte != '_') return tolower(byte);
    }
    return -1;
}

static int compare_loosely(const void *a, const void *b) {
    for (Span first = ((const IndexedName *)a)->name, second = ((const IndexedName *)b)->name;;) {
        int byte = take_significant_byte(&first), other = take_significant_byte(&second);
        if (byte != other || byte < 0) return byte - other;
    }
}

bool column_names_match(Span a, Span b) {
    return compare_loosely(&(IndexedName){a}, &(IndexedName){b}) == 0;
}

void name_index_add(NameIndex *index, Arena *arena, Span name) {
    IndexedName *entry = arena_alloc(arena, 1, sizeof *entry);
    *entry = (IndexedName){name, index->count};
    *ARENA_PUSH(arena, index->entries, index->count) = entry;
    if (entry->position < LISTED_NAMES) return;
    if (!tsearch(entry, &index->exact_tree, compare_exactly) || !tsearch(entry, &index->loose_tree, compare_loosely))
        abort(); /* as memory_alloc() would */
}

static int search_tree(void *const *tree, Span name, Comparison *compare) {
    IndexedName **found = tfind(&(IndexedName){name}, tree, compare);
    return found ? (*found)->position : -1;
}

void name_index_remove_last(NameIndex *index) {
    const IndexedName *last = index->entries[--index->count];
    if (search_tree(&index->exact_tree, last->name, compare_exactly) == last->position)
        tdelete(last, &index->exact_tree, compare_exactly);
    if (search_tree(&index->loose_tree, last->name, compare_loosely) == last->position)
        tdelete(last, &index->loose_tree, compare_loosely);
}

Span name_index_at(const NameIndex *index, int position) {
    return index->entries[position]->name;
}

static int search(const NameIndex *index, void *const *tree, Span name, Comparison *compare) {
    for (int i = 0; i < index->count && i < LISTED_NAMES; i++)
        if (compare(index->entries[i], &(IndexedName){name}) == 0) return i;
    return search_tree(tree, name, compare);
}

int name_index_find(const NameIndex *index, Span name) {
    return search(index, &index->exact_tree, name, compare_exactly);
}

int name_index_match(const NameIndex *index, Span name) {
    int position = name_index_find(index, name);
    return position >= 0 ? position : search(index, &index->loose_tree, name, compare_loosely);
}

static void leave_to_arena(void *entry) {
    (void)entry;
}

void name_index_free(NameIndex *index) {
    tdestroy(index->exact_tree, leave_to_arena);
    tdestroy(index->loose_tree, leave_to_arena);
    *index = (NameIndex){0};
}
