#include "engine/families/forecast/ridge.h"

#include "engine/base/vectors.h"

#include <math.h>
#include <stdbool.h>

/* Rows wait until there are so many, so that each sum is read and written once for them all. */
enum { BLOCK_ROWS = 64 };

struct Ridge {
    int64_t inputs, outputs, waiting;
    double *block; /* [input and then output, row] */
    double *sums;  /* [input and then output, input] of products; of the inputs', only the lower triangle */
};

Ridge *ridge_create(int64_t inputs, int64_t outputs, Arena *arena) {
    Ridge ridge = {inputs, outputs,
                   .block = arena_alloc(arena, (size_t)(inputs + outputs) * BLOCK_ROWS, sizeof(double)),
                   arena_alloc(arena, (size_t)((inputs + outputs) * inputs), sizeof(double))};
    return ARENA_COPY(arena, &ridge);
}

static void add_block(Ridge *ridge) {
    for (int64_t i = 0; i < ridge->inputs + ridge->outputs; i++)
        for (int64_t k = 0; k <= i && k < ridge->inputs; k++)
            ridge->sums[i * ridge->inputs + k] +=
                vector_dot(ridge->block + i * BLOCK_ROWS, ridge->block + k * BLOCK_ROWS, ridge->waiting);
    ridge->waiting = 0;
}

void ridge_add(Ridge *ridge, const double *inputs, const double *outputs, double weight) {
    double root = sqrt(weight), *place = ridge->block + ridge->waiting;
    for (int64_t i = 0; i < ridge->inputs + ridge->outputs; i++)
        place[i * BLOCK_ROWS] = root * (i < ridge->inputs ? inputs[i] : outputs[i - ridge->inputs]);
    if (++ridge->waiting == BLOCK_ROWS) add_block(ridge);
}

void ridge_penalise(Ridge *ridge, int64_t input, double penalty, const double *towards) {
    ridge->sums[input * ridge->inputs + input] += penalty;
    for (int64_t output = 0; towards && output < ridge->outputs; output++)
        ridge->sums[(ridge->inputs + output) * ridge->inputs + input] += penalty * towards[output];
}

/* Cholesky's factor L, row by row. Going on through the outputs' rows solves L·z = b for each. */
static void factorise(Ridge *ridge) {
    int64_t size = ridge->inputs;
    for (int64_t i = 0; i < size + ridge->outputs; i++) {
        double *row = ridge->sums + i * size;
        for (int64_t k = 0; k <= i && k < size; k++) {
            const double *earlier = ridge->sums + k * size;
            double rest = row[k] - vector_dot(row, earlier, k);
            row[k] = k == i ? sqrt(rest) : rest / earlier[k];
        }
    }
}

void ridge_solve(Ridge *ridge, double *coefficients) {
    int64_t size = ridge->inputs;
    bool are_finite = true;
    add_block(ridge);
    factorise(ridge);
    for (int64_t output = 0; output < ridge->outputs; output++) {
        double *rest = ridge->sums + (size + output) * size, *own = coefficients + output * size;
        for (int64_t i = size - 1; i >= 0; i--) {
            own[i] = rest[i] / ridge->sums[i * size + i];
            vector_add_scaled(rest, ridge->sums + i * size, -own[i], i);
            are_finite &= isfinite(own[i]);
        }
    }
    if (!are_finite) memset(coefficients, 0, (size_t)(size * ridge->outputs) * sizeof *coefficients);
}
