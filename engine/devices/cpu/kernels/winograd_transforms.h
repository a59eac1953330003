/* The transforms of F(4, 3) along one axis, from evaluation at 0, ±NEAR, ±FAR and infinity: y = Aᵀ[(G·g) ⊙ (Bᵀ·d)].
 * These points lose less to rounding than the textbook's ±1 and ±2, and their powers are still exact. */
#pragma once

#include "engine/devices/cpu/kernels/vector.h"

enum { TAPS = 3, TILE = 4, POINTS = TILE + TAPS - 1 };

#define NEAR REAL(0.625)
#define FAR REAL(1.5)
#define NEAR2 (NEAR * NEAR)
#define FAR2 (FAR * FAR)
#define ZERO_WEIGHT (1 / (NEAR2 * FAR2))
#define NEAR_WEIGHT (1 / (2 * NEAR2 * (NEAR2 - FAR2)))
#define FAR_WEIGHT (1 / (2 * FAR2 * (FAR2 - NEAR2)))

typedef void Transform(const Vector *from, Vector *to);

/* Bᵀ: six cells of the input to the points. */
INLINE void transform_input(const Vector *d, Vector *points) {
    Vector near_even = d[4] - FAR2 * d[2], near_odd = d[3] - FAR2 * d[1];
    Vector far_even = d[4] - NEAR2 * d[2], far_odd = d[3] - NEAR2 * d[1];
    points[0] = NEAR2 * FAR2 * d[0] - (NEAR2 + FAR2) * d[2] + d[4];
    points[1] = near_even + NEAR * near_odd;
    points[2] = near_even - NEAR * near_odd;
    points[3] = far_even + FAR * far_odd;
    points[4] = far_even - FAR * far_odd;
    points[5] = NEAR2 * FAR2 * d[1] - (NEAR2 + FAR2) * d[3] + d[5];
}

/* G: three taps to the points. */
INLINE void transform_taps(const Vector *g, Vector *points) {
    Vector near_even = NEAR_WEIGHT * (g[0] + NEAR2 * g[2]), far_even = FAR_WEIGHT * (g[0] + FAR2 * g[2]);
    points[0] = ZERO_WEIGHT * g[0];
    points[1] = near_even + NEAR_WEIGHT * NEAR * g[1];
    points[2] = near_even - NEAR_WEIGHT * NEAR * g[1];
    points[3] = far_even + FAR_WEIGHT * FAR * g[1];
    points[4] = far_even - FAR_WEIGHT * FAR * g[1];
    points[5] = g[2];
}

/* Aᵀ: the points to four cells of the output. */
INLINE void recover_output(const Vector *points, Vector *y) {
    Vector near_sum = points[1] + points[2], near_gap = points[1] - points[2];
    Vector far_sum = points[3] + points[4], far_gap = points[3] - points[4];
    y[0] = points[0] + near_sum + far_sum;
    y[1] = NEAR * near_gap + FAR * far_gap;
    y[2] = NEAR2 * near_sum + FAR2 * far_sum;
    y[3] = points[5] + NEAR2 * NEAR * near_gap + FAR2 * FAR * far_gap;
}

/* A, for the gradient: four cells of the output to the points. */
INLINE void transform_output(const Vector *y, Vector *points) {
    Vector near_even = y[0] + NEAR2 * y[2], near_odd = y[1] + NEAR2 * y[3];
    Vector far_even = y[0] + FAR2 * y[2], far_odd = y[1] + FAR2 * y[3];
    points[0] = y[0];
    points[1] = near_even + NEAR * near_odd;
    points[2] = near_even - NEAR * near_odd;
    points[3] = far_even + FAR * far_odd;
    points[4] = far_even - FAR * far_odd;
    points[5] = y[3];
}

/* Gᵀ, for the gradient: the points to three taps. */
INLINE void recover_taps(const Vector *points, Vector *g) {
    Vector near_sum = NEAR_WEIGHT * (points[1] + points[2]), far_sum = FAR_WEIGHT * (points[3] + points[4]);
    g[0] = ZERO_WEIGHT * points[0] + near_sum + far_sum;
    g[1] = NEAR_WEIGHT * NEAR * (points[1] - points[2]) + FAR_WEIGHT * FAR * (points[3] - points[4]);
    g[2] = points[5] + NEAR2 * near_sum + FAR2 * far_sum;
}

/* A square is transformed along its rows into a Square, turned, and then along that one's rows. The loops over rows
 * stay ROLLED: 36 vectors do not fit the registers, and the compiler spills worse than this. */
typedef Vector Square[POINTS][POINTS];

INLINE void transform_row(Transform *transform, const Vector *cells, int to_side, Square turned, int row) {
    Vector line[POINTS];
    transform(cells, line);
    UNROLL
    for (int column = 0; column < to_side; column++)
        turned[column][row] = line[column];
}
