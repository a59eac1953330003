#include "engine/models/link.h"

#define REAL_BITS 64
#include "engine/graph/formulas.h"

/* Keeps the log of a class that the rows lack finite. */
static const double LEAST_SHARE = 1e-15;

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
    } else if (link->loss == LOSS_LOGISTIC) {
        double odds = exp(-fabs(outputs[0]));
        prediction[outputs[0] >= 0] = 1 / (1 + odds);
        prediction[!(outputs[0] >= 0)] = odds / (1 + odds);
    } else if (link->target->classes) {
        for (int64_t i = 0; i < link->width; i++)
            prediction[i] = link->loss == LOSS_ONE_VS_REST ? -real_softplus(-outputs[i]) : outputs[i];
        softmax_in_place(prediction, link->width);
    } else if (link->loss == LOSS_POISSON) {
        prediction[0] = exp(outputs[0] + offset);
    } else {
        for (int64_t i = 0; i < link->width; i++)
            prediction[i] = outputs[i] * link->target->spreads[i] + link->target->centers[i];
    }
}

double link_loss(const Link *link, const double *outputs, double offset, const double *label) {
    if (link->methods) return link->methods->loss(link, outputs, offset, label);
    if (link->loss == LOSS_SOFTMAX) return log_sum_exp(outputs, link->width) - outputs[(int64_t)label[0]];
    double sum = 0;
    for (int64_t i = 0; i < link->width; i++)
        sum += link->loss == LOSS_ONE_VS_REST
                   ? loss_value(LOSS_LOGISTIC, outputs[i], (double)i == label[0])
                   : loss_value(link->loss, outputs[i] + offset, label[i]) / (double)link->width;
    return sum;
}

void link_fit_constant(const Link *link, const Labels *labels, RowSet rows, double *outputs) {
    if (link->methods) {
        link->methods->fit_constant(link, labels, rows, outputs);
        return;
    }
    bool counts_classes = link->loss == LOSS_SOFTMAX || link->loss == LOSS_ONE_VS_REST;
    double total = 0;
    memset(outputs, 0, (size_t)link->width * sizeof *outputs);
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        const double *label = labels->values + row * link->target->width;
        double weight = labels->weights ? labels->weights[row] : 1;
        total += labels->offsets ? weight * exp(labels->offsets[row]) : weight;
        if (counts_classes) outputs[(int64_t)label[0]] += weight;
        for (int64_t k = 0; !counts_classes && k < link->width; k++)
            outputs[k] += weight * label[k];
    }
    for (int64_t k = 0; k < link->width; k++) {
        double mean = outputs[k] / total;
        outputs[k] = link->target->task == TASK_REGRESSION ? mean : log(fmax(mean, LEAST_SHARE));
        if (link->loss == LOSS_LOGISTIC || link->loss == LOSS_ONE_VS_REST)
            outputs[k] -= log(fmax(1 - mean, LEAST_SHARE));
    }
}
