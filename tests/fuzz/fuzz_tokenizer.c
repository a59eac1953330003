/* A tokenizer's record, a NUL, and a text for it. What is no JSON is tried as a SentencePiece file instead. */
#include "tests/fuzz/fuzz.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/prepare/tokenizers/tokenizer.h"

#include <nettle/base64.h>

enum { MOST_IDS = 24 };

static void encode(const json_t *record, Span given) {
    SCOPED_ARENA arena = {0};
    const Tokenizer *tokenizer = tokenizer_open(record, &arena);
    if (!tokenizer) return;
    Span text = span_copy(given, &arena);
    text_repair_utf8((char *)text.bytes, (size_t)text.length);
    int32_t ids[MOST_IDS];
    int64_t count = tokenizer_encode(tokenizer, span_of(text.bytes), ids, MOST_IDS);
    if (count < 2 || count > MOST_IDS || ids[0] != tokenizer->first || ids[count - 1] != tokenizer->last) abort();
    for (int64_t i = 0; i < count; i++)
        if (ids[i] < 0 || ids[i] >= tokenizer->id_count) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    size_t record_length = strnlen((const char *)bytes, length);
    json_auto_t *record = json_loadb((const char *)bytes, record_length, 0, NULL);
    if (record) {
        encode(record, span_after(FUZZ_INPUT, (int64_t)(record_length + (record_length < length))));
        return 0;
    }
    SCOPED char *text = memory_alloc(BASE64_ENCODE_RAW_LENGTH(length) + 1, 1);
    base64_encode_raw(text, length, bytes);
    record = json_pack("{s:s, s:s}", "type", "sentencepiece", "model", text);
    encode(record, SPAN("my  café ① <s> was refused"));
    return 0;
}
