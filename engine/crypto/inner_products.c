/* Encrypting is what costs, so eight elements share a ciphertext, as the digits of v = Σ v[i]·Bⁱ with B = 2¹²⁸. Raising
 * it to x = Σ x[i]·B⁷⁻ⁱ multiplies two polynomials in B, and the middle one of their product's fifteen digits is
 * Σ v[i]·x[i]. That is the packed convolution of Bianchi, Piva and Barni ("Composite signal representation for fast and
 * storage-efficient processing of encrypted signals", 2010), and leaves Paillier's 112 bits of security as they are.
 *
 * The other digits are sums of v[i]·x[j], which neither side may see. Every digit gets a random mask 40 bits longer
 * than it can be, for a statistical security of 40 bits, and the key's holder gives back only the middle one. The masks
 * come in a new encryption, which also hides how the product was made from the holder's ciphertexts.
 *
 * The product over all ciphertexts is Pippenger's bucket method (1976) with signed digits. Its exponents are data and
 * not keys: like all training, it takes a time that depends on them. */
#include "engine/crypto/inner_products.h"

#include "engine/crypto/paillier_integers.h"
#include "engine/crypto/parallel.h"

#include <assert.h>
#include <sodium.h>

enum {
    SLOTS = INNER_ROWS_PER_CIPHERTEXT,
    DIGITS = 2 * SLOTS - 1,
    DIGIT_BITS = 8 * sizeof(InnerWord),
    PRODUCT_BITS = INNER_VECTOR_BITS + INNER_COLUMN_BITS + INNER_ROW_BITS,
    MASK_BITS = DIGIT_BITS - 2,
    MOST_WINDOW_BITS = 13,
};
_Static_assert(PRODUCT_BITS + 1 + 40 <= MASK_BITS && DIGITS * DIGIT_BITS < PAILLIER_BITS, "the digits fit");

int64_t inner_ciphertext_count(int64_t rows) {
    return size_divide_up(rows, SLOTS);
}

typedef struct {
    const PaillierKey *key;
    const int64_t *vector;
    int64_t rows;
    Ciphertext *ciphertexts;
} Encryption;

static bool encrypt_one(const void *context, int64_t index) {
    const Encryption *encryption = context;
    INTEGER(plaintext);
    INTEGER(element);
    INTEGER(ciphertext);
    for (int64_t row = size_min((index + 1) * SLOTS, encryption->rows) - 1; row >= index * SLOTS; row--) {
        assert(llabs(encryption->vector[row]) < INT64_C(1) << INNER_VECTOR_BITS);
        mpz_set_si(element, encryption->vector[row]);
        mpz_mul_2exp(plaintext, plaintext, DIGIT_BITS);
        mpz_add(plaintext, plaintext, element);
    }
    paillier_encrypt_integer(encryption->key, plaintext, ciphertext);
    integer_write(ciphertext, &encryption->ciphertexts[index], sizeof(Ciphertext));
    return true;
}

void inner_encrypt(const PaillierKey *key, const int64_t *vector, int64_t rows, Ciphertext *ciphertexts, Team *team) {
    parallel_for(team, inner_ciphertext_count(rows), encrypt_one, &(Encryption){key, vector, rows, ciphertexts});
}

typedef struct {
    mpz_t power, inverse;
} Base;

typedef struct {
    const PaillierKey *key;
    const Ciphertext *vector;
    InnerColumns columns;
    Base *bases;
    int window_bits, windows;
    Ciphertext *products;
    InnerWord *masks;
} Multiplication;

static bool read_base(const void *context, int64_t index) {
    const Multiplication *work = context;
    Base *base = &work->bases[index];
    return ciphertext_read(work->key, &work->vector[index], base->power) &&
           mpz_invert(base->inverse, base->power, work->key->n_squared);
}

/* Here zero stands for an empty product, to save the multiplications by one. */
static void accumulate(const PaillierKey *key, mpz_t product, const mpz_t factor) {
    if (mpz_sgn(factor) == 0) return;
    if (mpz_sgn(product) == 0)
        mpz_set(product, factor);
    else
        paillier_multiply(key, product, factor);
}

static void square(const PaillierKey *key, mpz_t product, int times) {
    for (int i = 0; i < times && mpz_sgn(product) != 0; i++)
        paillier_multiply(key, product, product);
}

/* Multiplies the product by each base to the power of one digit of its exponent. Digits are from −half to half − 1:
 * adding half to every digit makes them the ordinary ones of a positive number. The buckets start and end empty. */
static void add_window(const Multiplication *work, int64_t column, int slot, int window, mpz_t *buckets,
                       mpz_t product) {
    int bits = work->window_bits;
    int64_t half = INT64_C(1) << (bits - 1), bias = 0;
    for (int i = 0; i < work->windows; i++)
        bias += half << (i * bits);
    for (int64_t at = work->columns.starts[column]; at < work->columns.starts[column + 1]; at++) {
        InnerEntry entry = work->columns.entries[at];
        if (entry.row % SLOTS != slot) continue;
        int64_t digit = (((entry.value + bias) >> (window * bits)) & (2 * half - 1)) - half;
        const Base *base = &work->bases[entry.row / SLOTS];
        if (digit != 0) accumulate(work->key, buckets[llabs(digit) - 1], digit > 0 ? base->power : base->inverse);
    }
    INTEGER(running);
    for (int64_t bucket = half - 1; bucket >= 0; bucket--) {
        accumulate(work->key, running, buckets[bucket]);
        accumulate(work->key, product, running);
        mpz_set_ui(buckets[bucket], 0);
    }
}

/* Horner's rule, over the slots and within each over the windows. */
static void raise_to_column(const Multiplication *work, int64_t column, mpz_t product) {
    size_t bucket_count = (size_t)1 << (work->window_bits - 1);
    SCOPED mpz_t *buckets = memory_alloc(bucket_count, sizeof *buckets);
    for (size_t i = 0; i < bucket_count; i++)
        mpz_init(buckets[i]);
    for (int slot = 0; slot < SLOTS; slot++) {
        square(work->key, product, DIGIT_BITS - work->windows * work->window_bits);
        for (int window = work->windows - 1; window >= 0; window--) {
            square(work->key, product, work->window_bits);
            add_window(work, column, slot, window, buckets, product);
        }
    }
    for (size_t i = 0; i < bucket_count; i++)
        mpz_clear(buckets[i]);
}

/* A mask is MASK_BITS random bits under a set one, so a masked digit neither borrows nor carries. */
static bool multiply_one(const void *context, int64_t index) {
    const Multiplication *work = context;
    InnerWord masks[DIGITS];
    randombytes_buf(masks, sizeof masks);
    for (int digit = 0; digit < DIGITS; digit++)
        masks[digit].bytes[sizeof(InnerWord) - 1] = (masks[digit].bytes[sizeof(InnerWord) - 1] & 0x3f) | 0x40;
    work->masks[index] = masks[SLOTS - 1];
    INTEGER(plaintext);
    INTEGER(masked);
    INTEGER(product);
    integer_read(plaintext, masks, sizeof masks);
    sodium_memzero(masks, sizeof masks);
    paillier_encrypt_integer(work->key, plaintext, masked);
    raise_to_column(work, index, product);
    accumulate(work->key, masked, product);
    integer_write(masked, &work->products[index], sizeof(Ciphertext));
    return true;
}

bool inner_multiply(const PaillierKey *key, const Ciphertext *vector, InnerColumns columns, Ciphertext *products,
                    InnerWord *masks, Team *team, Error *error) {
    assert(columns.rows < INT64_C(1) << INNER_ROW_BITS);
    int64_t count = inner_ciphertext_count(columns.rows);
    SCOPED Base *bases = memory_try_alloc(count, sizeof *bases, error);
    if (!bases) return false;
    /* A window costs a multiplication for each base and each bucket, so there are about a quarter as many buckets. */
    int bits = 2;
    while (bits < MOST_WINDOW_BITS && count >= INT64_C(4) << bits)
        bits++;
    Multiplication work = {key, vector, columns, bases, bits, (INNER_COLUMN_BITS + 1) / bits + 1, products, masks};
    for (int64_t i = 0; i < count; i++)
        mpz_inits(bases[i].power, bases[i].inverse, NULL);
    bool is_valid = parallel_for(team, count, read_base, &work);
    if (is_valid) parallel_for(team, columns.count, multiply_one, &work);
    for (int64_t i = 0; i < count; i++)
        mpz_clears(bases[i].power, bases[i].inverse, NULL);
    return is_valid || ciphertext_refuse(error);
}

typedef struct {
    const PaillierKey *key;
    const Ciphertext *products;
    InnerWord *masked;
} Decryption;

static bool decrypt_one(const void *context, int64_t index) {
    const Decryption *work = context;
    INTEGER(ciphertext);
    INTEGER(plaintext);
    InnerWord digits[DIGITS];
    if (!ciphertext_read(work->key, &work->products[index], ciphertext) ||
        !paillier_decrypt_integer(work->key, ciphertext, plaintext) || mpz_sizeinbase(plaintext, 2) > 8 * sizeof digits)
        return false;
    integer_write(plaintext, digits, sizeof digits);
    work->masked[index] = digits[SLOTS - 1];
    return true;
}

bool inner_decrypt(const PaillierKey *key, const Ciphertext *products, int64_t count, InnerWord *masked, Team *team,
                   Error *error) {
    return parallel_for(team, count, decrypt_one, &(Decryption){key, products, masked}) || ciphertext_refuse(error);
}

bool inner_unmask(const InnerWord *masked, const InnerWord *masks, int64_t count, double *products, Error *error) {
    INTEGER(product);
    INTEGER(mask);
    for (int64_t i = 0; i < count; i++) {
        integer_read(product, &masked[i], sizeof(InnerWord));
        integer_read(mask, &masks[i], sizeof(InnerWord));
        mpz_sub(product, product, mask);
        if (mpz_sizeinbase(product, 2) > PRODUCT_BITS)
            return error_set(error, ERROR_INVALID, "bad_message", "a decrypted gradient does not fit its mask");
        products[i] = mpz_get_d(product);
    }
    return true;
}
