/* Paillier's cryptosystem (1999) with g = n + 1 and a modulus of 2,048 bits, for 112 bits of security. The product of
 * two ciphertexts decrypts to the sum of their plaintexts. */
#pragma once

#include "engine/base/team.h"
#include "engine/crypto/fixed_point.h"

enum { PAILLIER_BITS = 2048 };

/* These three are plain little-endian bytes, to be stored, sealed or sent as they are. */
typedef struct {
    uint8_t n[PAILLIER_BITS / 8];
} PaillierPublic;

typedef struct {
    uint8_t p[PAILLIER_BITS / 16], q[PAILLIER_BITS / 16];
} PaillierSecret;

typedef struct {
    uint8_t bytes[PAILLIER_BITS / 4];
} Ciphertext;

/* It never changes, and any number of threads may use it. */
typedef struct PaillierKey PaillierKey;

PaillierSecret paillier_generate(void);
PaillierKey *paillier_open_public(const PaillierPublic *key, Arena *arena, Error *error);
PaillierKey *paillier_open_secret(const PaillierSecret *key, Arena *arena, Error *error);
PaillierPublic paillier_public(const PaillierKey *key);

/* Vectors are packed: a ciphertext holds 63 words of 4 bytes, 31 of 8, or 7 wide ones. fixed_encode has left each word
 * the room that its sum needs. This is the number of ciphertexts that `count` words take. */
int64_t paillier_packed_count(FixedFormat format, int64_t count);
/* With a secret key it takes a quarter of the time. A team may be NULL. */
void paillier_encrypt(const PaillierKey *key, FixedFormat format, const void *words, int64_t count,
                      Ciphertext *ciphertexts, Team *team);
/* Adds `ciphertext_count` ciphertexts to as many others. */
bool paillier_add(const PaillierKey *key, Ciphertext *sum, const Ciphertext *ciphertexts, int64_t ciphertext_count,
                  Error *error);
/* It needs a secret key. `count` is of words. What was encrypted under another key is refused. */
bool paillier_decrypt(const PaillierKey *key, FixedFormat format, const Ciphertext *ciphertexts, int64_t count,
                      void *words, Team *team, Error *error);
