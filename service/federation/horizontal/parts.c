#include "service/federation/horizontal/parts.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/spec/spec.h"

static bool unite(Combiner *combiner, const Message *parts, Message *result, Arena *arena, Error *error) {
    json_t *all = json_array();
    json_object_set_new(result->fields, "items", all);
    NameMap seen = {0};
    for (combiner->culprit = 0; combiner->culprit < combiner->party_count; combiner->culprit++) {
        const json_t *items = json_object_get(parts[combiner->culprit].fields, "items");
        if (!json_is_array(items)) return message_refuse(error, "its part of a union has no items");
        for (size_t i = 0; i < json_array_size(items); i++) {
            SCOPED char *text = json_to_text(json_array_get(items, i));
            if (name_map_add(&seen, arena, text, 0)) json_array_append(all, json_array_get(items, i));
        }
    }
    return true;
}

static bool open_key(Combiner *combiner, const Message *part, Error *error) {
    PaillierPublic modulus;
    if (combiner->key) return true;
    if (!hex_from_json(json_object_get(part->fields, "modulus"), &modulus, sizeof modulus))
        return message_refuse(error, "its encrypted part has no public key");
    combiner->key = paillier_open_public(&modulus, combiner->arena, error);
    return combiner->key != NULL;
}

static bool add(Combiner *combiner, const Message *parts, Message *result, Arena *arena, Error *error) {
    const json_t *step = json_object_get(parts->fields, "step");
    int64_t count = json_integer_at(step, "count"), word_bytes = json_integer_at(step, "word_bytes");
    bool is_encrypted = combiner->aggregation == AGGREGATION_PAILLIER;
    combiner->culprit = 0;
    if ((word_bytes != sizeof(int32_t) && word_bytes != sizeof(int64_t) && word_bytes != FIXED_WIDE) || count < 1 ||
        count > (int64_t)parts->length)
        return message_refuse(error, "its part of a sum has no such words");
    FixedFormat format = {(int)word_bytes};
    int64_t packed = paillier_packed_count(format, count);
    size_t length = is_encrypted ? (size_t)packed * sizeof(Ciphertext) : (size_t)(count * word_bytes);
    for (; combiner->culprit < combiner->party_count; combiner->culprit++)
        if (parts[combiner->culprit].length != length)
            return message_refuse(error, "its part of a sum has %zu bytes, not %zu", parts[combiner->culprit].length,
                                  length);
    combiner->culprit = 0;
    void *sum = arena_try_alloc(arena, (int64_t)length, 1, error);
    if (!sum || (is_encrypted && !open_key(combiner, parts, error))) return false;
    result->payload = memcpy(sum, parts->payload, length);
    result->length = length;
    for (combiner->culprit = 1; combiner->culprit < combiner->party_count; combiner->culprit++) {
        const void *words = parts[combiner->culprit].payload;
        if (!is_encrypted)
            fixed_add(format, sum, words, count);
        else if (!paillier_add(combiner->key, sum, words, packed, error))
            return false;
    }
    return true;
}

bool parts_combine(Combiner *combiner, const Message *parts, Message *result, Arena *arena, Error *error) {
    const json_t *step = json_object_get(parts->fields, "step");
    for (combiner->culprit = 1; combiner->culprit < combiner->party_count; combiner->culprit++)
        if (!json_equal(json_object_get(parts[combiner->culprit].fields, "step"), step))
            return error_set(error, ERROR_INVALID, "out_of_step",
                             "it is at another step than the first party; run one version of traind at all, and name "
                             "the job's task, features and model");
    const char *kind = json_text_at(step, "kind");
    *result = (Message){0};
    if (text_equals(kind, "done")) return true;
    result->fields = arena_keep_json(arena, json_object());
    if (text_equals(kind, "union")) return unite(combiner, parts, result, arena, error);
    if (text_equals(kind, "sum")) return add(combiner, parts, result, arena, error);
    combiner->culprit = 0;
    return message_refuse(error, "its step is of no known kind");
}
