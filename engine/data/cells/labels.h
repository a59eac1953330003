/* Writes a category or text column: a code for each row, and each distinct text once.
 *
 * The dictionary that finds repeats is bounded. A column that outgrows it is text, and stores the rest as it comes. */
#pragma once

#include "engine/base/buffer.h"
#include "engine/data/import.h"

typedef struct {
    Import *import;
    Draft *draft;
    bool must_be_category; /* the dictionary then has no bound but the stated limit */
    int64_t memory_limit;  /* these four are the fields to set */

    struct Level *levels;
    int32_t *slots; /* a hash table of places in `levels`, from 1 */
    int64_t level_count, slot_count, text_count;
    Buffer bytes;
    int64_t memory;
    bool is_full;
} Labels;

/* An empty text is missing. A `tag` other than 0 says that the same cell may from now on go to labels_repeat(). */
void labels_add(Labels *labels, Span text, int tag);
/* If a level of this text has a tag, adds the row and returns the tag; otherwise returns 0. */
int labels_repeat(Labels *labels, Span text);
/* Whether the cells are more like sentences than like a set of choices. */
bool labels_look_like_text(const Labels *labels);
/* Warns of levels that differ only in case or outer spaces. */
void labels_report_lookalikes(const Labels *labels);
/* {distinct, top: [{value, count}]} */
json_t *labels_statistics(const Labels *labels);
void labels_free(Labels *labels);
