#include "engine/prepare/tokenizers/tokenizer.h"

#include "engine/base/text.h"

const Tokenizer *tokenizer_open(const json_t *record, Arena *arena) {
    Tokenizer *tokenizer = ARENA_NEW(arena, Tokenizer);
    const char *type = json_text_at(record, "type");
    if (text_equals(type, "wordpiece") && wordpiece_open(tokenizer, record, arena)) return tokenizer;
    return text_equals(type, "sentencepiece") && xlm_roberta_open(tokenizer, record, arena) ? tokenizer : NULL;
}

/* The longest that the text starts with; NULL if there is none. */
static const struct SpecialToken *special_at(const Tokenizer *tokenizer, Span text) {
    const struct SpecialToken *found = NULL;
    for (const struct SpecialToken *it = tokenizer->specials; it < tokenizer->specials + tokenizer->special_count; it++)
        if (*it->text.bytes == *text.bytes && span_starts_with(text, it->text) &&
            (!found || it->text.length > found->text.length))
            found = it;
    return found;
}

/* A long text is taken in parts that end at a space, which no token spans, so that its rest need not be read. */
int64_t tokenizer_encode(const Tokenizer *tokenizer, Span text, int32_t *ids, int64_t most) {
    enum { USUAL_PART_BYTES = 4096 };
    TokenIds written = {ids, 0, most - 1};
    token_ids_add(&written, tokenizer->first);
    while (text.length > 0 && written.count < written.most) {
        const struct SpecialToken *special = NULL;
        int64_t end = 0;
        while (end < text.length && !(special = special_at(tokenizer, span_after(text, end))) &&
               (end < USUAL_PART_BYTES || text.bytes[end] != ' '))
            end++;
        tokenizer->cut(tokenizer, span_first(text, end), &written);
        if (special) token_ids_add(&written, special->id);
        text = span_after(text, end + (special ? special->text.length : 0));
    }
    ids[written.count] = tokenizer->last;
    return written.count + 1;
}
