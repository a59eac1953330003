/* A party's directions: orthonormal vectors of coefficients, one for each pass. They are its checkpoint. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/files.h"
#include "engine/base/rows.h"
#include "engine/base/sha256.h"

typedef struct {
    int64_t count, length;
    double *vectors; /* [VERTICAL_MOST_PASSES, length]; one is zero if its pass showed nothing new */
    Path file;
    char subject[SHA256_TEXT_SIZE]; /* of the training rows */
} Directions;

/* With those that the folder has. A damaged file counts as none, and one of other training rows is refused. */
bool directions_open(Directions *directions, const char *folder, RowSet training, int64_t length, Arena *arena,
                     Error *error);
/* Adds the part of a vector that is orthogonal to the others, and saves them. */
bool directions_add(Directions *directions, const double *vector, Error *error);
/* Whether the first so many leave any direction out. */
bool directions_leave_more(const Directions *directions, int64_t count);
/* coefficients = Σ steps[i]·directions[i] */
void directions_combine(const Directions *directions, const double *steps, int64_t count, double *coefficients);

static inline double *direction_at(const Directions *directions, int64_t index) {
    return directions->vectors + index * directions->length;
}
