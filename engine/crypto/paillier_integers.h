/* Inside this folder: Paillier's cryptosystem on GMP's integers, for the packings that are built on it. */
#pragma once

#include "engine/crypto/paillier.h"

#include <gmp.h>

typedef struct {
    mpz_t prime, square;
    mpz_t order;  /* prime − 1 */
    mpz_t factor; /* h in section 7 of Paillier's paper */
} PrimeFactor;

struct PaillierKey {
    mpz_t n, n_squared;
    bool has_secret;
    PrimeFactor p, q;
    mpz_t p_inverse, p_squared_inverse; /* modulo q and q² */
};

/* A local integer, zero at first, that is erased and freed when its block ends. */
#define INTEGER(name)                                   \
    __attribute__((cleanup(integer_erase))) mpz_t name; \
    mpz_init(name)
void integer_erase(mpz_t *integer);

void integer_read(mpz_t integer, const void *bytes, size_t length);
/* It must fit, and not be negative. */
void integer_write(const mpz_t integer, void *bytes, size_t length);
/* product = product·factor mod n², which adds their plaintexts. */
void paillier_multiply(const PaillierKey *key, mpz_t product, const mpz_t factor);

/* False if it is not between 0 and n². */
bool ciphertext_read(const PaillierKey *key, const Ciphertext *ciphertext, mpz_t integer);
/* Sets the error for a ciphertext that cannot be this key's, and returns false. */
bool ciphertext_refuse(Error *error);

/* (1 + n·plaintext)·randomⁿ mod n². The plaintext is taken modulo n. */
void paillier_encrypt_with(const PaillierKey *key, const mpz_t plaintext, const mpz_t random, mpz_t ciphertext);
void paillier_encrypt_integer(const PaillierKey *key, const mpz_t plaintext, mpz_t ciphertext);
/* The plaintext is from 0 to n − 1. False if the ciphertext shares a factor with n. */
bool paillier_decrypt_integer(const PaillierKey *key, const mpz_t ciphertext, mpz_t plaintext);
