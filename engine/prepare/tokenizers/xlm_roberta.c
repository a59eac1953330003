/* XLM-RoBERTa's tokenizer: SentencePiece's pieces, numbered as fairseq did. There, <s> is 0 and padding is 1. Here
 * those two change places, as do their rows of the model's table. */
#include "engine/prepare/tokenizers/tokenizer.h"

#include "engine/base/memory.h"
#include "engine/data/sentencepiece.h"

#include <nettle/base64.h>

enum { PADDING_ID, FIRST_ID, LAST_ID, UNKNOWN_ID };

static void cut_line(const Tokenizer *tokenizer, Span text, TokenIds *ids) {
    int32_t *id = ids->items + ids->count;
    ids->count += sentencepiece_encode(tokenizer->own, text.bytes, (size_t)text.length, id, ids->most - ids->count);
    for (; id < ids->items + ids->count; id++)
        *id = *id == sentencepiece_unknown_id(tokenizer->own) ? UNKNOWN_ID : *id + 1;
}

/* The reference splits at Unicode's white space. SentencePiece's rules make a space of all of it but U+0085. */
static void cut(const Tokenizer *tokenizer, Span text, TokenIds *ids) {
    static const char NEXT_LINE[] = "\xc2\x85";
    for (const char *line = text.bytes, *end = line + text.length; line < end && ids->count < ids->most;) {
        const char *found = memmem(line, (size_t)(end - line), NEXT_LINE, strlen(NEXT_LINE));
        cut_line(tokenizer, (Span){line, (found ? found : end) - line}, ids);
        line = found ? found + strlen(NEXT_LINE) : end;
    }
}

/* NULL if it is not base64, or is no sound model. */
static SentencePiece *open_model(const char *text) {
    size_t length = BASE64_DECODE_LENGTH(strlen(text));
    SCOPED char *bytes = memory_alloc(length + 1, 1);
    struct base64_decode_ctx decoder;
    base64_decode_init(&decoder);
    bool is_sound = base64_decode_update(&decoder, &length, (uint8_t *)bytes, strlen(text), text) &&
                    sentencepiece_rules_are_sound((Span){bytes, (int64_t)length});
    return is_sound ? sentencepiece_open(bytes, length) : NULL;
}

bool xlm_roberta_open(Tokenizer *tokenizer, const json_t *record, Arena *arena) {
    SentencePiece *model = json_text_at(record, "model") ? open_model(json_text_at(record, "model")) : NULL;
    if (!model) return false;
    arena_defer(arena, sentencepiece_close, model);
    int32_t mask_id = sentencepiece_count(model) + 1;
    *tokenizer = (Tokenizer){cut,
                             model,
                             mask_id + 1,
                             FIRST_ID,
                             LAST_ID,
                             UNKNOWN_ID,
                             {{SPAN("<pad>"), PADDING_ID},
                              {SPAN("<s>"), FIRST_ID},
                              {SPAN("</s>"), LAST_ID},
                              {SPAN("<unk>"), UNKNOWN_ID},
                              {SPAN("<mask>"), mask_id}},
                             5};
    return mask_id > UNKNOWN_ID && mask_id < MOST_TOKEN_IDS;
}
