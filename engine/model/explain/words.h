/* The words of a text that count most. A word's effect is what the explained number loses when every copy of that word
 * is taken out of the text, and the rest of the row stays. */
#pragma once

#include "engine/model/explain/hybrids.h"

/* What a row's explanations are of: values, classes or labels, by their indices. */
typedef struct {
    int64_t *items;
    int64_t count;
    const double *numbers; /* the explained ones, of the row as it is */
    double offset;         /* its log exposure */
} Outcomes;

/* The most different words that are tried in a text of this length. They are its first. */
int64_t words_most_tried(int64_t text_bytes);
/* For each outcome a list [{word, effect}], from the largest effect down. It overwrites the hybrids' rows. */
json_t *words_rank(const Model *model, Hybrids *hybrids, int column, Outcomes outcomes, Error *error);
