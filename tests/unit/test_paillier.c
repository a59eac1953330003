/* Paillier's cryptosystem against python-paillier's recorded values, and the two packings that are built on it. */
#include "tests/unit/unit.h"

#include "engine/base/json.h"
#include "engine/crypto/inner_products.h"
#include "engine/crypto/keys.h"
#include "engine/crypto/paillier_integers.h"

static Arena arena;
static Error error;
static json_t *recorded;
static PaillierKey *secret_key, *public_key;

static void read_hexadecimal(const json_t *text, void *bytes, size_t length) {
    INTEGER(integer);
    assert_int_equal(mpz_set_str(integer, json_string_value(text), 16), 0);
    integer_write(integer, bytes, length);
}

static int open_keys(void **state) {
    (void)state;
    crypto_start();
    recorded = arena_keep_json(&arena, json_load_file("tests/unit/vectors/paillier.json", 0, NULL));
    PaillierSecret secret;
    read_hexadecimal(json_object_get(recorded, "p"), secret.p, sizeof secret.p);
    read_hexadecimal(json_object_get(recorded, "q"), secret.q, sizeof secret.q);
    secret_key = paillier_open_secret(&secret, &arena, &error);
    PaillierPublic modulus = paillier_public(secret_key);
    public_key = paillier_open_public(&modulus, &arena, &error);
    return error_is_set(&error);
}

static int close_keys(void **state) {
    (void)state;
    arena_free(&arena);
    return 0;
}

static void assert_refused(bool outcome) {
    assert_false(outcome);
    assert_string_equal(error.code, "bad_message");
    error = (Error){0};
}

static void integers_agree_with_python_paillier(void **state) {
    (void)state;
    INTEGER(plaintext);
    INTEGER(random);
    INTEGER(theirs);
    INTEGER(ours);
    INTEGER(decrypted);
    size_t index;
    json_t *integer;
    json_array_foreach (json_object_get(recorded, "integers"), index, integer) {
        mpz_set_str(plaintext, json_text_at(integer, "plaintext"), 16);
        mpz_set_str(random, json_text_at(integer, "random"), 16);
        mpz_set_str(theirs, json_text_at(integer, "ciphertext"), 16);
        paillier_encrypt_with(public_key, plaintext, random, ours);
        assert_int_equal(mpz_cmp(ours, theirs), 0);
        assert_true(paillier_decrypt_integer(secret_key, theirs, decrypted));
        assert_int_equal(mpz_cmp(decrypted, plaintext), 0);
        paillier_encrypt_integer(secret_key, plaintext, ours);
        assert_true(paillier_decrypt_integer(secret_key, ours, decrypted));
        assert_int_equal(mpz_cmp(decrypted, plaintext), 0);
    }
    assert_int_equal(index, 4);
}

static void a_packed_sum_agrees_with_python_paillier(void **state) {
    (void)state;
    Ciphertext sum, addend, theirs;
    read_hexadecimal(json_array_get(json_object_get(recorded, "addends"), 0), &sum, sizeof sum);
    read_hexadecimal(json_array_get(json_object_get(recorded, "addends"), 1), &addend, sizeof addend);
    read_hexadecimal(json_object_get(recorded, "sum"), &theirs, sizeof theirs);
    assert_true(paillier_add(public_key, &sum, &addend, 1, &error));
    assert_memory_equal(&sum, &theirs, sizeof sum);
    int32_t words[63];
    assert_true(paillier_decrypt(secret_key, (FixedFormat){4, 0}, &sum, 63, words, NULL, &error));
    for (size_t i = 0; i < COUNT_OF(words); i++)
        assert_int_equal(words[i], json_integer_value(json_array_get(json_object_get(recorded, "summed_words"), i)));
}

/* Under a new key, with both ways to encrypt, and with values at the ends of what three addends may have. */
static void vectors_sum_as_their_words_do(void **state) {
    (void)state;
    enum { COUNT = 70, MOST_CIPHERTEXTS = 10, ADDENDS = 3 };
    PaillierSecret secret = paillier_generate();
    PaillierKey *own = paillier_open_secret(&secret, &arena, &error);
    PaillierPublic modulus = paillier_public(own);
    PaillierKey *others = paillier_open_public(&modulus, &arena, &error);
    Team *team = team_create_in(&arena, 2, &error);
    for (const int *bytes = (const int[]){4, 8, FIXED_WIDE, 0}; *bytes; bytes++) {
        FixedFormat format = {*bytes, 0};
        double values[COUNT];
        for (int i = 0; i < COUNT; i++)
            values[i] = (i % 3 - 1) * ldexp(0.333, 8 * *bytes - 1 - i / 6);
        uint64_t words[4 * COUNT], expected[4 * COUNT] = {0};
        Ciphertext sum[MOST_CIPHERTEXTS], addend[MOST_CIPHERTEXTS];
        assert_true(fixed_encode(format, values, COUNT, ADDENDS, words));
        for (int i = 0; i < ADDENDS; i++) {
            fixed_add(format, expected, words, COUNT);
            paillier_encrypt(i == 1 ? others : own, format, words, COUNT, i == 0 ? sum : addend, team);
            if (i == 0) continue;
            assert_memory_not_equal(sum, addend, sizeof *sum);
            assert_true(paillier_add(others, sum, addend, paillier_packed_count(format, COUNT), &error));
        }
        assert_true(paillier_decrypt(own, format, sum, COUNT, words, team, &error));
        assert_memory_equal(words, expected, (size_t)(COUNT * *bytes));
        assert_refused(paillier_decrypt(secret_key, format, sum, COUNT, words, NULL, &error));
    }
}

static void what_is_no_key_or_ciphertext_is_refused(void **state) {
    (void)state;
    PaillierPublic modulus = paillier_public(public_key), shorter = modulus, even = modulus;
    shorter.n[sizeof shorter.n - 1] = 0x7f;
    even.n[0] ^= 1;
    assert_refused(paillier_open_public(&shorter, &arena, &error));
    assert_refused(paillier_open_public(&even, &arena, &error));
    PaillierSecret secret;
    memset(&secret, 0xff, sizeof secret);
    assert_refused(paillier_open_secret(&secret, &arena, &error));
    read_hexadecimal(json_object_get(recorded, "p"), secret.p, sizeof secret.p);
    memcpy(secret.q, secret.p, sizeof secret.q);
    assert_refused(paillier_open_secret(&secret, &arena, &error));

    Ciphertext wrong[3] = {0}, product;
    memset(&wrong[1], 0xff, sizeof *wrong);
    memcpy(&wrong[2], &modulus, sizeof modulus);
    InnerWord word;
    for (size_t i = 0; i < COUNT_OF(wrong); i++) {
        assert_refused(paillier_decrypt(secret_key, (FixedFormat){4, 0}, &wrong[i], 1, &(int32_t){0}, NULL, &error));
        assert_refused(inner_decrypt(secret_key, &wrong[i], 1, &word, NULL, &error));
        InnerColumns columns = {1, 1, (int64_t[]){0, 1}, &(InnerEntry){0, 1}};
        assert_refused(inner_multiply(public_key, &wrong[i], columns, &product, &word, NULL, &error));
    }
    assert_refused(paillier_add(public_key, &wrong[0], &wrong[1], 1, &error));
}

static void check_inner_products(int64_t rows) {
    enum { COLUMNS = 4 };
    int64_t *vector = arena_alloc(&arena, (size_t)rows, sizeof *vector);
    InnerEntry *columns = arena_alloc(&arena, (size_t)rows * COLUMNS, sizeof *columns);
    int32_t largest = (1 << INNER_COLUMN_BITS) - 1;
    for (int32_t row = 0; row < rows; row++) {
        int sign = row % 3 ? -1 : 1;
        vector[row] = sign * (((INT64_C(1) << INNER_VECTOR_BITS) - 1) >> row % 5 * 8);
        columns[row] = (InnerEntry){row, sign * largest};
        columns[rows + row] = (InnerEntry){row, -sign * (largest >> row % 23)};
        columns[2 * rows + row] = (InnerEntry){row, row * 7919 % 8191 - 4000};
    }
    Ciphertext *encrypted = arena_alloc(&arena, (size_t)inner_ciphertext_count(rows), sizeof *encrypted);
    inner_encrypt(secret_key, vector, rows, encrypted, NULL);
    InnerWord masks[COLUMNS], masked[2][COLUMNS];
    double products[COLUMNS];
    for (int turn = 0; turn < 2; turn++) {
        Ciphertext sent[COLUMNS];
        InnerColumns matrix = {rows, COLUMNS, (int64_t[]){0, rows, 2 * rows, 3 * rows, 3 * rows}, columns};
        assert_true(inner_multiply(public_key, encrypted, matrix, sent, masks, NULL, &error));
        assert_true(inner_decrypt(secret_key, sent, COLUMNS, masked[turn], NULL, &error));
        assert_true(inner_unmask(masked[turn], masks, COLUMNS, products, &error));
        for (int column = 0; column < COLUMNS; column++) {
            __int128 expected = 0;
            for (int64_t row = 0; row < rows; row++)
                expected += (__int128)vector[row] * columns[column * rows + row].value;
            assert_near(products[column], (double)expected, 3e-16);
        }
    }
    for (int column = 0; column < COLUMNS; column++)
        assert_memory_not_equal(&masked[0][column], &masked[1][column], sizeof(InnerWord));
    assert_refused(inner_unmask(masked[0], masks, COLUMNS, products, &error));
}

static void inner_products_are_exact_and_masked_anew(void **state) {
    (void)state;
    check_inner_products(1);
    check_inner_products(13);
    check_inner_products(523);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_agree_with_python_paillier),
        cmocka_unit_test(a_packed_sum_agrees_with_python_paillier),
        cmocka_unit_test(vectors_sum_as_their_words_do),
        cmocka_unit_test(what_is_no_key_or_ciphertext_is_refused),
        cmocka_unit_test(inner_products_are_exact_and_masked_anew),
    };
    return cmocka_run_group_tests(tests, open_keys, close_keys);
}
