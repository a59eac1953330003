/* The coordinates in which L-BFGS searches for a linear model: those that standardised inputs would give it.
 *
 * The optimum is the same in any, but a column in millions beside one in thousandths, or a level of one row beside a
 * level of half of them, makes a valley so narrow that the search crawls, or ends before the bottom.
 * The vectors hold the kernel, [inputs, outputs], and then the bias. A zeroed basis changes nothing. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t inputs, outputs;
    double *spreads; /* by input */
    double *centers; /* by input; NULL if there is no bias to make up for them */
} Basis;

/* What an element of the variables is multiplied by. */
double basis_spread_at(const Basis *basis, int64_t element);
/* All three work in place. */
void basis_enter(const Basis *basis, double *variables);
void basis_leave(const Basis *basis, double *point);
void basis_enter_gradient(const Basis *basis, double *gradient);
