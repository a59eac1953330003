/* Secure aggregation by pairwise masks (Bonawitz et al., "Practical secure aggregation for privacy-preserving machine
 * learning", 2017, section 4.0.1). Each two parties expand a common key with ChaCha20; one adds that to its words and
 * the other subtracts it. So the masks cancel in the sum of all parties' words, and in no smaller one. A party that is
 * down is waited for, so the paper's secret sharing is not needed.
 *
 * A mask that hid two different vectors would give away their difference. So a sum's masks depend on a nonce from every
 * party, and a party uses each of its nonces once. To repeat a sum, collect the new nonces and have all mask again. */
#pragma once

#include "engine/crypto/fixed_point.h"
#include "engine/crypto/keys.h"

typedef struct {
    uint8_t bytes[16];
} Nonce;

typedef struct {
    PublicKey key;
    Nonce nonce;
} Addend;

Nonce nonce_generate(void);

/* Masks the words in place. `addends` are all the parties of the sum, this one among them, in an order that all agree
 * on. It refuses a sum with no other party or with one twice, and with the code "stale_nonce" one that does not have
 * `*unused`. It then replaces `*unused`: if that is kept on disk, save it before the words leave. */
bool mask_words(const KeyPair *own, Nonce *unused, const Addend *addends, int addend_count, FixedFormat format,
                void *words, int64_t count, Error *error);
