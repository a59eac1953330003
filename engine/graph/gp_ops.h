/* The building blocks of a sparse variational Gaussian process; ops.def says what each computes. */
#pragma once

#include "engine/graph/graph.h"

/* What a positive variable stands for. */
Value *op_positive(Graph *graph, Value *x);

typedef struct {
    CovarianceKind kind;
    Value *points; /* [M, D] */
    Value *lengthscales, *variance;
} Covariance;

/* Of each row of x with the points or, for a NULL x, of the points with themselves. */
Value *op_covariance(Graph *graph, Value *x, Covariance covariance);
Value *op_cholesky(Graph *graph, Value *matrix);
Value *op_triangular_solve(Graph *graph, Value *x, Value *factor);

/* For each latent function, N(mean, root·rootᵀ) over its whitened values at the M points. */
typedef struct {
    Value *mean; /* [M, latents] */
    Value *root; /* [latents, M(M + 1)/2] for packed lower triangles, or [latents, M] for diagonals */
} Posterior;

/* `noise` may be NULL. */
Value *op_marginals(Graph *graph, Value *whitened, Posterior posterior, Value *variance, Value *noise);

/* The two terms of the loss. `weight` and `offset` may be NULL. */
Value *op_divergence(Graph *graph, Posterior posterior, double factor);
Value *op_expected_loss(Graph *graph, Likelihood likelihood, Value *marginals, Value *target, Value *weight,
                        Value *offset);
