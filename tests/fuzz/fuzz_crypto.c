/* What the cryptography takes from another service: keys, points, ciphertexts, masked words and seals. The first byte
 * says which. Each is taken, or refused as a bad message. */
/* Needs: engine/crypto/[a-z]*.c */
#include "tests/fuzz/fuzz.h"

#include "engine/base/text.h"
#include "engine/crypto/inner_products.h"
#include "engine/crypto/intersection.h"
#include "engine/crypto/masks.h"

typedef union {
    PaillierPublic public_key;
    PaillierSecret secret_key;
    Ciphertext ciphertexts[2];
    InnerWord words[2];
    PsiPoint point;
    Addend addends[3];
    struct {
        PublicKey sender;
        uint8_t bytes[8 + SEAL_OVERHEAD];
    } sealed;
} Received;

static Arena lasting;
static PaillierKey *key;
static KeyPair pair;

/* A power takes milliseconds, so only one value of the first byte leads to each. */
static bool take(uint8_t kind, Received *received, Arena *arena, Error *error) {
    uint64_t word = 0;
    InnerWord masked;
    if (kind == 'd') return paillier_decrypt(key, (FixedFormat){8, 0}, received->ciphertexts, 1, &word, NULL, error);
    if (kind == 'i') return inner_decrypt(key, received->ciphertexts, 1, &masked, NULL, error);
    if (kind == 'm') {
        InnerColumns column = {1, 1, (int64_t[]){0, 1}, &(InnerEntry){0, -5}};
        return inner_multiply(key, received->ciphertexts, column, received->ciphertexts + 1, &masked, NULL, error);
    }
    Nonce nonce = received->addends->nonce;
    switch (kind % 7) {
    case 0: return paillier_open_public(&received->public_key, arena, error);
    case 1: return paillier_open_secret(&received->secret_key, arena, error);
    case 2: return paillier_add(key, received->ciphertexts, received->ciphertexts + 1, 1, error);
    case 3: return inner_unmask(received->words, received->words + 1, 1, &(double){0}, error);
    case 4: return psi_evaluate(&(PsiSecret){{7}}, &received->point, 1, &received->point, NULL, error);
    case 5: return unseal(&pair, &received->sealed.sender, "job", received->sealed.bytes, sizeof word, &word, error);
    default:
        received->addends->key = pair.public_key;
        return mask_words(&pair, &nonce, received->addends, 3, (FixedFormat){8, 0}, &word, 1, error);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    Error error = {0};
    if (!key) {
        crypto_start();
        PaillierSecret secret = paillier_generate();
        key = paillier_open_secret(&secret, &lasting, &error);
        pair = key_pair_generate();
    }
    if (length < 2) return 0;
    Received received;
    for (size_t i = 0; i < sizeof received; i++)
        ((uint8_t *)&received)[i] = bytes[1 + i % (length - 1)];
    SCOPED_ARENA arena = {0};
    if (take(bytes[0], &received, &arena, &error) == text_equals(error.code, "bad_message")) abort();
    return 0;
}
