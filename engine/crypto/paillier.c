/* Keys, and single integers. Every power whose base or exponent is secret is mpz_powm_sec's.
 *
 * With the secret key, both directions work modulo p² and q², and join the halves by the Chinese remainder theorem
 * (section 7 of Paillier's paper). The ciphertexts are distributed exactly as those of the public key. */
#include "engine/crypto/paillier_integers.h"

#include <assert.h>
#include <sodium.h>

/* GMP runs a Baillie–PSW test, and then this many less 24 rounds of Miller–Rabin. */
enum { PRIME_BITS = PAILLIER_BITS / 2, PRIMALITY_ROUNDS = 30 };

void integer_erase(mpz_t *integer) {
    sodium_memzero((*integer)->_mp_d, (size_t)(*integer)->_mp_alloc * sizeof(mp_limb_t));
    mpz_clear(*integer);
}

void integer_read(mpz_t integer, const void *bytes, size_t length) {
    mpz_import(integer, length, -1, 1, 0, 0, bytes);
}

void integer_write(const mpz_t integer, void *bytes, size_t length) {
    assert(mpz_sgn(integer) >= 0 && mpz_sizeinbase(integer, 2) <= 8 * length);
    memset(bytes, 0, length);
    mpz_export(bytes, NULL, -1, 1, 0, 0, integer);
}

/* Uniform from 1 to bound − 1, but for a bias of 2^−128. */
static void draw_below(mpz_t random, const mpz_t bound) {
    uint8_t bytes[PAILLIER_BITS / 8 + 16];
    do {
        randombytes_buf(bytes, sizeof bytes);
        integer_read(random, bytes, sizeof bytes);
        mpz_mod(random, random, bound);
    } while (mpz_sgn(random) == 0);
    sodium_memzero(bytes, sizeof bytes);
}

/* Its two top bits are set, so that the product of two has every bit. */
static void draw_prime(uint8_t bytes[PRIME_BITS / 8]) {
    INTEGER(candidate);
    do {
        randombytes_buf(bytes, PRIME_BITS / 8);
        bytes[0] |= 1;
        bytes[PRIME_BITS / 8 - 1] |= 0xc0;
        integer_read(candidate, bytes, PRIME_BITS / 8);
    } while (!mpz_probab_prime_p(candidate, PRIMALITY_ROUNDS));
}

PaillierSecret paillier_generate(void) {
    PaillierSecret secret;
    draw_prime(secret.p);
    draw_prime(secret.q);
    return secret;
}

static void release_integer(void *integer) {
    integer_erase(integer);
}

static PaillierKey *create_key(Arena *arena) {
    PaillierKey *key = ARENA_NEW(arena, PaillierKey);
    mpz_ptr integers[] = {key->n,       key->n_squared, key->p.prime,   key->p.square,
                          key->p.order, key->p.factor,  key->q.prime,   key->q.square,
                          key->q.order, key->q.factor,  key->p_inverse, key->p_squared_inverse};
    for (size_t i = 0; i < COUNT_OF(integers); i++) {
        mpz_init(integers[i]);
        arena_defer(arena, release_integer, integers[i]);
    }
    return key;
}

static PaillierKey *refuse_key(Error *error) {
    error_set(error, ERROR_INVALID, "bad_message", "that is not a Paillier key of %d bits", PAILLIER_BITS);
    return NULL;
}

static PaillierKey *finish_key(PaillierKey *key, Error *error) {
    if (mpz_sizeinbase(key->n, 2) != PAILLIER_BITS || mpz_even_p(key->n)) return refuse_key(error);
    mpz_mul(key->n_squared, key->n, key->n);
    return key;
}

PaillierKey *paillier_open_public(const PaillierPublic *public_key, Arena *arena, Error *error) {
    PaillierKey *key = create_key(arena);
    integer_read(key->n, public_key->n, sizeof public_key->n);
    return finish_key(key, error);
}

/* With g = n + 1, h is the inverse of minus the other prime. */
static bool complete_factor(PrimeFactor *own, const mpz_t other) {
    if (!mpz_probab_prime_p(own->prime, 1)) return false;
    mpz_mul(own->square, own->prime, own->prime);
    mpz_sub_ui(own->order, own->prime, 1);
    mpz_neg(own->factor, other);
    return mpz_invert(own->factor, own->factor, own->prime);
}

PaillierKey *paillier_open_secret(const PaillierSecret *secret_key, Arena *arena, Error *error) {
    PaillierKey *key = create_key(arena);
    key->has_secret = true;
    integer_read(key->p.prime, secret_key->p, sizeof secret_key->p);
    integer_read(key->q.prime, secret_key->q, sizeof secret_key->q);
    mpz_mul(key->n, key->p.prime, key->q.prime);
    if (!finish_key(key, error)) return NULL;
    if (!complete_factor(&key->p, key->q.prime) || !complete_factor(&key->q, key->p.prime)) return refuse_key(error);
    mpz_invert(key->p_inverse, key->p.prime, key->q.prime);
    mpz_invert(key->p_squared_inverse, key->p.square, key->q.square);
    return key;
}

PaillierPublic paillier_public(const PaillierKey *key) {
    PaillierPublic public_key;
    integer_write(key->n, public_key.n, sizeof public_key.n);
    return public_key;
}

void paillier_multiply(const PaillierKey *key, mpz_t product, const mpz_t factor) {
    mpz_mul(product, product, factor);
    mpz_tdiv_r(product, product, key->n_squared);
}

bool ciphertext_read(const PaillierKey *key, const Ciphertext *ciphertext, mpz_t integer) {
    integer_read(integer, ciphertext->bytes, sizeof ciphertext->bytes);
    return mpz_sgn(integer) > 0 && mpz_cmp(integer, key->n_squared) < 0;
}

bool ciphertext_refuse(Error *error) {
    return error_set(error, ERROR_INVALID, "bad_message", "a ciphertext is not one of this job's Paillier key");
}

/* Makes `low` the number that is `low` modulo a and `high` modulo b. */
static void join_remainders(mpz_t low, mpz_t high, const mpz_t a, const mpz_t b, const mpz_t a_inverse) {
    mpz_sub(high, high, low);
    mpz_mul(high, high, a_inverse);
    mpz_mod(high, high, b);
    mpz_addmul(low, high, a);
}

/* Multiplies an encryption of zero by gᵐ, which is 1 + n·m. */
static void add_plaintext(const PaillierKey *key, mpz_t ciphertext, const mpz_t plaintext) {
    INTEGER(power);
    mpz_mod(power, plaintext, key->n);
    mpz_mul(power, power, key->n);
    mpz_add_ui(power, power, 1);
    paillier_multiply(key, ciphertext, power);
}

void paillier_encrypt_with(const PaillierKey *key, const mpz_t plaintext, const mpz_t random, mpz_t ciphertext) {
    mpz_powm_sec(ciphertext, random, key->n, key->n_squared);
    add_plaintext(key, ciphertext, plaintext);
}

/* rⁿ mod p² is sᵖ mod p² for s = r^q mod p, which is as uniform as r is. So s is drawn instead. */
static void draw_residue(const PrimeFactor *factor, mpz_t residue) {
    draw_below(residue, factor->prime);
    mpz_powm_sec(residue, residue, factor->prime, factor->square);
}

void paillier_encrypt_integer(const PaillierKey *key, const mpz_t plaintext, mpz_t ciphertext) {
    INTEGER(random);
    if (!key->has_secret) {
        draw_below(random, key->n);
        paillier_encrypt_with(key, plaintext, random, ciphertext);
        return;
    }
    draw_residue(&key->p, ciphertext);
    draw_residue(&key->q, random);
    join_remainders(ciphertext, random, key->p.square, key->q.square, key->p_squared_inverse);
    add_plaintext(key, ciphertext, plaintext);
}

/* L(c^(p−1) mod p²)·h mod p, where L(x) = (x − 1) / p. */
static bool decrypt_half(const PrimeFactor *factor, const mpz_t ciphertext, mpz_t half) {
    mpz_powm_sec(half, ciphertext, factor->order, factor->square);
    if (mpz_sgn(half) == 0) return false;
    mpz_tdiv_q(half, half, factor->prime);
    mpz_mul(half, half, factor->factor);
    mpz_mod(half, half, factor->prime);
    return true;
}

bool paillier_decrypt_integer(const PaillierKey *key, const mpz_t ciphertext, mpz_t plaintext) {
    assert(key->has_secret);
    INTEGER(high);
    if (!decrypt_half(&key->q, ciphertext, high) || !decrypt_half(&key->p, ciphertext, plaintext)) return false;
    join_remainders(plaintext, high, key->p.prime, key->q.prime, key->p_inverse);
    return true;
}
