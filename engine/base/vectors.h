/* Arithmetic on float64 vectors, for work outside the step. */
#pragma once

#include <stdint.h>

static inline double vector_dot(const double *a, const double *b, int64_t length) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < length; i++)
        sum += a[i] * b[i];
    return sum;
}

/* to += factor·from */
static inline void vector_add_scaled(double *to, const double *from, double factor, int64_t length) {
#pragma omp simd
    for (int64_t i = 0; i < length; i++)
        to[i] += factor * from[i];
}

static inline void vector_scale(double *vector, double factor, int64_t length) {
    for (int64_t i = 0; i < length; i++)
        vector[i] *= factor;
}

/* For qsort and bsearch, of doubles that are not NaN, or of structs that start with one. */
static inline int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}
