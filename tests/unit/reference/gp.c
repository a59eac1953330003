#include "tests/unit/reference/reference.h"

static double correlation(CovarianceKind kind, double d) {
    switch (kind) {
    case COVARIANCE_MATERN12: return exp(-d);
    case COVARIANCE_MATERN32: return (1 + sqrt(3) * d) * exp(-sqrt(3) * d);
    case COVARIANCE_MATERN52: return (1 + sqrt(5) * d + 5 * d * d / 3) * exp(-sqrt(5) * d);
    default: return exp(-d * d / 2);
    }
}

void reference_covariance(const Operands *operands) {
    const double *x = operands->inputs[0], *points = operands->inputs[1], *lengthscales = operands->inputs[2];
    int64_t count = last_axis(operands->op->outputs[0]), features = last_axis(operands->op->inputs[1]);
    for (int64_t row = 0; row < (x ? operands->evaluation->rows : count); row++) {
        for (int64_t point = 0; point < (x ? count : row + 1); point++) {
            double distance = 0;
            for (int64_t k = 0; k < features; k++)
                distance = hypot(distance, ((x ? x : points)[row * features + k] - points[point * features + k]) /
                                               lengthscales[k]);
            if (x || point < row) note_kink(operands, distance);
            operands->y[row * count + point] =
                operands->inputs[3][0] * correlation(operands->op->attributes.covariance, distance);
        }
    }
}

void reference_cholesky(const Operands *operands) {
    int64_t order = last_axis(operands->op->inputs[0]);
    double *factor = operands->y;
    for (int64_t i = 0; i < order; i++) {
        for (int64_t j = 0; j <= i; j++) {
            double rest = operands->inputs[0][i * order + j];
            for (int64_t k = 0; k < j; k++)
                rest -= factor[i * order + k] * factor[j * order + k];
            factor[i * order + j] = i == j ? sqrt(rest + 1e-6) : rest / factor[j * order + j];
        }
    }
}

void reference_triangular_solve(const Operands *operands) {
    int64_t order = last_axis(operands->op->inputs[0]);
    const double *factor = operands->inputs[1];
    for (int64_t first = 0; first < elements_of(operands, operands->op->inputs[0]); first += order) {
        for (int64_t i = 0; i < order; i++) {
            double rest = operands->inputs[0][first + i];
            for (int64_t j = 0; j < i; j++)
                rest -= factor[i * order + j] * operands->y[first + j];
            operands->y[first + i] = rest / factor[i * order + i];
        }
    }
}

/* S[i, j] of one latent function, for an op whose mean and root are the inputs from `first` on. */
static double root_at(const Operands *operands, int first, int64_t latent, int64_t i, int64_t j) {
    int64_t points = operands->op->inputs[first]->shape.sizes[0], width = last_axis(operands->op->inputs[first + 1]);
    const double *root = operands->inputs[first + 1] + latent * width;
    if (width == points) return i == j ? root[i] : 0;
    return j <= i ? root[i * (i + 1) / 2 + j] : 0;
}

void reference_marginals(const Operands *operands) {
    int64_t points = last_axis(operands->op->inputs[0]), latents = last_axis(operands->op->inputs[1]);
    for (int64_t row = 0; row < operands->evaluation->rows; row++) {
        const double *a = operands->inputs[0] + row * points;
        double *y = operands->y + row * last_axis(operands->op->outputs[0]), residual = operands->inputs[3][0];
        for (int64_t i = 0; i < points; i++)
            residual -= a[i] * a[i];
        note_kink(operands, residual);
        for (int64_t latent = 0; latent < latents; latent++) {
            y[latents + latent] = fmax(0, residual);
            for (int64_t j = 0; j < points; j++) {
                double projection = 0;
                for (int64_t i = 0; i < points; i++)
                    projection += root_at(operands, 1, latent, i, j) * a[i];
                y[latent] += a[j] * operands->inputs[1][j * latents + latent];
                y[latents + latent] += projection * projection;
            }
        }
        if (operands->inputs[4]) y[2 * latents] = operands->inputs[4][0];
    }
}

void reference_divergence(const Operands *operands) {
    int64_t points = operands->op->inputs[0]->shape.sizes[0], latents = last_axis(operands->op->inputs[0]);
    double sum = 0;
    for (int64_t latent = 0; latent < latents; latent++) {
        for (int64_t i = 0; i < points; i++) {
            sum +=
                pow(operands->inputs[0][i * latents + latent], 2) - 1 - log(pow(root_at(operands, 0, latent, i, i), 2));
            for (int64_t j = 0; j < points; j++)
                sum += pow(root_at(operands, 0, latent, i, j), 2);
        }
    }
    operands->evaluation->loss += operands->op->attributes.factor * sum / 2;
}

/* The Hermite polynomials that are orthonormal under a standard normal. */
static double hermite(int degree, double x) {
    double value = 1, before = 0;
    for (int n = 0; n < degree; n++) {
        double next = (x * value - sqrt(n) * before) / sqrt(n + 1);
        before = value;
        value = next;
    }
    return value;
}

/* It finds the quadrature's nodes anew: they are the roots of the polynomial, no two within half a unit. */
static double expected_log_probit(double mean, double variance) {
    enum { NODES = 20 };
    double sum = 0;
    for (int cell = -16; cell < 16; cell++) {
        double node = cell / 2.0;
        bool starts_negative = hermite(NODES, node) < 0;
        if (starts_negative == (hermite(NODES, node + 0.5) < 0)) continue;
        for (int halvings = 2; halvings < 54; halvings++)
            if ((hermite(NODES, node + ldexp(1, -halvings)) < 0) == starts_negative) node += ldexp(1, -halvings);
        double chance = 0.001 + 0.998 * erfc(-(mean + sqrt(variance) * node) / sqrt(2)) / 2;
        sum += log(chance) / (NODES * pow(hermite(NODES - 1, node), 2));
    }
    return sum;
}

static double expected_log_likelihood(const Operands *operands, int64_t row) {
    int64_t width = last_axis(operands->op->inputs[0]), latents = width / 2;
    const double *f = operands->inputs[0] + row * width, *v = f + latents;
    const double *y = operands->inputs[1] + row * last_axis(operands->op->inputs[1]);
    double sum = 0, shifted = f[0] + (operands->inputs[3] ? operands->inputs[3][row] : 0);
    int64_t truth = (int64_t)y[0];
    switch (operands->op->attributes.likelihood) {
    case LIKELIHOOD_POISSON: return y[0] * shifted - exp(shifted + v[0] / 2) - log(tgamma(y[0] + 1));
    case LIKELIHOOD_PROBIT: return expected_log_probit(truth == 1 ? f[0] : -f[0], v[0]);
    case LIKELIHOOD_PROBIT_OF_FIRST: return expected_log_probit(truth == 0 ? f[0] : -f[0], v[0]);
    case LIKELIHOOD_SOFTMAX:
        for (int64_t k = 0; k < latents; k++)
            if (k != truth) sum += exp(f[k] - f[truth] + (v[k] + v[truth]) / 2);
        return -log1p(sum);
    default:
        for (int64_t k = 0; k < latents; k++)
            sum -= log(2 * M_PI * f[width - 1]) / 2 + (pow(y[k] - f[k], 2) + v[k]) / (2 * f[width - 1]);
        return sum;
    }
}

void reference_expected_loss(const Operands *operands) {
    Evaluation *evaluation = operands->evaluation;
    const double *weights = operands->inputs[2];
    for (int64_t row = 0; row < evaluation->rows; row++)
        evaluation->loss -=
            evaluation->loss_scale * (weights ? weights[row] : 1) * expected_log_likelihood(operands, row);
}
