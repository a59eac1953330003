/* A seeded stream of random choices, for tests that make up their inputs. */
#pragma once

#include "engine/base/memory.h"
#include "engine/base/random.h"

typedef struct {
    uint64_t key, place;
} Draws;

/* Both ends are possible. */
static inline int64_t draw_between(Draws *draws, int64_t least, int64_t most) {
    return least + random_below(draws->key, draws->place++, most - least + 1);
}

static inline bool draw_chance(Draws *draws, double chance) {
    return random_uniform(draws->key, draws->place++) < chance;
}

/* Uniform with that standard deviation about 0, and exact in float32, so that both types get the same number. */
static inline double draw_number(Draws *draws, double deviation) {
    return (float)((random_uniform(draws->key, draws->place++) - 0.5) * sqrt(12) * deviation);
}

#define DRAW_ONE_OF(draws, ...) \
    ((int64_t[]){__VA_ARGS__})[draw_between(draws, 0, (int64_t)COUNT_OF(((int64_t[]){__VA_ARGS__})) - 1)]
