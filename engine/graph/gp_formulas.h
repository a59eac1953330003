/* A Gaussian process's covariances and likelihoods, for one element or one row, on every device. */
#pragma once

#include "engine/graph/op_kinds.h"
#include "engine/graph/real_math.h"

#define EACH_COVARIANCE(X) X(COVARIANCE_RBF) X(COVARIANCE_MATERN12) X(COVARIANCE_MATERN32) X(COVARIANCE_MATERN52)

/* A squared distance counts as at least this, which keeps the slope of its root finite. */
#define LEAST_SQUARED_DISTANCE REAL(1e-36)
/* So far apart, points are independent in any precision. */
#define MOST_SQUARED_DISTANCE REAL(1e6)

typedef struct {
    real value;
    real slope; /* by the squared distance */
} Correlation;

FORMULA Correlation correlation_at(CovarianceKind kind, real squared_distance) {
    real squared = real_clamp(squared_distance, LEAST_SQUARED_DISTANCE, MOST_SQUARED_DISTANCE);
    real order = (real)(2 * (kind - COVARIANCE_MATERN12) + 1); /* of a Matérn kernel: 2ν */
    real r = kind == COVARIANCE_RBF ? squared / 2 : real_sqrt(order * squared), decay = real_exp(-r);
    real falling = squared_distance > LEAST_SQUARED_DISTANCE && squared_distance < MOST_SQUARED_DISTANCE ? -decay : 0;
    switch (kind) {
    case COVARIANCE_MATERN12: return (Correlation){decay, falling / (2 * r)};
    case COVARIANCE_MATERN32: return (Correlation){(1 + r) * decay, REAL(1.5) * falling};
    case COVARIANCE_MATERN52:
        return (Correlation){(1 + r + r * r * REAL(1.0 / 3)) * decay, REAL(5.0 / 6) * (1 + r) * falling};
    default: return (Correlation){decay, falling / 2};
    }
}

/* Where a row starts in a lower triangle that is packed row by row. */
FORMULA int64_t packed_start(int64_t row) {
    return row * (row + 1) / 2;
}

#define FIRST_JITTER 1e-6

/* What to add to the diagonal after `jitter` has failed: at least what rounding may have cost the factorization. */
FORMULA double raised_jitter(double jitter, int64_t order, real largest_diagonal) {
    return fmax(10 * jitter, ldexp((double)order * (double)largest_diagonal, -MANTISSA_BITS));
}

/* Each function below gives −E[log p(y | f)] for f ~ N(mean, variance), with its slopes. */
typedef struct {
    real loss, by_mean, by_variance, by_noise;
} Expectation;

FORMULA Expectation gaussian_expectation(real y, real mean, real variance, real noise) {
    real misfit = ((y - mean) * (y - mean) + variance) / noise;
    return (Expectation){(real_log(REAL(2 * M_PI) * noise) + misfit) / 2, (mean - y) / noise, 1 / (2 * noise),
                         (1 - misfit) / (2 * noise)};
}

/* Stirling's series, once y has been raised to where it is good to 1e-12. (lgamma writes to a global.) */
FORMULA real log_factorial(real y) {
    real passed = 1;
    while (y < 10)
        passed *= ++y;
    real inverse = 1 / (y * y);
    real series = REAL(1.0 / 12) - inverse * (REAL(1.0 / 360) - inverse * (REAL(1.0 / 1260) - inverse / 1680));
    return (y + REAL(0.5)) * real_log(y) - y + series / y + real_log(REAL(2 * M_PI) / (passed * passed)) / 2;
}

FORMULA Expectation poisson_expectation(real y, real mean, real variance) {
    real rate = real_exp(mean + variance / 2);
    return (Expectation){rate - y * mean + log_factorial(y), rate - y, rate / 2, 0};
}

/* No label is ever certain, so that a wrong one costs a bounded loss. */
#define PROBIT_DOUBT REAL(0.001)

FORMULA real probit(real x) {
    return PROBIT_DOUBT + (1 - 2 * PROBIT_DOUBT) * real_normal_cdf(x);
}

/* By 20-point Gauss–Hermite quadrature. `sign` is 1 for the positive class, and −1 for the other. */
FORMULA Expectation probit_expectation(real sign, real mean, real variance) {
    /* The positive nodes for a standard normal, and their weights. */
    static const double NODES[10][2] = {
        {0.3469641570813559, 0.2607930634495548},    {1.042945348802751, 0.16173933398400003},
        {1.7452473208141268, 0.06150637206397696},   {2.458663611172368, 0.013997837447100996},
        {3.1890148165533896, 0.0018301031310804924}, {3.9439673506573163, 0.00012882627996192942},
        {4.734581334046055, 4.4021210902308646e-06}, {5.5787388058932015, 6.127490259982928e-08},
        {6.510590157013654, 2.4820623623151797e-10}, {7.619048541679758, 1.2578006724379264e-13},
    };
    real deviation = real_sqrt(variance < REAL(1e-12) ? REAL(1e-12) : variance);
    Expectation sum = {0, 0, 0, 0};
    for (int i = 0; i < 20; i++) {
        real node = (real)(i % 2 ? -NODES[i / 2][0] : NODES[i / 2][0]), weight = (real)NODES[i / 2][1];
        real x = sign * mean + deviation * node, chance = probit(x);
        real slope = weight * (1 - 2 * PROBIT_DOUBT) * real_normal_density(x) / chance;
        sum.loss -= weight * real_log(chance);
        sum.by_mean -= sign * slope;
        sum.by_variance -= slope * node / (2 * deviation);
    }
    return sum;
}

/* log E[exp(f_other − f_truth)] */
FORMULA real other_lead(const real *marginals, int64_t classes, int64_t truth, int64_t other) {
    const real *variances = marginals + classes;
    return other == truth ? 0 : marginals[other] - marginals[truth] + (variances[other] + variances[truth]) / 2;
}

/* The expectation has no closed form, so this is Jensen's bound on it: log Σ E[exp(f_other − f_truth)]. */
FORMULA real softmax_expectation(const real *marginals, int64_t classes, int64_t truth, real *slopes) {
    real top = 0, sum = 0;
    for (int64_t k = 0; k < classes; k++) {
        real lead = other_lead(marginals, classes, truth, k);
        top = lead > top ? lead : top;
    }
    for (int64_t k = 0; k < classes; k++)
        sum += real_exp(other_lead(marginals, classes, truth, k) - top);
    for (int64_t k = 0; slopes && k < classes; k++) {
        real share = real_exp(other_lead(marginals, classes, truth, k) - top) / sum;
        slopes[k] = k == truth ? share - 1 : share;
        slopes[classes + k] = real_abs(slopes[k]) / 2;
    }
    return top + real_log(sum);
}

/* For a row of `width` marginals, laid out as OP_MARGINALS gives them. `slopes` may be NULL. */
FORMULA real expected_loss(Likelihood likelihood, const real *marginals, int64_t width, const real *label, real offset,
                           real *slopes) {
    int64_t latents = width / 2;
    if (likelihood == LIKELIHOOD_SOFTMAX) return softmax_expectation(marginals, latents, (int64_t)label[0], slopes);
    real loss = 0, by_noise = 0, positive_class = likelihood == LIKELIHOOD_PROBIT_OF_FIRST ? 0 : 1;
    for (int64_t k = 0; k < latents; k++) {
        real y = label[k], mean = marginals[k] + offset, variance = marginals[latents + k];
        Expectation term;
        switch (likelihood) {
        case LIKELIHOOD_GAUSSIAN: term = gaussian_expectation(y, mean, variance, marginals[width - 1]); break;
        case LIKELIHOOD_POISSON: term = poisson_expectation(y, mean, variance); break;
        default: term = probit_expectation(y == positive_class ? 1 : -1, mean, variance); break;
        }
        loss += term.loss;
        by_noise += term.by_noise;
        if (!slopes) continue;
        slopes[k] = term.by_mean;
        slopes[latents + k] = term.by_variance;
    }
    if (slopes && likelihood == LIKELIHOOD_GAUSSIAN) slopes[width - 1] = by_noise;
    return loss;
}

/* For a row of OP_EXPECTED_LOSS's operands. Its targets are int32 classes for a softmax, and else [rows, latents]. */
FORMULA real row_expected_loss(Likelihood likelihood, const real *marginals, int64_t width, const void *targets,
                               int64_t row, real offset, real *slopes) {
    if (likelihood == LIKELIHOOD_SOFTMAX)
        return softmax_expectation(marginals, width / 2, ((const int32_t *)targets)[row], slopes);
    return expected_loss(likelihood, marginals, width, (const real *)targets + row * (width / 2), offset, slopes);
}
