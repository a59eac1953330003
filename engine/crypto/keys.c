#include "engine/crypto/keys.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(SEAL_OVERHEAD == crypto_secretbox_NONCEBYTES + crypto_secretbox_MACBYTES, "a nonce and a tag");

void crypto_start(void) {
    if (sodium_init() < 0) abort();
}

void crypto_random(void *bytes, size_t length) {
    randombytes_buf(bytes, length);
}

void crypto_erase(void *bytes, size_t length) {
    sodium_memzero(bytes, length);
}

KeyPair key_pair_generate(void) {
    KeyPair pair;
    crypto_box_keypair(pair.public_key.bytes, pair.secret);
    return pair;
}

Fingerprint key_fingerprint(const PublicKey *key) {
    uint8_t hash[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(hash, key->bytes, sizeof key->bytes);
    Fingerprint fingerprint;
    sodium_bin2hex(fingerprint.text, sizeof fingerprint.text, hash, sizeof hash);
    return fingerprint;
}

/* Keyed BLAKE2b of both public keys, the lesser first, since several pairs of keys share each X25519 secret. */
bool key_agree(const KeyPair *own, const PublicKey *peer, const char *purpose, const void *context,
               size_t context_length, uint8_t key[KEY_BYTES], Error *error) {
    uint8_t common[crypto_scalarmult_BYTES];
    if (crypto_scalarmult(common, own->secret, peer->bytes) != 0)
        return error_set(error, ERROR_INVALID, "bad_message", "a party's public key is not a usable X25519 key");
    bool is_first = memcmp(&own->public_key, peer, KEY_BYTES) < 0;
    PublicKey pair[2] = {is_first ? own->public_key : *peer, is_first ? *peer : own->public_key};
    crypto_generichash_state hash;
    crypto_generichash_init(&hash, common, sizeof common, KEY_BYTES);
    crypto_generichash_update(&hash, (const uint8_t *)pair, sizeof pair);
    crypto_generichash_update(&hash, (const uint8_t *)purpose, strlen(purpose) + 1);
    crypto_generichash_update(&hash, context, context_length);
    crypto_generichash_final(&hash, key, KEY_BYTES);
    sodium_memzero(common, sizeof common);
    return true;
}

/* A random nonce, and then XSalsa20-Poly1305. */
bool seal(const KeyPair *own, const PublicKey *recipient, const char *context, const void *message, size_t length,
          void *sealed, Error *error) {
    uint8_t key[KEY_BYTES], *nonce = sealed;
    if (!key_agree(own, recipient, "traind seal", context, strlen(context), key, error)) return false;
    randombytes_buf(nonce, crypto_secretbox_NONCEBYTES);
    crypto_secretbox_easy(nonce + crypto_secretbox_NONCEBYTES, message, length, nonce, key);
    sodium_memzero(key, sizeof key);
    return true;
}

bool unseal(const KeyPair *own, const PublicKey *sender, const char *context, const void *sealed, size_t length,
            void *message, Error *error) {
    uint8_t key[KEY_BYTES];
    if (!key_agree(own, sender, "traind seal", context, strlen(context), key, error)) return false;
    const uint8_t *nonce = sealed, *box = nonce + crypto_secretbox_NONCEBYTES;
    bool is_genuine = crypto_secretbox_open_easy(message, box, length + crypto_secretbox_MACBYTES, nonce, key) == 0;
    sodium_memzero(key, sizeof key);
    return is_genuine || error_set(error, ERROR_INVALID, "bad_message",
                                   "a sealed message was changed, or is from another party or for another job");
}
