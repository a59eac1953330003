/* Counter-based randomness: a number is a function of a key and a place, never of what was drawn before.
 * So threads, devices and a resumed job all agree, and a checkpoint holds no generator. */
#pragma once

#include "engine/base/portable.h"

#include <math.h>
#include <stdint.h>

/* What a key is for. Checkpoints resume to the same bits only while these keep their values. */
typedef enum {
    RANDOM_SPLIT = 1,
    RANDOM_INITIAL,
    RANDOM_SHUFFLE,
    RANDOM_STEP,
    RANDOM_SAMPLE,
    RANDOM_IMPORTANCE,
    RANDOM_BOOTSTRAP
} RandomPurpose;

/* 64 random bits, which also serve as the key of a further level (SplitMix64's mixer). */
FORMULA uint64_t random_bits(uint64_t key, uint64_t place) {
    uint64_t bits = key + (place + 1) * 0x9E3779B97F4A7C15u;
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}

FORMULA uint64_t random_key(uint64_t seed, RandomPurpose purpose, uint64_t place) {
    return random_bits(random_bits(random_bits(0, seed), purpose), place);
}

/* In 32-bit arithmetic only, which vectorises. */
FORMULA uint32_t random_bits32(uint64_t key, uint32_t place) {
    uint32_t bits = (uint32_t)key + place * 0x9E3779B9u;
    bits = (bits ^ bits >> 16) * 0x7FEB352Du + (uint32_t)(key >> 32);
    bits = (bits ^ bits >> 15) * 0x846CA68Bu;
    return bits ^ bits >> 16;
}

/* In (0, 1). */
FORMULA double random_uniform(uint64_t key, uint64_t place) {
    return ((double)(random_bits(key, place) >> 12) + 0.5) * 0x1p-52;
}

/* In [0, bound). */
FORMULA int64_t random_below(uint64_t key, uint64_t place, int64_t bound) {
    return (int64_t)(random_uniform(key, place) * (double)bound);
}

FORMULA double random_normal(uint64_t key, uint64_t place) {
    return sqrt(-2 * log(random_uniform(key, 2 * place))) * cos(2 * M_PI * random_uniform(key, 2 * place + 1));
}

/* One of `total` items, from the stretch with this index among `count` equal ones: a sample has none twice, and takes
 * time that does not grow with the total. */
static inline int64_t random_of_stretch(uint64_t key, int64_t index, int64_t count, int64_t total) {
    int64_t first = total * index / count, end = total * (index + 1) / count;
    return first + random_below(key, (uint64_t)index, end - first);
}

static inline void random_shuffle(uint64_t key, int32_t *items, int64_t count) {
    for (int64_t last = count - 1; last > 0; last--) {
        int64_t other = random_below(key, (uint64_t)last, last + 1);
        int32_t item = items[last];
        items[last] = items[other];
        items[other] = item;
    }
}
