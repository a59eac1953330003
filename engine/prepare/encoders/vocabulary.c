/* What the encodings of levels and of words share. */
#include "engine/prepare/encoders/encoder.h"

#include <stdlib.h>

void encoding_merge_counts(Fitting fitting, void *summary, const void *more) {
    const NameMap *counts = more;
    for (int64_t i = 0; i < counts->count; i++)
        *name_map_slot(summary, fitting.arena, counts->entries[i]->name) += counts->entries[i]->value;
}

typedef int CompareNames(const char *, const char *);

static int commonest_first(const void *left, const void *right, void *compare_names) {
    const NameEntry *a = left, *b = right;
    if (a->value != b->value) return a->value < b->value ? 1 : -1;
    return (*(CompareNames **)compare_names)(a->name, b->name);
}

NameEntry *encoding_rank_counts(const NameMap *counts, CompareNames *compare_names, Arena *arena) {
    NameEntry *ranking = arena_alloc(arena, (size_t)counts->count, sizeof *ranking);
    for (int64_t i = 0; i < counts->count; i++)
        ranking[i] = *counts->entries[i];
    qsort_r(ranking, (size_t)counts->count, sizeof *ranking, commonest_first, &compare_names);
    return ranking;
}

bool encoder_read_vocabulary(Encoder *encoder, const json_t *texts, Arena *arena) {
    for (size_t i = 0; i < json_array_size(texts); i++) {
        const char *text = json_string_value(json_array_get(texts, i));
        if (!text || !name_map_add(&encoder->vocabulary, arena, text, (int64_t)i)) return false;
    }
    return json_is_array(texts);
}
