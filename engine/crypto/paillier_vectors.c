/* Vectors of words, packed as the digits of one integer: Σ word[i]·2^(i·bits), with each word signed (Bianchi, Piva and
 * Barni, "Composite signal representation for fast and storage-efficient processing of encrypted signals", 2010). The
 * sum of such integers has the sums as its digits, and no carry that would say more. Packing leaves the cryptosystem,
 * and so its security, as it is. */
#include "engine/crypto/paillier_integers.h"
#include "engine/crypto/parallel.h"

/* At least 32 bits of a plaintext stay zero, by which a ciphertext of another key is known. */
enum { PACKED_BYTES = PAILLIER_BITS / 8 - 4 };

typedef struct {
    const PaillierKey *key;
    FixedFormat format;
    int64_t count;
    uint8_t *words;
    Ciphertext *ciphertexts;
} PackedVector;

static int64_t words_per_ciphertext(FixedFormat format) {
    return PACKED_BYTES / format.bytes;
}

int64_t paillier_packed_count(FixedFormat format, int64_t count) {
    return size_divide_up(count, words_per_ciphertext(format));
}

/* The words of one ciphertext. */
static uint8_t *find_words(const PackedVector *vector, int64_t index, size_t *length) {
    int64_t each = words_per_ciphertext(vector->format), first = index * each;
    *length = (size_t)(size_min(each, vector->count - first) * vector->format.bytes);
    return vector->words + first * vector->format.bytes;
}

/* Each word's top bit. Flipping it adds half the word's range, which makes a signed word an ordinary digit. */
static void set_sign_bits(mpz_t signs, FixedFormat format, size_t length) {
    for (size_t end = (size_t)format.bytes; end <= length; end += (size_t)format.bytes)
        mpz_setbit(signs, 8 * end - 1);
}

static bool encrypt_one(const void *context, int64_t index) {
    const PackedVector *vector = context;
    size_t length;
    const uint8_t *words = find_words(vector, index, &length);
    INTEGER(signs);
    INTEGER(plaintext);
    INTEGER(ciphertext);
    set_sign_bits(signs, vector->format, length);
    integer_read(plaintext, words, length);
    mpz_xor(plaintext, plaintext, signs);
    mpz_sub(plaintext, plaintext, signs);
    paillier_encrypt_integer(vector->key, plaintext, ciphertext);
    integer_write(ciphertext, &vector->ciphertexts[index], sizeof(Ciphertext));
    return true;
}

void paillier_encrypt(const PaillierKey *key, FixedFormat format, const void *words, int64_t count,
                      Ciphertext *ciphertexts, Team *team) {
    PackedVector vector = {key, format, count, (uint8_t *)words, ciphertexts};
    parallel_for(team, paillier_packed_count(format, count), encrypt_one, &vector);
}

bool paillier_add(const PaillierKey *key, Ciphertext *sum, const Ciphertext *ciphertexts, int64_t ciphertext_count,
                  Error *error) {
    INTEGER(total);
    INTEGER(addend);
    for (int64_t i = 0; i < ciphertext_count; i++) {
        if (!ciphertext_read(key, &sum[i], total) || !ciphertext_read(key, &ciphertexts[i], addend))
            return ciphertext_refuse(error);
        paillier_multiply(key, total, addend);
        integer_write(total, &sum[i], sizeof(Ciphertext));
    }
    return true;
}

static bool decrypt_one(const void *context, int64_t index) {
    const PackedVector *vector = context;
    size_t length;
    uint8_t *words = find_words(vector, index, &length);
    INTEGER(signs);
    INTEGER(plaintext);
    INTEGER(ciphertext);
    if (!ciphertext_read(vector->key, &vector->ciphertexts[index], ciphertext) ||
        !paillier_decrypt_integer(vector->key, ciphertext, plaintext))
        return false;
    set_sign_bits(signs, vector->format, length);
    mpz_add(plaintext, plaintext, signs);
    mpz_mod(plaintext, plaintext, vector->key->n);
    if (mpz_sizeinbase(plaintext, 2) > 8 * length) return false;
    mpz_xor(plaintext, plaintext, signs);
    integer_write(plaintext, words, length);
    return true;
}

bool paillier_decrypt(const PaillierKey *key, FixedFormat format, const Ciphertext *ciphertexts, int64_t count,
                      void *words, Team *team, Error *error) {
    PackedVector vector = {key, format, count, words, (Ciphertext *)ciphertexts};
    return parallel_for(team, paillier_packed_count(format, count), decrypt_one, &vector) || ciphertext_refuse(error);
}
