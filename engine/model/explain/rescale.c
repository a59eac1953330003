#include "engine/model/explain/rescale.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"

#include <float.h>

static double log_add(double a, double b) {
    return fmax(a, b) + log1p(exp(-fabs(a - b)));
}

static double log_sigmoid(double z) {
    return -log_add(0, -z);
}

/* The log of the slope of exp's secant between two points. */
static double log_secant(double a, double b) {
    double gap = fabs(a - b);
    return fmax(a, b) + (gap > 0 ? log(-expm1(-gap) / gap) : 0);
}

/* Of all but the one that is left out, which may be −1. */
static double log_sum_exp(const double *logits, int64_t count, int64_t left_out) {
    double top = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (i != left_out && logits[i] > top) top = logits[i];
    for (int64_t i = 0; i < count; i++)
        sum += i == left_out ? 0 : exp(logits[i] - top);
    return top + log(sum);
}

void scores_from_outputs(const Link *link, const double *outputs, double *scores) {
    const Target *target = link->target;
    int64_t width = target_prediction_width(target);
    if (link->methods) {
        link_predict(link, outputs, 0, scores);
        for (int64_t k = 0; k < width; k++)
            scores[k] = target->task == TASK_REGRESSION ? (scores[k] - target->centers[k]) / target->spreads[k]
                                                        : log(scores[k] + DBL_MIN);
        return;
    }
    scores[0] = 0; /* a lone logit is the second class's */
    for (int64_t k = 0; k < link->width; k++)
        scores[width - link->width + k] = link->loss == LOSS_ONE_VS_REST ? log_sigmoid(outputs[k]) : outputs[k];
}

const double *rescale_outputs(const Link *link, const double *base_outputs, const double *row_outputs,
                              double *direction) {
    static const double LEAST_GAP = 1e-8;
    for (int64_t k = 0; link->loss == LOSS_ONE_VS_REST && k < link->width; k++) {
        double from = base_outputs[k], to = row_outputs[k];
        direction[k] *=
            fabs(to - from) > LEAST_GAP ? (log_sigmoid(to) - log_sigmoid(from)) / (to - from) : exp(log_sigmoid(-to));
    }
    return direction + target_prediction_width(link->target) - link->width;
}

double scores_explained_number(const Target *target, const double *scores, int64_t outcome, double offset) {
    if (target->classes) return scores[outcome] - log_sum_exp(scores, target->class_count, outcome);
    if (target->task == TASK_COUNT) return exp(scores[0] + offset);
    return scores[outcome] * target->spreads[outcome] + target->centers[outcome];
}

/* Adds `factor` times the weights w for which the change in log_sum_exp is Σ w·(to − from). They are the secants of
 * the softmax's shares, scaled to a sum of 1: economists know them from the Sato–Vartia price index. */
static void add_log_sum_slopes(const double *from, const double *to, int64_t count, int64_t left_out, double factor,
                               double *slopes) {
    SCOPED double *logs = memory_alloc((size_t)count, sizeof *logs);
    double from_sum = log_sum_exp(from, count, left_out), to_sum = log_sum_exp(to, count, left_out);
    for (int64_t k = 0; k < count; k++)
        logs[k] = log_secant(from[k] - from_sum, to[k] - to_sum);
    double total = log_sum_exp(logs, count, left_out);
    for (int64_t k = 0; k < count; k++)
        slopes[k] += k == left_out ? 0 : factor * exp(logs[k] - total);
}

static double share_of(const Model *model, int member) {
    double total = 0;
    for (int i = 0; i < model->member_count; i++)
        total += model->members[i].weight;
    return model->members[member].weight / total;
}

/* The logs of what each member adds to each class's probability, and of their sums. */
typedef struct {
    double *parts, *sums;
} LogMixture;

static LogMixture mix_logits(const Model *model, const double *logits, int64_t classes, Arena *arena) {
    LogMixture mixture = {arena_alloc(arena, (size_t)(model->member_count * classes), sizeof(double)),
                          arena_alloc(arena, (size_t)classes, sizeof(double))};
    for (int member = 0; member < model->member_count; member++) {
        double shift = log(share_of(model, member)) - log_sum_exp(logits + member * classes, classes, -1);
        for (int64_t k = 0; k < classes; k++) {
            double part = mixture.parts[member * classes + k] = logits[member * classes + k] + shift;
            mixture.sums[k] = member == 0 ? part : log_add(mixture.sums[k], part);
        }
    }
    return mixture;
}

/* Backwards: through the logit, the temperature, the mean of the probabilities, and each member's softmax. */
static double rescale_classes(const Model *model, Secant secant, int64_t classes, double *directions) {
    SCOPED_ARENA arena = {0};
    LogMixture from = mix_logits(model, secant.base, classes, &arena);
    LogMixture to = mix_logits(model, secant.row, classes, &arena);
    double *slopes = arena_alloc(&arena, 3 * (size_t)classes, sizeof *slopes), sharpness = 1 / model->temperature;
    double *from_logits = slopes + classes, *to_logits = from_logits + classes;
    vector_add_scaled(from_logits, from.sums, sharpness, classes);
    vector_add_scaled(to_logits, to.sums, sharpness, classes);
    slopes[secant.outcome] = sharpness;
    add_log_sum_slopes(from_logits, to_logits, classes, secant.outcome, -sharpness, slopes);
    for (int64_t first = 0; first < model->member_count * classes; first += classes) {
        double sum = 0;
        for (int64_t k = 0; k < classes; k++) {
            double part = log_secant(from.parts[first + k], to.parts[first + k]);
            directions[first + k] = slopes[k] * exp(part - log_secant(from.sums[k], to.sums[k]));
            sum += directions[first + k];
        }
        add_log_sum_slopes(secant.base + first, secant.row + first, classes, -1, -sum, directions + first);
    }
    return from_logits[secant.outcome] - log_sum_exp(from_logits, classes, secant.outcome);
}

/* One label is two classes, of which the first has the logit 0. */
static double rescale_label(const Model *model, Secant secant, double *directions) {
    int64_t width = model->target.width, count = 2 * (int64_t)model->member_count;
    SCOPED double *base = memory_alloc(3 * (size_t)count, sizeof *base);
    double *row = base + count, *slopes = row + count;
    for (int64_t member = 0; member < model->member_count; member++) {
        base[2 * member + 1] = secant.base[member * width + secant.outcome];
        row[2 * member + 1] = secant.row[member * width + secant.outcome];
    }
    double logit = rescale_classes(model, (Secant){base, row, 1}, 2, slopes);
    for (int64_t member = 0; member < model->member_count; member++)
        directions[member * width + secant.outcome] = slopes[2 * member + 1];
    return logit;
}

double rescale_members(const Model *model, Secant secant, double *directions) {
    const Target *target = &model->target;
    int64_t width = target_prediction_width(target);
    memset(directions, 0, (size_t)(model->member_count * width) * sizeof *directions);
    if (target->classes) return rescale_classes(model, secant, width, directions);
    if (target->label_names) return rescale_label(model, secant, directions);
    double base = 0;
    for (int member = 0; member < model->member_count; member++) {
        int64_t at = member * width + secant.outcome;
        double slope = target->task == TASK_COUNT ? exp(log_secant(secant.base[at], secant.row[at] + secant.offset))
                                                  : target->spreads[secant.outcome];
        directions[at] = share_of(model, member) * slope;
        base +=
            share_of(model, member) * scores_explained_number(target, secant.base + member * width, secant.outcome, 0);
    }
    return base;
}
