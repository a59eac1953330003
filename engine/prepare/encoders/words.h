/* A text as words, in any script and without case.
 *
 * A word is a run of letters, digits and accents, with any apostrophe inside it. Each other visible character is a word
 * of its own, and so is each one of a script that has no spaces between words. */
#pragma once

#include "engine/data/dataset.h"

/* Texts that are longer on average have enough words to do without runs of characters, which would be far more. */
enum { SHORT_TEXT_BYTES = 400 };

/* A longer run is cut into several words. */
enum { LONGEST_WORD = 32 };

typedef struct {
    int32_t characters[LONGEST_WORD];
    int length;
    bool is_mark; /* punctuation or a symbol */
} Word;

typedef struct {
    char text[4 * LONGEST_WORD + 1];
} WordText;

/* Reads the next word and moves `*text` past it. False at the end. */
bool word_read(const char **text, Word *word);
WordText word_spell(const Word *word);

static inline bool column_has_words(const Column *column) {
    return column->type == COLUMN_TEXT || column->type == COLUMN_CATEGORY;
}

/* Empty where the value or the whole column is missing. */
static inline const char *column_text_at(const Column *column, int64_t row) {
    return column && column->codes[row] >= 0 ? text_list_at(&column->texts, column->codes[row]) : "";
}
