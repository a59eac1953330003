/* A SentencePiece file holds its rules of normalisation as a ready-made trie, whose offsets the library follows on
 * trust. Models are uploaded, and tokenise in the server, so every path through that trie is walked here first.
 *
 * The rules are the trie's size in bytes, the trie (darts-clone's double array), and the texts that its leaves name. */
#include "engine/prepare/tokenizers/tokenizer.h"

#include "engine/base/memory.h"

/* The library keeps so many matches at one place. */
enum { MOST_DEPTH = 32, BLOCK_UNITS = 256, MOST_UNITS_IN_TRIE = 1 << 18 };
/* In sentencepiece_model.proto. */
enum { NORMALIZER_FIELD = 3, DENORMALIZER_FIELD = 5, RULES_FIELD = 2 };
enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

static const uint32_t IS_VALUE = 1u << 31, HAS_LEAF = 1u << 8, HAS_LONG_OFFSET = 1u << 9;

static uint32_t unit_at(Span trie, uint32_t index) {
    uint32_t unit;
    memcpy(&unit, trie.bytes + index * sizeof unit, sizeof unit);
    return unit;
}

/* Marks the node's children, and returns whether they and its leaf lie inside. */
static bool visit_node(Span trie, Span texts, uint32_t node, bool *is_child) {
    uint32_t unit = unit_at(trie, node), base = node ^ (unit >> 10 << (unit & HAS_LONG_OFFSET ? 8 : 0));
    if (base >= trie.length / (int64_t)sizeof unit) return false;
    for (uint32_t byte = 0; byte < BLOCK_UNITS; byte++)
        is_child[base ^ byte] |= (unit_at(trie, base ^ byte) & (IS_VALUE | 0xFF)) == byte;
    return !(unit & HAS_LEAF) || (unit_at(trie, base) & ~IS_VALUE) < texts.length;
}

static bool is_sound_trie(Span trie, Span texts) {
    size_t count = (size_t)trie.length / sizeof(uint32_t);
    if (count == 0 || count % BLOCK_UNITS || count > MOST_UNITS_IN_TRIE) return false;
    SCOPED bool *levels = memory_alloc(MOST_DEPTH + 1, count); /* which nodes lie at each depth */
    levels[0] = true;
    for (bool *level = levels; level < levels + MOST_DEPTH * count; level += count)
        for (uint32_t node = 0; node < count; node++)
            if (level[node] && !visit_node(trie, texts, node, level + count)) return false;
    return !memchr(levels + MOST_DEPTH * count, true, count);
}

static bool are_sound_rules(Span rules) {
    if (rules.length <= (int64_t)sizeof(uint32_t)) return rules.length == 0;
    Span rest = span_after(rules, sizeof(uint32_t));
    int64_t trie_bytes = unit_at(rules, 0);
    return trie_bytes < rest.length && span_end(rest)[-1] == '\0' &&
           is_sound_trie(span_first(rest, trie_bytes), span_after(rest, trie_bytes));
}

/* Less its top bit; −1 if it is cut short. */
static int64_t take_varint(Span *rest) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && rest->length > 0; shift += 7) {
        uint8_t byte = (uint8_t)*rest->bytes;
        *rest = span_after(*rest, 1);
        value |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) return (int64_t)(value & INT64_MAX);
    }
    return -1;
}

/* Whether a protobuf message parses, and each of its fields with this number passes the check. */
static bool check_fields(Span message, int64_t number, bool (*check)(Span content)) {
    while (message.length > 0) {
        int64_t tag = take_varint(&message), length = -1;
        if (tag < 0 || tag > UINT32_MAX) return false;
        if (tag % 8 == WIRE_VARINT && take_varint(&message) >= 0) length = 0;
        if (tag % 8 == WIRE_BYTES) length = take_varint(&message);
        if (tag % 8 == WIRE_32_BITS) length = sizeof(uint32_t);
        if (tag % 8 == WIRE_64_BITS) length = sizeof(uint64_t);
        if (length < 0 || length > message.length) return false;
        if (tag == 8 * number + WIRE_BYTES && !check(span_first(message, length))) return false;
        message = span_after(message, length);
    }
    return true;
}

static bool is_sound_normalizer(Span normalizer) {
    return check_fields(normalizer, RULES_FIELD, are_sound_rules);
}

bool sentencepiece_rules_are_sound(Span file) {
    return check_fields(file, NORMALIZER_FIELD, is_sound_normalizer) &&
           check_fields(file, DENORMALIZER_FIELD, is_sound_normalizer);
}
