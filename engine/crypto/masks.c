#include "engine/crypto/masks.h"

#include "engine/base/memory.h"

#include <sodium.h>
#include <string.h>

/* The words and their masks pass through the first-level cache together. */
enum { CHUNK_BYTES = 8192 };

typedef struct {
    uint8_t key[KEY_BYTES];
    bool is_added;
} PairMask;

Nonce nonce_generate(void) {
    Nonce nonce;
    randombytes_buf(&nonce, sizeof nonce);
    return nonce;
}

/* This party's place among the addends, or -1. */
static int find_own_place(const KeyPair *own, const Nonce *unused, const Addend *addends, int count, Error *error) {
    int place = -1;
    for (int i = 0; i < count; i++) {
        if (memcmp(&addends[i].key, &own->public_key, KEY_BYTES) == 0) place = i;
        for (int earlier = 0; earlier < i; earlier++)
            if (memcmp(&addends[i].key, &addends[earlier].key, KEY_BYTES) == 0)
                error_set(error, ERROR_INVALID, "bad_message", "the sum has one party twice");
    }
    if (place < 0)
        error_set(error, ERROR_INVALID, "bad_message", "the sum does not have this party's key");
    else if (count < 2)
        error_set(error, ERROR_INVALID, "bad_message", "the sum has no other party, so it would hide nothing");
    else if (memcmp(&addends[place].nonce, unused, sizeof *unused) != 0)
        error_set(error, ERROR_CONFLICT, "stale_nonce", "the sum has a nonce that this party has used already");
    return error_is_set(error) ? -1 : place;
}

/* Each chunk is a ChaCha20 stream of its own, with its offset as the nonce. */
static void apply_masks(const PairMask *masks, int mask_count, FixedFormat format, char *words, int64_t bytes) {
    _Alignas(CACHE_LINE) uint8_t stream[CHUNK_BYTES];
    static const uint8_t ZEROS[CHUNK_BYTES];
    for (int64_t offset = 0; offset < bytes; offset += CHUNK_BYTES) {
        int64_t length = size_min(CHUNK_BYTES, bytes - offset);
        for (const PairMask *mask = masks; mask < masks + mask_count; mask++) {
            crypto_stream_chacha20_xor(stream, ZEROS, (size_t)length, (const uint8_t *)&offset, mask->key);
            if (mask->is_added)
                fixed_add(format, words + offset, stream, length / format.bytes);
            else
                fixed_subtract(format, words + offset, stream, length / format.bytes);
        }
    }
    sodium_memzero(stream, sizeof stream);
}

bool mask_words(const KeyPair *own, Nonce *unused, const Addend *addends, int addend_count, FixedFormat format,
                void *words, int64_t count, Error *error) {
    int place = find_own_place(own, unused, addends, addend_count, error);
    if (place < 0) return false;
    SCOPED PairMask *masks = memory_alloc((size_t)addend_count, sizeof *masks);
    int mask_count = 0;
    for (int i = 0; i < addend_count && !error_is_set(error); i++) {
        if (i == place) continue;
        PairMask *mask = &masks[mask_count++];
        mask->is_added = place < i;
        key_agree(own, &addends[i].key, "traind mask", addends, (size_t)addend_count * sizeof *addends, mask->key,
                  error);
    }
    if (!error_is_set(error)) {
        *unused = nonce_generate();
        apply_masks(masks, mask_count, format, words, count * format.bytes);
    }
    sodium_memzero(masks, (size_t)addend_count * sizeof *masks);
    return !error_is_set(error);
}
