/* Labels that people spell in several ways, such as "Monthly", "MONTHLY" and " monthly ", as one level or class. */
#pragma once

#include "engine/base/rows.h"
#include "engine/data/dataset.h"
#include "engine/spec/spec.h"

/* What two spellings of one label may differ in: nothing; spaces at their ends and in runs; or those and case. */
typedef enum { MATCH_EXACT, MATCH_TRIMMED, MATCH_CASELESS } Match;
extern const char *const MATCH_NAMES[];

/* Without case, and without needless spaces. */
const char *spelling_fold(const char *text, Arena *arena);
/* Adds the rows of each text of a category or a text column to `counts`. */
void spellings_count(const Column *column, RowSet rows, NameMap *counts, Arena *arena);
/* Caseless, unless the counts show short codes that case tells apart. */
Match spellings_choose_match(const NameMap *counts);
/* The commonest spelling of each label, with the rows of all its spellings. */
NameMap spellings_merge(const NameMap *counts, Match match, Arena *arena);
/* The next two are for all the rows of a category or a text column. */
Match spellings_choose_column_match(const Column *column, int64_t rows);
/* By code, one code for all the spellings of its label: that of the commonest. */
int32_t *spellings_merge_codes(const Column *column, int64_t rows, Match match, Arena *arena);

/* Finds labels by any of their spellings. It lives in an arena, and any number of threads may use it. */
typedef struct {
    Match match;
    NameMap by_text, by_key;
} LabelIndex;

LabelIndex label_index_of(NameMap by_text, Match match, Arena *arena);
/* The value of the very text or, failing that, of the first that matches it; −1 if none does. */
int64_t label_index_find(const LabelIndex *index, const char *text);
