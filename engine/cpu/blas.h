/* OpenBLAS, loaded at its first use: most jobs and an idle service never pay for it. */
#pragma once

#include <cblas.h>

typedef struct {
    __typeof__(cblas_sgemm) *sgemm;
    __typeof__(cblas_dgemm) *dgemm;
} Blas;

/* NULL if it is not installed, or is the serial build, which gives wrong results when two threads call it. */
const Blas *blas_get(void);
