#include "engine/models/scorer.h"

#include "engine/base/memory.h"

#include <float.h>
#include <math.h>

enum { MOST_CONFUSED_CLASSES = 1000, SAMPLE_ROWS = 500, DIGIT_BITS = 11 };

const char *const METRIC_NAMES[] = {"loss", "accuracy", "log_loss", "f1",   "auc", "rmse",
                                    "mae",  "r2",       "deviance", "nlpd", NULL};

bool metric_suits(const char *metric, Task task) {
    if (text_equals(metric, "loss")) return true;
    if (text_equals(metric, "auc")) return task == TASK_BINARY;
    if (text_equals(metric, "deviance")) return task == TASK_COUNT;
    bool is_for_classes =
        text_equals(metric, "accuracy") || text_equals(metric, "log_loss") || text_equals(metric, "f1");
    return is_for_classes == (task == TASK_BINARY || task == TASK_MULTICLASS);
}

bool metric_is_higher_better(const char *metric) {
    return text_equals(metric, "accuracy") || text_equals(metric, "f1") || text_equals(metric, "auc") ||
           text_equals(metric, "r2");
}

typedef struct {
    double actual, predicted, correct; /* weights */
} ClassSums;

typedef struct {
    double mean, variation; /* of the actual values so far, as Welford keeps them */
    double squared_error, absolute_error;
} ValueSums;

typedef struct {
    uint32_t odds; /* of the second class: a float's bits, which order as it does */
    float weight;  /* negative for the first class */
} Ranked;

struct Scorer {
    const Link *link;
    int64_t rows, capacity;
    double weight, loss, log_loss, deviance, nlpd;
    double *prediction;
    ClassSums *classes;
    ValueSums *values;
    int64_t *confusion;
    Ranked *ranked; /* twice the capacity, for sorting */
    int sampled;
    double sample[SAMPLE_ROWS][2];
};

Scorer *scorer_create(const Link *link, int64_t rows, Error *error) {
    const Target *target = link->target;
    Ranked *ranked = NULL;
    if (target->task == TASK_BINARY && !(ranked = memory_try_alloc(2 * rows, sizeof *ranked, error))) return NULL;
    Scorer *scorer = memory_alloc(1, sizeof *scorer);
    *scorer = (Scorer){.link = link, .capacity = rows, .ranked = ranked};
    scorer->prediction = memory_alloc((size_t)target_prediction_width(target), sizeof(double));
    scorer->classes = memory_alloc((size_t)target->class_count, sizeof(ClassSums));
    scorer->values = memory_alloc((size_t)target->width, sizeof(ValueSums));
    if (target->classes && target->class_count <= MOST_CONFUSED_CLASSES)
        scorer->confusion = memory_alloc((size_t)(target->class_count * target->class_count), sizeof(int64_t));
    return scorer;
}

void scorer_free(Scorer *scorer) {
    if (!scorer) return;
    free(scorer->prediction);
    free(scorer->classes);
    free(scorer->values);
    free(scorer->confusion);
    free(scorer->ranked);
    free(scorer);
}

static void add_class(Scorer *scorer, int64_t actual, double weight) {
    const double *probabilities = scorer->prediction;
    int64_t count = scorer->link->target->class_count, predicted = likeliest_class(probabilities, count);
    scorer->classes[actual].actual += weight;
    scorer->classes[predicted].predicted += weight;
    if (actual == predicted) scorer->classes[actual].correct += weight;
    if (scorer->confusion) scorer->confusion[actual * count + predicted]++;
    scorer->log_loss -= weight * log(probabilities[actual] < DBL_EPSILON ? DBL_EPSILON : probabilities[actual]);
    if (!scorer->ranked) return;
    Ranked *ranked = &scorer->ranked[scorer->rows];
    float odds = (float)fmin(probabilities[1] / probabilities[0], FLT_MAX);
    memcpy(&ranked->odds, &odds, sizeof odds);
    ranked->weight = (float)(actual ? weight : -weight);
}

static void add_values(Scorer *scorer, const double *label, double weight) {
    const Target *target = scorer->link->target;
    for (int64_t i = 0; i < target->width; i++) {
        ValueSums *sums = &scorer->values[i];
        double actual = label[i] * target->spreads[i] + target->centers[i], predicted = scorer->prediction[i];
        double from_mean = actual - sums->mean;
        if (weight > 0) sums->mean += from_mean * weight / scorer->weight;
        sums->variation += weight * from_mean * (actual - sums->mean);
        sums->squared_error += weight * (actual - predicted) * (actual - predicted);
        sums->absolute_error += weight * fabs(actual - predicted);
        if (target->task == TASK_COUNT)
            scorer->deviance += 2 * weight * ((actual > 0 ? actual * log(actual / predicted) : 0) - actual + predicted);
        if (i == 0 && scorer->rows * SAMPLE_ROWS >= scorer->sampled * scorer->capacity) {
            scorer->sample[scorer->sampled][0] = actual;
            scorer->sample[scorer->sampled++][1] = predicted;
        }
    }
}

/* The negative log of the predicted normal density at the label, as a mean over the targets. */
static double surprise(const Scorer *scorer, const double *outputs, const double *label) {
    const Link *link = scorer->link;
    const Target *target = link->target;
    double sum = 0;
    for (int64_t i = 0; i < target->width; i++) {
        double deviation = link->methods->deviation(link, outputs, i);
        double miss = (label[i] * target->spreads[i] + target->centers[i] - scorer->prediction[i]) / deviation;
        sum += log(sqrt(2 * M_PI) * deviation) + miss * miss / 2;
    }
    return sum / (double)target->width;
}

void scorer_add(Scorer *scorer, const double *outputs, const Labels *labels, int64_t row) {
    const Link *link = scorer->link;
    const double *label = labels->values + row * link->target->width;
    double weight = labels->weights ? labels->weights[row] : 1, offset = labels->offsets ? labels->offsets[row] : 0;
    scorer->weight += weight;
    scorer->loss += weight * link_loss(link, outputs, offset, label);
    link_predict(link, outputs, offset, scorer->prediction);
    if (link->target->classes)
        add_class(scorer, (int64_t)label[0], weight);
    else
        add_values(scorer, label, weight);
    if (link_has_deviations(link)) scorer->nlpd += weight * surprise(scorer, outputs, label);
    scorer->rows++;
}

/* By radix, since a comparison sort would cost more than a small model's predictions. Returns `from` or `to`. */
static const Ranked *sort_ranked(Ranked *from, Ranked *to, int64_t count) {
    enum { DIGITS = 1 << DIGIT_BITS };
    for (int shift = 0; shift < 32; shift += DIGIT_BITS) {
        uint32_t starts[DIGITS + 1] = {0};
        for (int64_t i = 0; i < count; i++)
            starts[(from[i].odds >> shift) % DIGITS + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < count; i++)
            to[starts[(from[i].odds >> shift) % DIGITS]++] = from[i];
        Ranked *sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

/* The chance that a row of the second class outranks one of the first, with ties counting half. */
static double area_under_curve(Scorer *scorer) {
    const Ranked *ranked = sort_ranked(scorer->ranked, scorer->ranked + scorer->capacity, scorer->rows);
    double firsts = 0, seconds = 0, area = 0;
    for (int64_t i = 0; i < scorer->rows;) {
        double tied_firsts = 0, tied_seconds = 0;
        for (uint32_t odds = ranked[i].odds; i < scorer->rows && ranked[i].odds == odds; i++)
            *(ranked[i].weight < 0 ? &tied_firsts : &tied_seconds) += fabsf(ranked[i].weight);
        area += tied_seconds * (firsts + tied_firsts / 2);
        firsts += tied_firsts;
        seconds += tied_seconds;
    }
    return area / (firsts * seconds);
}

static void set_metric(json_t *metrics, const char *name, double value) {
    json_object_set_new(metrics, name, json_from_double(value));
}

/* F1 is the positive class's or, for several classes, the mean over those that occur. */
static void set_class_metrics(Scorer *scorer, json_t *metrics) {
    const Target *target = scorer->link->target;
    double correct = 0, f1_sum = 0, f1_count = 0;
    for (int64_t i = 0; i < target->class_count; i++) {
        const ClassSums *sums = &scorer->classes[i];
        correct += sums->correct;
        if (sums->actual + sums->predicted == 0 || (target->task == TASK_BINARY && i != target->positive)) continue;
        f1_sum += 2 * sums->correct / (sums->actual + sums->predicted);
        f1_count++;
    }
    set_metric(metrics, "accuracy", correct / scorer->weight);
    set_metric(metrics, "log_loss", scorer->log_loss / scorer->weight);
    set_metric(metrics, "f1", f1_sum / f1_count);
    if (scorer->ranked) set_metric(metrics, "auc", area_under_curve(scorer));
}

static void set_value_metrics(const Scorer *scorer, json_t *metrics) {
    const Target *target = scorer->link->target;
    double squared = 0, absolute = 0, explained = 0, width = (double)target->width;
    for (const ValueSums *sums = scorer->values; sums < scorer->values + target->width; sums++) {
        squared += sums->squared_error;
        absolute += sums->absolute_error;
        explained += 1 - sums->squared_error / sums->variation;
    }
    set_metric(metrics, "rmse", sqrt(squared / width / scorer->weight));
    set_metric(metrics, "mae", absolute / width / scorer->weight);
    set_metric(metrics, "r2", explained / width);
    if (target->task == TASK_COUNT) set_metric(metrics, "deviance", scorer->deviance / scorer->weight);
    if (link_has_deviations(scorer->link)) set_metric(metrics, "nlpd", scorer->nlpd / scorer->weight);
}

json_t *scorer_metrics(Scorer *scorer) {
    json_t *metrics = json_object();
    set_metric(metrics, "loss", scorer->loss / scorer->weight);
    if (scorer->link->target->classes)
        set_class_metrics(scorer, metrics);
    else
        set_value_metrics(scorer, metrics);
    return metrics;
}

json_t *scorer_details(const Scorer *scorer, int64_t most_classes) {
    const Target *target = scorer->link->target;
    json_auto_t *rows = json_array();
    for (int i = 0; i < scorer->sampled; i++)
        json_array_append_new(rows, json_pack("[o, o]", json_from_float((float)scorer->sample[i][0]),
                                              json_from_float((float)scorer->sample[i][1])));
    if (!target->classes) return json_pack("{s:O}", "sample", rows);
    if (!scorer->confusion || target->class_count > most_classes) return json_object();
    for (int64_t actual = 0; actual < target->class_count; actual++) {
        json_t *counts = json_array();
        for (int64_t predicted = 0; predicted < target->class_count; predicted++)
            json_array_append_new(counts, json_integer(scorer->confusion[actual * target->class_count + predicted]));
        json_array_append_new(rows, counts);
    }
    return json_pack("{s:o, s:O}", "classes", json_deep_copy(target->classes), "confusion_matrix", rows);
}
