#include "tests/unit/ops/gp_cases.h"

#include "engine/graph/gp_ops.h"

enum { COVARIANCES = COVARIANCE_MATERN52 + 1, LIKELIHOODS = LIKELIHOOD_SOFTMAX + 1 };

/* In turn: around a vector's width, and around the orders at which triangles are halved. */
static int64_t point_count(const Trial *trial) {
    static const int64_t COUNTS[] = {1, 2, 7, 16, 32, 33, 49, 70, 131};
    return COUNTS[(size_t)trial->number % COUNT_OF(COUNTS)];
}

static Value *positive(Trial *trial, Shape shape) {
    return op_positive(&trial->graph, trial_variable(trial, shape, 0.5, 0.3));
}

static Covariance any_covariance(Trial *trial, int64_t features) {
    Covariance covariance = {trial->number % COVARIANCES,
                             trial_variable(trial, SHAPE(point_count(trial), features), 0, 1)};
    covariance.lengthscales = positive(trial, SHAPE(features));
    covariance.variance = positive(trial, SHAPE(1));
    return covariance;
}

static Posterior any_posterior(Trial *trial, int64_t latents) {
    int64_t points = point_count(trial), packed = points * (points + 1) / 2;
    Posterior posterior = {trial_variable(trial, SHAPE(points, latents), 0, 1)};
    if (trial->number % 4 == 3) {
        posterior.root = positive(trial, SHAPE(latents, points));
        return posterior;
    }
    posterior.root = trial_variable(trial, SHAPE(latents, packed), 0, 0.1);
    for (int64_t latent = 0; latent < latents; latent++)
        for (int64_t i = 0; i < points; i++)
            trial->variables[posterior.root->slot][latent * packed + i * (i + 1) / 2 + i] = i % 3 ? 0.75 : -1.25;
    return posterior;
}

Value *covariance_case(Trial *trial) {
    trial->rows = draw_between(&trial->choices, 1, 9);
    int64_t features = DRAW_ONE_OF(&trial->choices, 1, 3, 8);
    Value *x = trial_input(trial, SHAPE(features));
    return op_covariance(&trial->graph, x, any_covariance(trial, features));
}

/* The matrix has numbers above its diagonal too, which must play no part. */
Value *cholesky_case(Trial *trial) {
    trial->rows = DRAW_ONE_OF(&trial->choices, 1, 2, 11);
    int64_t order = point_count(trial);
    Value *matrix = trial_variable(trial, SHAPE(order, order), 0, 0.5 / sqrt((double)order));
    for (int64_t i = 0; i < order; i++)
        trial->variables[matrix->slot][i * order + i] = 2;
    Value *factor = op_cholesky(&trial->graph, matrix);
    return op_triangular_solve(&trial->graph, trial_rows(trial, SHAPE(order)), factor);
}

/* About half of the rows explain more than the prior's variance. */
Value *marginals_case(Trial *trial) {
    trial->rows = DRAW_ONE_OF(&trial->choices, 1, 2, 19);
    int64_t points = point_count(trial);
    Value *whitened = op_scale(&trial->graph, trial_rows(trial, SHAPE(points)), 1 / sqrt((double)points));
    Posterior posterior = any_posterior(trial, DRAW_ONE_OF(&trial->choices, 1, 2, 5));
    Value *noise = trial->number % 2 ? positive(trial, SHAPE(1)) : NULL;
    return op_marginals(&trial->graph, whitened, posterior, positive(trial, SHAPE(1)), noise);
}

static int64_t any_latents(Trial *trial, Likelihood likelihood) {
    if (likelihood == LIKELIHOOD_SOFTMAX) return DRAW_ONE_OF(&trial->choices, 2, 3, 10);
    return likelihood == LIKELIHOOD_GAUSSIAN ? DRAW_ONE_OF(&trial->choices, 1, 3) : 1;
}

static Value *add_expected_loss(Trial *trial, Likelihood likelihood, Value *marginals) {
    int64_t latents = shape_last(marginals->shape) / 2;
    int64_t largest = likelihood == LIKELIHOOD_SOFTMAX ? latents - 1 : likelihood == LIKELIHOOD_POISSON ? 15 : 1;
    Value *target = likelihood == LIKELIHOOD_GAUSSIAN ? trial_input(trial, SHAPE(latents))
                                                      : trial_integers(trial, SHAPE(1), 0, largest);
    Value *weight = trial->number % 2 ? trial_integers(trial, SHAPE(1), 0, 3) : NULL;
    Value *offset = likelihood == LIKELIHOOD_POISSON && weight ? trial_input(trial, SHAPE(1)) : NULL;
    return op_expected_loss(&trial->graph, likelihood, marginals, target, weight, offset);
}

Value *expected_loss_case(Trial *trial) {
    Graph *graph = &trial->graph;
    trial->rows = DRAW_ONE_OF(&trial->choices, 1, 2, 19);
    Likelihood likelihood = trial->number % LIKELIHOODS;
    int64_t latents = any_latents(trial, likelihood);
    Value *means = trial_rows(trial, SHAPE(latents));
    Value *variances = trial_rows(trial, SHAPE(latents + (likelihood == LIKELIHOOD_GAUSSIAN)));
    variances = op_activation(graph, variances, ACTIVATION_SOFTPLUS);
    return add_expected_loss(trial, likelihood, op_concatenate(graph, means, variances, 0));
}

/* Five features keep the points far enough apart for float32. */
Value *gaussian_process_case(Trial *trial) {
    Graph *graph = &trial->graph;
    trial->rows = DRAW_ONE_OF(&trial->choices, 1, 2, 19);
    Likelihood likelihood = trial->number % LIKELIHOODS;
    Covariance covariance = any_covariance(trial, 5);
    Value *factor = op_cholesky(graph, op_covariance(graph, NULL, covariance));
    Value *whitened =
        op_triangular_solve(graph, op_covariance(graph, trial_input(trial, SHAPE(5)), covariance), factor);
    Posterior posterior = any_posterior(trial, any_latents(trial, likelihood));
    Value *noise = likelihood == LIKELIHOOD_GAUSSIAN ? positive(trial, SHAPE(1)) : NULL;
    op_divergence(graph, posterior, 0.02);
    return add_expected_loss(trial, likelihood, op_marginals(graph, whitened, posterior, covariance.variance, noise));
}
