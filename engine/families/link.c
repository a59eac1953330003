#include "engine/families/link.h"

#include "engine/base/memory.h"
#include "engine/base/weighted.h"

#define REAL_BITS 64
#include "engine/graph/formulas.h"

/* Keeps the log of a class that the rows lack finite. */
static const double LEAST_SHARE = 1e-15;

Link link_of_task(const Target *target, NamedLoss loss, int64_t width) {
    Link link = {target, LOSS_SQUARED, width};
    if (target->classes) link.loss = width == 1 ? LOSS_LOGISTIC : LOSS_SOFTMAX;
    if (target->label_names) link.loss = LOSS_LOGISTIC;
    if (target->task == TASK_COUNT) link.loss = LOSS_POISSON;
    if (target->task == TASK_REGRESSION && loss == NAMED_ABSOLUTE_ERROR) link.loss = LOSS_ABSOLUTE;
    if (target->task == TASK_REGRESSION && loss == NAMED_HUBER) link.loss = LOSS_HUBER;
    if (target->task == TASK_REGRESSION && loss == NAMED_QUANTILE) link.loss = LOSS_QUANTILE;
    return link;
}

static double log_sum_exp(const double *outputs, int64_t width) {
    double top = outputs[likeliest_class(outputs, width)], sum = 0;
    for (int64_t i = 0; i < width; i++)
        sum += exp(outputs[i] - top);
    return top + log(sum);
}

static void softmax_in_place(double *logits, int64_t width) {
    double top = logits[likeliest_class(logits, width)], sum = 0;
    for (int64_t i = 0; i < width; i++) {
        logits[i] = exp(logits[i] - top);
        sum += logits[i];
    }
    for (int64_t i = 0; i < width; i++)
        logits[i] /= sum;
}

void link_predict(const Link *link, const double *outputs, double offset, double *prediction) {
    if (link->methods) {
        link->methods->predict(link, outputs, offset, prediction);
    } else if (link->target->label_names) {
        for (int64_t i = 0; i < link->width; i++)
            prediction[i] = 1 / (1 + exp(-outputs[i]));
    } else if (link->loss == LOSS_LOGISTIC) {
        double odds = exp(-fabs(outputs[0]));
        prediction[outputs[0] >= 0] = 1 / (1 + odds);
        prediction[!(outputs[0] >= 0)] = odds / (1 + odds);
    } else if (link->target->classes) {
        for (int64_t i = 0; i < link->width; i++)
            prediction[i] = link->loss == LOSS_ONE_VS_REST ? -real_softplus(-outputs[i]) : outputs[i];
        softmax_in_place(prediction, link->width);
    } else if (link->loss == LOSS_POISSON) {
        for (int64_t i = 0; i < link->width; i++)
            prediction[i] = exp(outputs[i] + offset);
    } else {
        for (int64_t i = 0; i < link->width; i++)
            prediction[i] = outputs[i] * link->target->spreads[i] + link->target->centers[i];
    }
    for (int64_t i = 0; target_is_forecast(link->target) && !link->target->classes && i < link->target->width; i++)
        if (prediction[i] < link->target->floors[i]) prediction[i] = link->target->floors[i];
}

double link_loss(const Link *link, const double *outputs, double offset, const double *label) {
    if (link->methods) return link->methods->loss(link, outputs, offset, label);
    if (link->loss == LOSS_SOFTMAX) return log_sum_exp(outputs, link->width) - outputs[(int64_t)label[0]];
    double sum = 0;
    for (int64_t i = 0; i < link->width; i++)
        sum += link->loss == LOSS_ONE_VS_REST
                   ? loss_value(LOSS_LOGISTIC, outputs[i], (double)i == label[0])
                   : loss_tilt(link->loss, link->target->quantile, outputs[i], label[i]) *
                         loss_value(link->loss, outputs[i] + offset, label[i]) / (double)link->width;
    return sum;
}

/* A count goes by its squared error, since its deviance grows with its size. */
double link_scaled_loss(const Link *link, const double *outputs, const Series *series, int64_t origin) {
    const Target *target = link->target;
    const double *scales = series_scales_at(series, origin);
    int64_t horizon = target->sequence.horizon;
    LossKind kind = link->loss == LOSS_POISSON ? LOSS_SQUARED : link->loss;
    double sum = 0, count = 0;
    for (int64_t i = 0; i < link->width; i++) {
        double actual = series_value(series, origin + 1 + i % horizon, i / horizon);
        if (isnan(actual)) continue;
        double value =
            link->loss == LOSS_POISSON ? exp(outputs[i]) : outputs[i] * target->spreads[i] + target->centers[i];
        double miss = ((value < target->floors[i] ? target->floors[i] : value) - actual) / scales[i / horizon];
        sum += loss_tilt(kind, target->quantile, miss, 0) * loss_value(kind, miss, 0);
        count++;
    }
    return sum / count;
}

double link_row_loss(const Link *link, const double *outputs, const Labels *labels, int64_t row) {
    if (target_reads_history(link->target)) return link_scaled_loss(link, outputs, labels->series, row);
    return link_loss(link, outputs, labels_offset(labels, row), labels->values + row * link->target->width);
}

static void fit_quantiles(const Target *target, const Labels *labels, RowSet rows, double *outputs) {
    SCOPED Weighted *sample = memory_alloc((size_t)rows.count, sizeof *sample);
    for (int64_t k = 0; k < target->width; k++) {
        for (int64_t i = 0; i < rows.count; i++) {
            int64_t row = row_set_at(rows, i);
            sample[i] = (Weighted){labels->values[row * target->width + k], labels_weight(labels, row)};
        }
        weighted_sort(sample, rows.count);
        outputs[k] = weighted_quantile(sample, rows.count, target->quantile);
    }
}

void link_fit_constant(const Link *link, const Labels *labels, RowSet rows, double *outputs) {
    if (link->methods) {
        link->methods->fit_constant(link, labels, rows, outputs);
        return;
    }
    if (link->loss == LOSS_QUANTILE) {
        fit_quantiles(link->target, labels, rows, outputs);
        return;
    }
    labels_average(labels, link->target, rows, link->loss == LOSS_SOFTMAX || link->loss == LOSS_ONE_VS_REST, outputs);
    for (int64_t k = 0; k < link->width; k++) {
        double mean = outputs[k];
        outputs[k] = link->target->task == TASK_REGRESSION ? mean : log(fmax(mean, LEAST_SHARE));
        if (link->loss == LOSS_LOGISTIC || link->loss == LOSS_ONE_VS_REST)
            outputs[k] -= log(fmax(1 - mean, LEAST_SHARE));
    }
}
