#include "engine/job/blend.h"

#include "engine/auto/auto.h"
#include "engine/base/memory.h"
#include "engine/model/mixture.h"

#include <assert.h>
#include <float.h>

/* The resamples share a budget of predictions. So many rows that they would get too few choose well without them. */
enum { GREEDY_STEPS = 20, MOST_BAGS = 40, LEAST_BAGS = 5, BAGGED_PREDICTIONS = 120000 };
/* Weights are whole hundredths. A member with fewer than the second costs more to run than it adds. */
enum { WEIGHT_PARTS = 100, LEAST_PARTS = 6 };
/* The deviation that the log of a blend's temperature is taken to have before the rows are seen. */
static const double USUAL_LOG_TEMPERATURE = 0.1;

typedef struct {
    const Tryout *tryout;
    int64_t width;                        /* for classes 1, since the loss needs only the label's probability */
    double *predictions[MOST_CANDIDATES]; /* [row, width] */
    double *row_weights, *sums, *mean;    /* by row; [row, width]; room for a row */
} Selector;

/* Class weights skew the candidates' probabilities on purpose, which the blend must not undo. */
static double weight_of_row(const Tryout *tryout, int64_t index) {
    int64_t row = row_set_at(tryout->rows, index);
    const double *by_class = tryout->prepared->class_weights;
    return labels_weight(tryout->labels, row) * (by_class ? by_class[(int64_t)tryout->labels->values[row]] : 1);
}

static double loss_of_row(const Tryout *tryout, int64_t index, const double *outputs) {
    return link_row_loss(&tryout->link, outputs, tryout->labels, row_set_at(tryout->rows, index));
}

static void open_selector(Selector *selector, const Tryout *tryout, Arena *arena) {
    const Link *link = &tryout->link;
    size_t rows = (size_t)tryout->rows.count, width = link->target->classes ? 1 : (size_t)link->width;
    *selector = (Selector){tryout, (int64_t)width, .row_weights = arena_alloc(arena, rows, sizeof(double)),
                           arena_alloc(arena, rows * width, sizeof(double)), arena_alloc(arena, width, sizeof(double))};
    for (int64_t i = 0; i < tryout->rows.count; i++)
        selector->row_weights[i] = weight_of_row(tryout, i);
    for (int candidate = 0; candidate < tryout->candidate_count; candidate++) {
        double *predictions = selector->predictions[candidate] = tryout_predict(tryout, candidate, 0);
        arena_defer(arena, free, predictions);
        for (int64_t i = 0; link->target->classes && i < tryout->rows.count; i++)
            predictions[i] =
                predictions[i * link->width + (int64_t)tryout->labels->values[row_set_at(tryout->rows, i)]];
    }
}

/* Of the mean of so many members: those summed so far, and this one. */
static double loss_with(const Selector *selector, const double *added, int members, const uint8_t *counts) {
    const Tryout *tryout = selector->tryout;
    double sum = 0, share = 1.0 / members, *mean = selector->mean;
    for (int64_t i = 0, width = selector->width; i < tryout->rows.count; i++) {
        double weight = selector->row_weights[i] * (counts ? counts[i] : 1);
        if (weight == 0) continue;
        for (int64_t k = 0; k < width; k++)
            mean[k] = (selector->sums[i * width + k] + added[i * width + k]) * share;
        if (tryout->link.target->classes) {
            sum -= weight * log(mean[0] + DBL_MIN);
        } else {
            mixture_to_outputs(&tryout->link, 1, mean);
            sum += weight * loss_of_row(tryout, i, mean);
        }
    }
    return sum;
}

/* On the rows that a resample has, or on all of them if `counts` is NULL. */
static void select_greedily(const Selector *selector, const uint8_t *counts, double *weights) {
    int64_t size = selector->tryout->rows.count * selector->width;
    memset(selector->sums, 0, (size_t)size * sizeof *selector->sums);
    for (int step = 1; step <= GREEDY_STEPS; step++) {
        int best = 0;
        double least = INFINITY;
        for (int candidate = 0; candidate < selector->tryout->candidate_count; candidate++) {
            double loss = loss_with(selector, selector->predictions[candidate], step, counts);
            if (loss < least) best = candidate;
            least = fmin(least, loss);
        }
        for (int64_t i = 0; i < size; i++)
            selector->sums[i] += selector->predictions[best][i];
        weights[best] += 1.0 / GREEDY_STEPS;
    }
}

/* A forecast's held-out origins may span only a few horizons, which all its resamples share. The fewer they are, the
 * nearer its weights stay to the first two candidates, which are the safest, and above all to the first. */
static void shrink_forecast(const Selector *selector, const uint8_t *counts, double *weights) {
    static const double PRIOR_UNITS = 8, SECOND_ODDS = 0.25;
    const Tryout *tryout = selector->tryout;
    double trust = (double)tryout->bootstrap.unit_count / ((double)tryout->bootstrap.unit_count + PRIOR_UNITS);
    memset(selector->sums, 0, (size_t)(tryout->rows.count * selector->width) * sizeof *selector->sums);
    double ratio = loss_with(selector, selector->predictions[0], 1, counts) /
                   loss_with(selector, selector->predictions[1], 1, counts);
    if (isnan(ratio)) return;
    for (int candidate = 0; candidate < tryout->candidate_count; candidate++)
        weights[candidate] *= trust;
    double first_share = 1 / (1 + SECOND_ODDS * ratio * ratio);
    weights[0] += (1 - trust) * first_share;
    weights[1] += (1 - trust) * (1 - first_share);
}

static void select_weights(const Selector *selector, const uint8_t *counts, double *weights) {
    select_greedily(selector, counts, weights);
    if (target_reads_history(selector->tryout->link.target)) shrink_forecast(selector, counts, weights);
}

/* Drops the light ones, lightest first, and shares the parts among the rest. The heaviest takes the rounding. */
static void round_weights(double *weights, int count) {
    double total = 1, given = 0;
    for (;;) {
        double *lightest = NULL;
        for (double *weight = weights; weight < weights + count; weight++)
            if (*weight > 0 && (!lightest || *weight < *lightest)) lightest = weight;
        if (!lightest || *lightest * WEIGHT_PARTS >= LEAST_PARTS * total) break;
        total -= *lightest;
        *lightest = 0;
    }
    int64_t heaviest = likeliest_class(weights, count);
    for (int i = 0; i < count; i++)
        given += weights[i] = round(weights[i] * WEIGHT_PARTS / total);
    weights[heaviest] += WEIGHT_PARTS - given;
    for (int i = 0; i < count; i++)
        weights[i] /= WEIGHT_PARTS;
}

/* A row that every bag has takes the weights of them all. */
static const double *average_bags_without(const Tryout *tryout, const double *by_bag, int bags, const double *of_all,
                                          Arena *arena) {
    int count = tryout->candidate_count;
    double *weights = arena_alloc(arena, (size_t)(tryout->rows.count * count), sizeof *weights);
    for (int64_t i = 0; i < tryout->rows.count; i++) {
        double *own = weights + i * count, absences = 0;
        for (int bag = 0; bag < bags; bag++) {
            if (bootstrap_counts(&tryout->bootstrap, bag)[i] > 0) continue;
            absences++;
            for (int k = 0; k < count; k++)
                own[k] += by_bag[bag * count + k];
        }
        for (int k = 0; k < count; k++)
            own[k] = absences > 0 ? own[k] / absences : of_all[k];
    }
    return weights;
}

static void choose_weights(Blend *blend, const Tryout *tryout, Arena *arena) {
    assert(tryout->candidate_count > 1);
    SCOPED_ARENA scratch = {0};
    Selector selector;
    open_selector(&selector, tryout, &scratch);
    int count = tryout->candidate_count;
    int bags = (int)size_min(MOST_BAGS, BAGGED_PREDICTIONS / (tryout->rows.count * selector.width));
    double *weights = arena_alloc(arena, (size_t)count, sizeof *weights);
    if (bags < LEAST_BAGS) {
        select_weights(&selector, NULL, weights);
    } else {
        double *by_bag = arena_alloc(&scratch, (size_t)bags * (size_t)count, sizeof *by_bag);
        for (int bag = 0; bag < bags; bag++) {
            select_weights(&selector, bootstrap_counts(&tryout->bootstrap, bag), &by_bag[(int64_t)bag * count]);
            for (int k = 0; k < count; k++)
                weights[k] += by_bag[bag * count + k] / bags;
        }
        blend->unchosen_weights = average_bags_without(tryout, by_bag, bags, weights, arena);
    }
    round_weights(weights, count);
    blend->weights = weights;
}

/* Mean predictions, by weights for each row unless those are NULL. */
static double *mix(const Tryout *tryout, const double *weights, const double *by_row, int draw) {
    int count = tryout->candidate_count;
    int64_t width = tryout->link.width, size = tryout->rows.count * width;
    double *mixture = memory_alloc((size_t)size, sizeof *mixture);
    for (int candidate = 0; candidate < count; candidate++) {
        if (!by_row && weights[candidate] == 0) continue;
        SCOPED double *predictions = tryout_predict(tryout, candidate, draw);
        for (int64_t i = 0; i < size; i++)
            mixture[i] += predictions[i] * (by_row ? by_row[i / width * count + candidate] : weights[candidate]);
    }
    return mixture;
}

/* A mean of probabilities is less sure than its members, and often less than it could be. This is one step of Newton's
 * method on the log of the temperature, held back by a prior so that few rows move it little. */
static void fit_temperature(Blend *blend, const Tryout *tryout) {
    const double step = USUAL_LOG_TEMPERATURE;
    int64_t width = tryout->link.width;
    SCOPED double *mixture = mix(tryout, blend->weights, NULL, 0);
    SCOPED double *outputs = memory_alloc((size_t)width, sizeof *outputs);
    double losses[3] = {0}, mean_weight = 0;
    for (int64_t i = 0; i < tryout->rows.count; i++) {
        mean_weight += weight_of_row(tryout, i) / (double)tryout->rows.count;
        for (int at = 0; at < 3; at++) {
            memcpy(outputs, mixture + i * width, (size_t)width * sizeof *outputs);
            mixture_to_outputs(&tryout->link, exp((at - 1) * step), outputs);
            losses[at] += weight_of_row(tryout, i) * loss_of_row(tryout, i, outputs);
        }
    }
    double slope = (losses[2] - losses[0]) / (2 * step * mean_weight);
    double curvature = (losses[2] - 2 * losses[1] + losses[0]) / (step * step * mean_weight);
    if (!(curvature > 0)) return;
    double precision = curvature + 1 / (step * step);
    double change = fmax(-3 * step, fmin(3 * step, -slope / precision));
    blend->temperature = round(exp(change) * WEIGHT_PARTS) / WEIGHT_PARTS;
    blend->optimism = mean_weight * curvature / precision;
}

Blend blend_choose(const Tryout *tryout, const double *weights, Arena *arena) {
    static const double ALONE = 1;
    if (tryout->candidate_count == 1) return (Blend){&ALONE, 1};
    Blend blend = {weights, 1};
    if (!weights) choose_weights(&blend, tryout, arena);
    bool is_mixed = blend.weights[likeliest_class(blend.weights, tryout->candidate_count)] < 1;
    if (is_mixed && tryout->link.target->classes) fit_temperature(&blend, tryout);
    return blend;
}

double *blend_outputs(const Blend *blend, const Tryout *tryout, int draw) {
    if (tryout->candidate_count == 1) return tryout_predict(tryout, 0, draw);
    double *outputs = mix(tryout, blend->weights, draw == OWN_DRAW ? NULL : blend->unchosen_weights, draw);
    for (int64_t i = 0; i < tryout->rows.count; i++)
        mixture_to_outputs(&tryout->link, blend->temperature, outputs + i * tryout->link.width);
    return outputs;
}
