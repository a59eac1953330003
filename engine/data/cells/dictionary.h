/* Dictionary encoding for a category or text column: each distinct text, called a level, is stored once, and each row
 * holds its level's number, called a code.
 *
 * The hash table that finds repeats is bounded. Once it is full, each further cell is stored as a text of its own. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/data/import.h"

typedef struct {
    /* The caller sets these four. */
    Import *import;
    ColumnBuilder *builder;
    bool must_be_category; /* the bound is then DATA_MAX_LEVELS, and not `memory_limit` */
    int64_t memory_limit;

    struct Level *levels;
    uint32_t *counts; /* of each level's rows; kept apart so that counting does not write to the levels' cache lines */
    int32_t *slots;   /* the hash table: an index into `levels` plus 1, or 0 where empty */
    int64_t level_count, slot_count, text_count;
    Buffer bytes; /* the levels' texts */
    int64_t memory;
    bool is_full;
} Dictionary;

/* Appends a row; an empty text is missing. A `tag` other than 0 lets dictionary_repeat() take this level. */
void dictionary_add(Dictionary *dictionary, Span text, int tag);
/* The fast path: appends cells for as long as each equals a tagged level, and adds one to tag_counts[tag] for each.
 * Returns how many it appended. The cells must be padded (batcher.h). */
int dictionary_repeat(Dictionary *dictionary, const Span *cells, int count, int64_t *tag_counts);
/* The same for one cell, which need not be padded. Returns its tag, or 0 if it did not append it. */
int dictionary_repeat_one(Dictionary *dictionary, Span cell);
Span dictionary_level(const Dictionary *dictionary, int64_t index);
bool dictionary_has(const Dictionary *dictionary, Span text);
/* Whether the cells are more like sentences than like a set of choices. */
bool dictionary_looks_like_text(const Dictionary *dictionary);
/* Warns of levels that differ only in case or outer spaces. */
void dictionary_report_lookalikes(const Dictionary *dictionary);
/* {distinct, top: [{value, count}]} */
json_t *dictionary_statistics(const Dictionary *dictionary);
/* Leaves it empty, and fit for use. */
void dictionary_free(Dictionary *dictionary);
