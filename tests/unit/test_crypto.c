/* Fixed-point words, pairwise masks, sealed messages and private set intersection. */
#include "tests/unit/unit.h"

#include "engine/crypto/intersection.h"
#include "engine/crypto/masks.h"

static const FixedFormat FORMATS[] = {{4, 16}, {8, 40}, {FIXED_WIDE, 100}};
static Error error;

static void assert_refused(bool outcome, const char *code, const char *detail) {
    assert_false(outcome);
    assert_string_equal(error.code, code);
    assert_contains(error.detail, detail);
    error = (Error){0};
}

static void words_round_and_refuse_what_could_wrap(void **state) {
    (void)state;
    for (const FixedFormat *format = FORMATS; format < FORMATS + COUNT_OF(FORMATS); format++) {
        double range = ldexp(1, 8 * format->bytes - 1 - format->fraction_bits);
        double values[] = {0, 1, -1, 0.1, -1e-7, range / 5.01, -range / 5.01}, decoded[COUNT_OF(values)];
        uint64_t words[4 * COUNT_OF(values)];
        assert_true(fixed_encode(*format, values, COUNT_OF(values), 5, words));
        fixed_decode(*format, words, COUNT_OF(values), decoded);
        for (size_t i = 0; i < COUNT_OF(values); i++)
            assert_true(fabs(decoded[i] - values[i]) <= ldexp(0.5, -format->fraction_bits));
        double wrong[] = {range / 5, -range / 5, NAN, INFINITY};
        for (size_t i = 0; i < COUNT_OF(wrong); i++)
            assert_false(fixed_encode(*format, &wrong[i], 1, 5, words));
    }
}

enum { PARTIES = 3, COUNT = 2500 };

typedef struct {
    KeyPair keys[PARTIES];
    Nonce unused[PARTIES];
    Addend addends[PARTIES];
} Parties;

static Parties make_parties(void) {
    Parties parties;
    for (int i = 0; i < PARTIES; i++) {
        parties.keys[i] = key_pair_generate();
        parties.unused[i] = nonce_generate();
        parties.addends[i] = (Addend){parties.keys[i].public_key, parties.unused[i]};
    }
    return parties;
}

static int count_equal_words(FixedFormat format, const void *a, const void *b, int count) {
    int equal = 0;
    for (int at = 0; at < count * format.bytes; at += format.bytes)
        equal += memcmp((const char *)a + at, (const char *)b + at, (size_t)format.bytes) == 0;
    return equal;
}

static void masks_cancel_only_in_the_whole_sum_and_never_repeat(void **state) {
    (void)state;
    static uint64_t words[4 * COUNT], plain[4 * COUNT], sum[4 * COUNT], earlier[4 * COUNT];
    double values[COUNT];
    Parties parties = make_parties();
    for (size_t turn = 0; turn < 2 * COUNT_OF(FORMATS); turn++) {
        FixedFormat format = FORMATS[turn / 2];
        memset(plain, 0, sizeof plain);
        memset(sum, 0, sizeof sum);
        for (int party = 0; party < PARTIES; party++) {
            for (int i = 0; i < COUNT; i++)
                values[i] = party - 1.25;
            assert_true(fixed_encode(format, values, COUNT, PARTIES, words));
            fixed_add(format, plain, words, COUNT);
            assert_true(mask_words(&parties.keys[party], &parties.unused[party], parties.addends, PARTIES, format,
                                   words, COUNT, &error));
            fixed_add(format, sum, words, COUNT);
            if (party < PARTIES - 1) assert_in_range(count_equal_words(format, sum, plain, COUNT), 0, 2);
        }
        assert_int_equal(count_equal_words(format, sum, plain, COUNT), COUNT);
        assert_in_range(count_equal_words(format, words, earlier, COUNT), 0, 2);
        assert_memory_not_equal(words, (char *)words + 8192, 64);
        memcpy(earlier, words, sizeof words);
        for (int party = 0; party < PARTIES; party++)
            parties.addends[party].nonce = parties.unused[party];
    }
}

static void a_party_refuses_a_sum_that_would_not_hide_it(void **state) {
    (void)state;
    Parties parties = make_parties();
    Addend *addends = parties.addends;
    uint32_t word = 7;
#define MASK(first, count) mask_words(parties.keys, parties.unused, first, count, FORMATS[0], &word, 1, &error)
    assert_refused(MASK(addends, 1), "bad_message", "no other party");
    assert_refused(MASK(addends + 1, 2), "bad_message", "this party's key");
    addends[2] = addends[0];
    assert_refused(MASK(addends, 3), "bad_message", "twice");
    addends[2].key = (PublicKey){{1}};
    assert_refused(MASK(addends, 3), "bad_message", "X25519");
    assert_int_equal(word, 7);
    assert_true(MASK(addends, 2));
    assert_refused(MASK(addends, 2), "stale_nonce", "used already");
}

static void only_the_recipient_opens_a_seal_and_knows_its_sender(void **state) {
    (void)state;
    KeyPair sender = key_pair_generate(), recipient = key_pair_generate(), carrier = key_pair_generate();
    const char message[] = "a Paillier key";
    char sealed[sizeof message + SEAL_OVERHEAD], opened[sizeof message];
    assert_true(seal(&sender, &recipient.public_key, "job 1", message, sizeof message, sealed, &error));
    assert_null(memmem(sealed, sizeof sealed, "Paillier", 8));
#define UNSEAL(own, job) unseal(own, &sender.public_key, job, sealed, sizeof message, opened, &error)
    assert_true(UNSEAL(&recipient, "job 1"));
    assert_string_equal(opened, message);
    assert_refused(UNSEAL(&carrier, "job 1"), "bad_message", "sealed");
    assert_refused(UNSEAL(&recipient, "job 2"), "bad_message", "sealed");
    sealed[sizeof sealed - 1] ^= 1;
    assert_refused(UNSEAL(&recipient, "job 1"), "bad_message", "sealed");
    assert_true(seal(&carrier, &recipient.public_key, "job 1", message, sizeof message, sealed, &error));
    assert_refused(UNSEAL(&recipient, "job 1"), "bad_message", "sealed");
}

static void a_fingerprint_is_the_keys_sha256(void **state) {
    (void)state;
    assert_string_equal(key_fingerprint(&(PublicKey){{0}}).text,
                        "66687aadf862bd776c8fc18b8e9f8e20089714856ee233b3902a591d0d5f2925");
}

static void tags_match_for_common_keys_alone(void **state) {
    (void)state;
    const char *const servers[] = {"ann", "bob", "", "zoë"}, *const clients[] = {"zoë", "Bob", "ann"};
    PsiSecret server = psi_secret_generate(), client = psi_secret_generate(), later = psi_secret_generate();
    PsiTag known[4], found[3];
    PsiPoint points[3], later_points[3];
    psi_tag(&server, servers, 4, known, NULL);
    psi_blind(&client, clients, 3, points, NULL);
    psi_blind(&later, clients, 3, later_points, NULL);
    assert_memory_not_equal(points, later_points, sizeof *points);
    assert_true(psi_evaluate(&server, points, 3, points, NULL, &error));
    assert_true(psi_unblind(&client, points, 3, found, NULL, &error));
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 4; j++)
            assert_int_equal(psi_compare_tags(&found[i], &known[j]) == 0, strcmp(clients[i], servers[j]) == 0);

    /* The identity, and bytes that are no point. */
    for (int fill = 0; fill <= 0xff; fill += 0xff) {
        memset(&points[1], fill, sizeof *points);
        assert_refused(psi_evaluate(&server, points, 3, later_points, NULL, &error), "bad_message", "ristretto255");
        assert_refused(psi_unblind(&client, points, 3, found, NULL, &error), "bad_message", "ristretto255");
    }
}

int main(void) {
    crypto_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_round_and_refuse_what_could_wrap),
        cmocka_unit_test(masks_cancel_only_in_the_whole_sum_and_never_repeat),
        cmocka_unit_test(a_party_refuses_a_sum_that_would_not_hide_it),
        cmocka_unit_test(only_the_recipient_opens_a_seal_and_knows_its_sender),
        cmocka_unit_test(a_fingerprint_is_the_keys_sha256),
        cmocka_unit_test(tags_match_for_common_keys_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
