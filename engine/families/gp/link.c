/* From a row of marginals (the means, the variances, and a regression's noise) to its prediction and its loss. */
#define REAL_BITS 64
#include "engine/families/gp/gp.h"
#include "engine/graph/gp_formulas.h"
#include "engine/graph/gp_ops.h"

static Likelihood likelihood_of(const Target *target) {
    switch (target->task) {
    case TASK_REGRESSION: return LIKELIHOOD_GAUSSIAN;
    case TASK_COUNT: return LIKELIHOOD_POISSON;
    case TASK_BINARY: return target->positive == 0 ? LIKELIHOOD_PROBIT_OF_FIRST : LIKELIHOOD_PROBIT;
    default: return LIKELIHOOD_SOFTMAX;
    }
}

/* The link of a model that gives only the means. */
static Link link_of_means(const Link *link) {
    static const LossKind LOSSES[] = {[TASK_BINARY] = LOSS_LOGISTIC,
                                      [TASK_MULTICLASS] = LOSS_SOFTMAX,
                                      [TASK_REGRESSION] = LOSS_SQUARED,
                                      [TASK_COUNT] = LOSS_POISSON};
    return (Link){link->target, LOSSES[link->target->task], link->width / 2};
}

static void add_loss(const Link *link, Graph *graph, Value *outputs, Value *target, Value *weight, Value *offset) {
    op_expected_loss(graph, likelihood_of(link->target), outputs, target, weight, offset);
}

static double loss(const Link *link, const double *outputs, double offset, const double *label) {
    return expected_loss(likelihood_of(link->target), outputs, link->width, label, offset, NULL);
}

static void predict(const Link *link, const double *outputs, double offset, double *prediction) {
    const Target *target = link->target;
    Link plain = link_of_means(link);
    double variance = 0;
    for (int64_t k = 0; k < plain.width; k++)
        variance += outputs[plain.width + k] / (double)plain.width;
    if (target->task == TASK_BINARY) {
        prediction[target->positive] = probit(outputs[0] / sqrt(1 + variance));
        prediction[1 - target->positive] = 1 - prediction[target->positive];
    } else if (target->task == TASK_MULTICLASS) {
        /* Doubt flattens the logits; for two classes this is MacKay's approximation. */
        for (int64_t k = 0; k < plain.width; k++)
            prediction[k] = outputs[k] / sqrt(1 + M_PI / 4 * variance);
        link_predict(&plain, prediction, 0, prediction);
    } else {
        link_predict(&plain, outputs, offset + variance / 2, prediction);
    }
}

static double deviation(const Link *link, const double *outputs, int64_t target) {
    return sqrt(outputs[link->width / 2 + target] + outputs[link->width - 1]) * link->target->spreads[target];
}

static double inverse_probit(double chance) {
    double x = 0;
    for (int halvings = 0; halvings < 60; halvings++)
        x += ldexp(probit(x) < chance ? 4 : -4, -halvings);
    return x;
}

static double mean_squared_error(const Target *target, const Labels *labels, RowSet rows, const double *means) {
    double sum = 0, total = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        double weight = labels_weight(labels, row);
        for (int64_t k = 0; k < target->width; k++) {
            sum += weight * pow(labels->values[row * target->width + k] - means[k], 2);
            total += weight;
        }
    }
    return sum / total;
}

/* The constant has no doubt of itself: all that it misses is noise. */
static void fit_constant(const Link *link, const Labels *labels, RowSet rows, double *outputs) {
    const Target *target = link->target;
    Link plain = link_of_means(link);
    memset(outputs, 0, (size_t)link->width * sizeof *outputs);
    link_fit_constant(&plain, labels, rows, outputs);
    if (target->task == TASK_BINARY)
        outputs[0] = inverse_probit(real_sigmoid(target->positive ? outputs[0] : -outputs[0]));
    if (target->task == TASK_REGRESSION)
        outputs[link->width - 1] = fmax(POSITIVE_FLOOR, mean_squared_error(target, labels, rows, outputs));
}

const LinkMethods GP_LINK = {add_loss, predict, loss, fit_constant, deviation};
