/* OpenBLAS, loaded at its first use: most jobs and an idle service never pay for it. */
#pragma once

#include <cblas.h>

typedef struct {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
    __typeof__(cblas_ssymm) *ssymm;
    __typeof__(cblas_dsymm) *dsymm;
    __typeof__(cblas_dsyrk) *dsyrk;
    __typeof__(cblas_strmm) *strmm, *strsm;
    __typeof__(cblas_dtrmm) *dtrmm, *dtrsm;
    /* From LAPACK, which some builds leave out: then they are NULL. */
    void (*spotrf)(const char *triangle, const int *order, float *matrix, const int *stride, int *failure);
    void (*dpotrf)(const char *triangle, const int *order, double *matrix, const int *stride, int *failure);
} Blas;

/* NULL if it is not installed, or is the serial build, which gives wrong results when two threads call it. */
const Blas *blas_get(void);

/* Calls it in a kernel's own type. */
#if REAL_BITS == 32
#define BLAS(name, ...) blas_get()->s##name(__VA_ARGS__)
#else
#define BLAS(name, ...) blas_get()->d##name(__VA_ARGS__)
#endif
