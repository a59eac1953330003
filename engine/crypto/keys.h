/* A party's X25519 key pair, its fingerprint, and messages that only one other party can read.
 *
 * All in this folder is libsodium's and GMP's arithmetic, and draws from the system's random source. Whatever takes an
 * Error also takes untrusted input, and refuses it with the code "bad_message". */
#pragma once

#include "engine/base/error.h"

#include <stddef.h>
#include <stdint.h>

enum { KEY_BYTES = 32, SEAL_OVERHEAD = 40 };

typedef struct {
    uint8_t bytes[KEY_BYTES];
} PublicKey;

/* Plain bytes, so it can be stored as it is. */
typedef struct {
    PublicKey public_key;
    uint8_t secret[KEY_BYTES];
} KeyPair;

/* The SHA-256 of a public key, in lower-case hexadecimal. */
typedef struct {
    char text[65];
} Fingerprint;

/* engine_start calls it. */
void crypto_start(void);
void crypto_random(void *bytes, size_t length);
void crypto_erase(void *bytes, size_t length);

KeyPair key_pair_generate(void);
Fingerprint key_fingerprint(const PublicKey *key);
/* The key that two parties, and nobody else, derive for one purpose and context. */
bool key_agree(const KeyPair *own, const PublicKey *peer, const char *purpose, const void *context,
               size_t context_length, uint8_t key[KEY_BYTES], Error *error);

/* Encrypts `length` bytes into `length + SEAL_OVERHEAD`, and proves who did. So whoever carries them can neither read
 * them nor put others in their place. Both sides must name the same `context`, such as the job's id. */
bool seal(const KeyPair *own, const PublicKey *recipient, const char *context, const void *message, size_t length,
          void *sealed, Error *error);
/* `length` is the message's, as above. */
bool unseal(const KeyPair *own, const PublicKey *sender, const char *context, const void *sealed, size_t length,
            void *message, Error *error);
