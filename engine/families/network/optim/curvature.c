#include "engine/families/network/optim/curvature.h"

#include "engine/base/memory.h"

#include <math.h>
#include <string.h>

static const double LEAST_COSINE = 1e-10;

bool pairs_create(Pairs *pairs, int64_t length, int64_t capacity, State *state, Arena *arena, Error *error) {
    *pairs = (Pairs){.length = length, .capacity = capacity};
    pairs->moves =
        arena_try_alloc(arena, size_multiply(pairs_vector_count(capacity), length + 1), sizeof(double), error);
    if (!pairs->moves) return false;
    pairs->changes = pairs->moves + capacity * length;
    pairs->products = pairs->changes + capacity * length;
    pairs->shares = pairs->products + capacity;
    state_add_integer(state, "pairs/added", &pairs->added);
    state_add_integer(state, "pairs/count", &pairs->count);
    state_add(state, "pairs/moves", STATE_FLOAT64, pairs->moves, capacity * length);
    state_add(state, "pairs/changes", STATE_FLOAT64, pairs->changes, capacity * length);
    state_add(state, "pairs/products", STATE_FLOAT64, pairs->products, capacity);
    return true;
}

void pairs_offer(Pairs *pairs, const double *move, const double *change) {
    int64_t length = pairs->length, slot = pairs->added % pairs->capacity;
    double product = vector_dot(move, change, length);
    if (!(product > LEAST_COSINE * sqrt(vector_dot(move, move, length)) * sqrt(vector_dot(change, change, length))))
        return;
    memcpy(pairs->moves + slot * length, move, (size_t)length * sizeof *move);
    memcpy(pairs->changes + slot * length, change, (size_t)length * sizeof *change);
    pairs->products[slot] = product;
    pairs->added++;
    pairs->count = size_min(pairs->count + 1, pairs->capacity);
}

void pairs_apply(Pairs *pairs, double *vector) {
    if (pairs->count == 0) return;
    int64_t length = pairs->length, oldest = pairs->added - pairs->count, newest = (pairs->added - 1) % pairs->capacity;
    for (int64_t n = pairs->added - 1; n >= oldest; n--) {
        int64_t slot = n % pairs->capacity;
        pairs->shares[slot] = vector_dot(pairs->moves + slot * length, vector, length) / pairs->products[slot];
        vector_add_scaled(vector, pairs->changes + slot * length, -pairs->shares[slot], length);
    }
    const double *change = pairs->changes + newest * length;
    double scale = pairs->products[newest] / vector_dot(change, change, length);
    for (int64_t i = 0; i < length; i++)
        vector[i] *= scale;
    for (int64_t n = oldest; n < pairs->added; n++) {
        int64_t slot = n % pairs->capacity;
        double back = vector_dot(pairs->changes + slot * length, vector, length) / pairs->products[slot];
        vector_add_scaled(vector, pairs->moves + slot * length, pairs->shares[slot] - back, length);
    }
}
