/* Newton's method with a backtracking line search. Conjugate gradients find each step, so no matrix of inputs by inputs
 * is ever held. */
#include "engine/base/vectors.h"
#include "engine/job/regression/regression.h"

#define REAL_BITS 64
#include "engine/graph/formulas.h"

enum { MOST_NEWTON_STEPS = 50, MOST_HALVINGS = 60, MOST_CONJUGATE_STEPS = 500 };
/* Relative to the first residual's squared norm, and to the excess loss. */
static const double SOLVED = 1e-16, CONVERGED = 1e-13;
static const double SUFFICIENT_DECREASE = 1e-4;

void inputs_multiply(const Inputs *inputs, const double *coefficients, double *outputs) {
    memset(outputs, 0, (size_t)inputs->rows * sizeof *outputs);
    for (const Input *input = inputs->items; input < inputs->items + inputs->count; input++, coefficients++) {
        if (!input->rows) vector_add_scaled(outputs, input->values, *coefficients, input->count);
        for (int64_t i = 0; input->rows && i < input->count; i++)
            outputs[input->rows[i]] += *coefficients * input->values[i];
    }
}

double input_dot(const Input *input, const double *by_row) {
    if (!input->rows) return vector_dot(input->values, by_row, input->count);
    double sum = 0;
    for (int64_t i = 0; i < input->count; i++)
        sum += input->values[i] * by_row[input->rows[i]];
    return sum;
}

/* Jacobi's preconditioner. An input that no row has stays at 0. */
static double inverse_diagonal(const Input *input, const double *weights) {
    double sum = input->penalty;
    for (int64_t i = 0; i < input->count; i++)
        sum += weights[input_row(input, i)] * input->values[i] * input->values[i];
    return sum > 0 ? 1 / sum : 0;
}

void inputs_solve(const Inputs *inputs, const double *weights, const double *right, double *solution) {
    int64_t count = inputs->count;
    SCOPED double *vectors = memory_alloc((size_t)(4 * count + inputs->rows), sizeof *vectors);
    double *scales = vectors, *rest = scales + count, *direction = rest + count, *product = direction + count;
    double *by_row = product + count, norm = 0;
    for (int64_t k = 0; k < count; k++) {
        scales[k] = inverse_diagonal(&inputs->items[k], weights);
        solution[k] = 0;
        rest[k] = right[k];
        direction[k] = scales[k] * rest[k];
        norm += direction[k] * rest[k];
    }
    double enough = SOLVED * norm;
    for (int64_t step = 0; step < size_min(MOST_CONJUGATE_STEPS, 2 * count) && norm > enough; step++) {
        inputs_multiply(inputs, direction, by_row);
        for (int64_t row = 0; row < inputs->rows; row++)
            by_row[row] *= weights[row];
        double least = 0;
        for (int64_t k = 0; k < count; k++) {
            product[k] = input_dot(&inputs->items[k], by_row) + inputs->items[k].penalty * direction[k];
            least += scales[k] > 0 ? SOLVED * direction[k] * direction[k] / scales[k] : 0;
        }
        /* Along inputs that repeat one another there is only rounding. */
        double curvature = vector_dot(direction, product, count), previous = norm;
        if (!(curvature > least)) break;
        vector_add_scaled(solution, direction, norm / curvature, count);
        vector_add_scaled(rest, product, -norm / curvature, count);
        norm = 0;
        for (int64_t k = 0; k < count; k++)
            norm += scales[k] * rest[k] * rest[k];
        for (int64_t k = 0; k < count; k++)
            direction[k] = scales[k] * rest[k] + norm / previous * direction[k];
    }
}

static LossKind loss_of(const Regression *regression) {
    return regression->job->choice.design.link.loss;
}

/* The training loss after a move of the outputs by −length·shifts. */
static double loss_at(const Regression *regression, double length) {
    const struct RegressionJob *job = regression->job;
    double sum = 0;
    for (int64_t row = 0; row < regression->training.count; row++) {
        double output = regression->outputs[row] + job->offsets[row] - length * job->shifts[row];
        if (regression->weights[row] > 0)
            sum += regression->weights[row] * loss_value(loss_of(regression), output, job->labels[row]);
    }
    return sum;
}

static double penalty_at(const Regression *regression, const double *step, double length) {
    double sum = 0;
    for (int64_t k = 0; k < regression->inputs.count; k++) {
        double coefficient = regression->coefficients[k] - length * step[k];
        sum += regression->inputs.items[k].penalty * coefficient * coefficient / 2;
    }
    return sum;
}

static double perfect_loss(const Regression *regression) {
    const double *labels = regression->job->labels;
    double sum = 0;
    for (int64_t row = 0; loss_of(regression) == LOSS_POISSON && row < regression->training.count; row++)
        if (labels[row] > 0) sum += regression->weights[row] * loss_value(LOSS_POISSON, log(labels[row]), labels[row]);
    return sum;
}

static void differentiate(Regression *regression, double *gradient) {
    struct RegressionJob *job = regression->job;
    const Inputs *inputs = &regression->inputs;
    inputs_multiply(inputs, regression->coefficients, regression->outputs);
    regression->curvature = 0;
    for (int64_t row = 0; row < regression->training.count; row++) {
        double output = regression->outputs[row] + job->offsets[row], weight = regression->weights[row];
        if (weight == 0) continue;
        regression->residuals[row] = weight * loss_slope(loss_of(regression), output, job->labels[row]);
        job->curvatures[row] = weight * loss_curvature(loss_of(regression), output, job->labels[row]);
        regression->curvature += job->curvatures[row];
    }
    for (int64_t k = 0; k < inputs->count; k++)
        gradient[k] = input_dot(&inputs->items[k], regression->residuals) +
                      inputs->items[k].penalty * regression->coefficients[k];
}

/* 0 if no length lowers the loss enough. */
static double search_line(const Regression *regression, const double *step, double decrement) {
    inputs_multiply(&regression->inputs, step, regression->job->shifts);
    for (int halvings = 0; halvings < MOST_HALVINGS; halvings++) {
        double length = ldexp(1, -halvings);
        if (loss_at(regression, length) + penalty_at(regression, step, length) <
            regression->loss - SUFFICIENT_DECREASE * length * decrement)
            return length;
    }
    return 0;
}

void regression_solve(Regression *regression) {
    int64_t count = regression->inputs.count;
    SCOPED double *gradient = memory_alloc((size_t)count, sizeof *gradient);
    SCOPED double *step = memory_alloc((size_t)count, sizeof *step);
    double perfect = perfect_loss(regression);
    for (int steps = 0;; steps++) {
        differentiate(regression, gradient);
        memset(regression->job->shifts, 0, (size_t)regression->inputs.rows * sizeof(double));
        regression->loss = loss_at(regression, 0) + penalty_at(regression, step, 0);
        regression->excess = regression->loss - perfect;
        if (steps == MOST_NEWTON_STEPS) return;
        inputs_solve(&regression->inputs, regression->job->curvatures, gradient, step);
        double decrement = vector_dot(gradient, step, count);
        double length = decrement > CONVERGED * regression->excess ? search_line(regression, step, decrement) : 0;
        if (length == 0) return;
        vector_add_scaled(regression->coefficients, step, -length, count);
    }
}
