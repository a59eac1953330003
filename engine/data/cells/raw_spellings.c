#include "engine/data/cells/raw_spellings.h"

#include "engine/base/json.h"
#include "engine/data/data_limits.h"

static bool has_too_many_cells(const RawSpellings *spellings) {
    return spellings->cell_bytes > DATA_MAX_SPELLING_BYTES;
}

static bool has_too_many_paddings(const RawSpellings *spellings) {
    return json_array_size(spellings->paddings) > DATA_MAX_PADDINGS;
}

void raw_spellings_add_cell(RawSpellings *spellings, Span cell, Span label) {
    size_t length = (size_t)cell.length;
    if (has_too_many_cells(spellings) || json_object_getn(spellings->cells, cell.bytes, length)) return;
    if (length == 0 || label.length == 0 || memchr(cell.bytes, '\0', length)) return;
    spellings->cell_bytes += cell.length;
    if (!spellings->cells) spellings->cells = json_object();
    json_object_setn_new(spellings->cells, cell.bytes, length, json_from_bytes(label.bytes, (size_t)label.length));
}

static Span side_of(const json_t *padding, size_t side) {
    const json_t *text = json_array_get(padding, side);
    return (Span){json_string_value(text), (int64_t)json_string_length(text)};
}

static bool can_be_listed(Span side) {
    return side.length <= DATA_MAX_NAME_BYTES && !memchr(side.bytes, '\0', (size_t)side.length);
}

void raw_spellings_add_padding(RawSpellings *spellings, Span before, Span after) {
    if (has_too_many_paddings(spellings)) return;
    size_t index;
    json_t *known;
    json_array_foreach (spellings->paddings, index, known)
        if (span_equals(side_of(known, 0), before) && span_equals(side_of(known, 1), after)) return;
    if (!can_be_listed(before) || !can_be_listed(after)) return;
    if (!spellings->paddings) spellings->paddings = json_array();
    json_array_append_new(spellings->paddings, json_pack("[o, o]", json_from_bytes(before.bytes, (size_t)before.length),
                                                         json_from_bytes(after.bytes, (size_t)after.length)));
}

json_t *raw_spellings_to_json(const RawSpellings *spellings) {
    if (has_too_many_cells(spellings) || has_too_many_paddings(spellings))
        return json_pack("{s:b}", "has_too_many", true);
    if (!spellings->cells && !spellings->paddings) return NULL;
    return json_pack("{s:O*, s:O*}", "cells", spellings->cells, "paddings", spellings->paddings);
}

void raw_spellings_free(RawSpellings *spellings) {
    json_decref(spellings->cells);
    json_decref(spellings->paddings);
    *spellings = (RawSpellings){0};
}
