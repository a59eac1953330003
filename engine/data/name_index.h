/* A list of column names that can be searched, exactly or loosely. A zeroed NameIndex is empty.
 *
 * Two names match loosely if they are equal without case, spaces and underscores: "Unit Price" and "unit_price". */
#pragma once

#include "engine/base/name_map.h"
#include "engine/data/span.h"

typedef struct {
    Span *names;
    int count;
    /* These hold one more than a first position, and 0 once that is removed. They stay empty while names are few. */
    NameMap loose, exact; /* the second has only the names that match an earlier one loosely */
    bool has_maps;
} NameIndex;

bool column_names_match(Span a, Span b);

/* The name's position is the count of those before it. The name and the arena must outlast the index. */
void name_index_add(NameIndex *index, Arena *arena, Span name);
void name_index_remove_last(NameIndex *index, Arena *arena);
Span name_index_at(const NameIndex *index, int position);
/* The position of the first name that is equal to this one, or -1. */
int name_index_find(const NameIndex *index, Span name);
/* The same or, if there is none, that of the first name that matches loosely. */
int name_index_match(const NameIndex *index, Span name);
