/* A pretrained model's tokenizer, which cuts a text into the ids that the model learnt on. Id 0 is padding.
 *
 * It travels with the model as a JSON record, one of:
 *
 *     {"type": "wordpiece", "pieces": one to a line, "lowercases", "strips_accents", "splits_chinese",
 *      "first", "last", "unknown", "specials": [texts]}
 *     {"type": "sentencepiece", "model": the library's own file, in base64} */
#pragma once

#include "engine/base/json.h"
#include "engine/data/span.h"

typedef struct {
    int32_t *items;
    int64_t count, most;
} TokenIds;

static inline void token_ids_add(TokenIds *ids, int32_t id) {
    if (ids->count < ids->most) ids->items[ids->count++] = id;
}

enum { MOST_SPECIAL_TOKENS = 16, MOST_TOKEN_IDS = 1 << 20 };

typedef struct Tokenizer {
    /* Adds the ids of a text that holds no special token. */
    void (*cut)(const struct Tokenizer *tokenizer, Span text, TokenIds *ids);
    const void *own;
    int64_t id_count;
    int32_t first, last, unknown; /* the first two go around every text */
    struct SpecialToken {
        Span text; /* it is this one token wherever it stands */
        int32_t id;
    } specials[MOST_SPECIAL_TOKENS];
    int special_count;
} Tokenizer;

/* The record may come from anyone, and must outlive the tokenizer. NULL if it makes no sense. Any number of threads may
 * use the result. */
const Tokenizer *tokenizer_open(const json_t *record, Arena *arena);
/* Writes the ids of a UTF-8 text, which is cut short to leave from 2 to `most` of them, and returns how many. */
int64_t tokenizer_encode(const Tokenizer *tokenizer, Span text, int32_t *ids, int64_t most);

/* For tokenizer.c. */
bool wordpiece_open(Tokenizer *tokenizer, const json_t *record, Arena *arena);
bool xlm_roberta_open(Tokenizer *tokenizer, const json_t *record, Arena *arena);
/* rule_check.c. Whether the library can follow a SentencePiece file's rules of normalisation, which it does not check,
 * without leaving their memory. */
bool sentencepiece_rules_are_sound(Span file);
