/* Our side of paillier.py: `paillier VALUES PARTIES` prints the seconds that encrypting and summing take on one thread,
 * for words of 4 and of 8 bytes. */
#include "engine/crypto/paillier.h"
#include "engine/base/clock.h"
#include "engine/crypto/keys.h"

#include <math.h>
#include <stdio.h>

static double time_sum(const PaillierKey *key, FixedFormat format, int64_t count, int parties, Arena *arena) {
    double *values = arena_alloc(arena, (size_t)count, sizeof *values);
    void *words = arena_alloc(arena, (size_t)count, (size_t)format.bytes);
    int64_t packed = paillier_packed_count(format, count);
    Ciphertext *sum = arena_alloc(arena, 2 * (size_t)packed, sizeof *sum), *addend = sum + packed;
    for (int64_t i = 0; i < count; i++)
        values[i] = sin((double)i);
    Error error = {0};
    double began = clock_seconds();
    for (int party = 0; party < parties; party++) {
        fixed_encode(format, values, count, parties, words);
        paillier_encrypt(key, format, words, count, party ? addend : sum, NULL);
        if (party) paillier_add(key, sum, addend, packed, &error);
    }
    double seconds = clock_seconds() - began;
    paillier_decrypt(key, format, sum, count, words, NULL, &error);
    fixed_decode(format, words, count, values);
    return error_is_set(&error) || fabs(values[1] - parties * sin(1)) > 1e-5 ? NAN : seconds;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    crypto_start();
    SCOPED_ARENA arena = {0};
    PaillierSecret secret = paillier_generate();
    const PaillierKey *key = paillier_open_secret(&secret, &arena, &(Error){0});
    for (int bytes = 4; bytes <= 8; bytes += 4)
        printf("%g\n", time_sum(key, (FixedFormat){bytes, 6 * bytes}, strtol(argv[1], NULL, 10),
                                (int)strtol(argv[2], NULL, 10), &arena));
    return 0;
}
