/* What the two quasi-Newton rules share: they see the trainable variables as one float64 vector, and remember pairs of
 * a move and the change in the gradient that came with it. */
#pragma once

#include "engine/base/state.h"
#include "engine/base/vectors.h"
#include "engine/families/network/optim/basis.h"

/* The mean loss, without penalties. */
typedef struct {
    void *context;
    /* Over all training rows. It leaves the model's variables at `point`. */
    double (*evaluate)(void *context, const double *point, double *gradient);
    /* The Hessian on a fresh sample of rows, times `direction`. It leaves the model's variables as they were. */
    void (*curvature)(void *context, const double *point, const double *direction, double *product);
    Basis basis; /* that suits it, for L-BFGS; the two functions know nothing of it */
} Objective;

typedef struct {
    int64_t length, capacity;
    int64_t added; /* pair n is in slot n % capacity */
    int64_t count;
    double *moves, *changes;
    double *products; /* move·change, by slot */
    double *shares;
} Pairs;

/* The vectors of that length that it allocates. */
static inline int64_t pairs_vector_count(int64_t capacity) {
    return 2 * capacity;
}

bool pairs_create(Pairs *pairs, int64_t length, int64_t capacity, State *state, Arena *arena, Error *error);
/* Keeps the pair if it shows positive curvature, in place of the oldest if need be. */
void pairs_offer(Pairs *pairs, const double *move, const double *change);
/* Multiplies the vector by the inverse Hessian that the pairs imply: the two-loop recursion. */
void pairs_apply(Pairs *pairs, double *vector);
