#include "engine/model/ranking.h"

#include <float.h>
#include <math.h>

enum { DIGIT_BITS = 11 };

typedef struct {
    uint32_t key; /* the inverted bits of the odds as a float, so the likeliest row has the least */
    float weight; /* its sign is set for a negative row */
} Ranked;

struct Ranking {
    Ranked *rows, *room; /* the second is for sorting */
    int64_t count;
    bool is_sorted;
    Cutoff all;
};

Ranking *ranking_create(int64_t capacity, Arena *arena, Error *error) {
    Ranked *rows = arena_try_alloc(arena, 2 * capacity, sizeof *rows, error);
    return rows ? ARENA_COPY(arena, (&(Ranking){rows, rows + capacity})) : NULL;
}

void ranking_clear(Ranking *ranking) {
    *ranking = (Ranking){ranking->rows, ranking->room};
}

/* A probability that is NaN spoils the weights, and so every metric. */
void ranking_add(Ranking *ranking, double probability, double complement, bool is_positive, double weight) {
    float odds = (float)fmin(probability / complement, FLT_MAX), kept = isnan(probability) ? NAN : (float)weight;
    uint32_t bits;
    memcpy(&bits, &odds, sizeof bits);
    ranking->rows[ranking->count++] = (Ranked){~bits, copysignf(kept, (float)is_positive - 0.5F)};
    ranking->is_sorted = false;
}

/* With no branch, which would be a coin toss. */
static void pass_row(const Ranking *ranking, Cutoff *cutoff) {
    double weight = ranking->rows[cutoff->end++].weight;
    bool is_negative = signbit(weight);
    cutoff->positives += (fabs(weight) + weight) / 2;
    cutoff->negatives += (fabs(weight) - weight) / 2;
    cutoff->positive_rows += !is_negative;
    cutoff->negative_rows += is_negative;
}

/* By radix, since a comparison sort would cost more than a small model's predictions. */
Cutoff ranking_sort(Ranking *ranking) {
    enum { DIGITS = 1 << DIGIT_BITS };
    if (ranking->is_sorted) return ranking->all;
    for (int shift = 0; shift < 32; shift += DIGIT_BITS) {
        Ranked *from = ranking->rows, *to = ranking->room;
        uint32_t starts[DIGITS + 1] = {0};
        for (int64_t i = 0; i < ranking->count; i++)
            starts[(from[i].key >> shift) % DIGITS + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            starts[digit + 1] += starts[digit];
        for (int64_t i = 0; i < ranking->count; i++)
            to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
        ranking->rows = to;
        ranking->room = from;
    }
    Cutoff all = {0};
    while (all.end < ranking->count)
        pass_row(ranking, &all);
    ranking->is_sorted = true;
    return ranking->all = all;
}

/* An AUC counts ties as half, and the average precision is scikit-learn's: a sum over the steps of the recall. */
void ranking_measure(const Ranking *ranking, Metrics *metrics) {
    double area = 0, precisions = 0;
    for (Cutoff cutoff = {0}; cutoff.end < ranking->count;) {
        Cutoff before = cutoff;
        for (uint32_t key = ranking->rows[cutoff.end].key;
             cutoff.end < ranking->count && ranking->rows[cutoff.end].key == key;)
            pass_row(ranking, &cutoff);
        area += (cutoff.negatives - before.negatives) * (cutoff.positives + before.positives) / 2;
        precisions +=
            (cutoff.positives - before.positives) * cutoff.positives / (cutoff.positives + cutoff.negatives + DBL_MIN);
    }
    metrics_set(metrics, METRIC_AUC, area / (ranking->all.positives * ranking->all.negatives));
    metrics_set(metrics, METRIC_AVERAGE_PRECISION, precisions / ranking->all.positives);
}

static double logit_of(const Ranked *row) {
    enum { MOST_LOGIT = 100 };
    float odds;
    memcpy(&odds, &(uint32_t){~row->key}, sizeof odds);
    return fmax(log((double)odds), -MOST_LOGIT);
}

/* The bins are even in the asinh of the standardised logit: narrow where the rows crowd, and wide where few are. */
Ranking *ranking_pool(const Ranking *ranking, const RemoteShards *remote, double total, Arena *arena, Error *error) {
    enum { BINS = 1024, REACH = 4, BINS_PER_UNIT = BINS / (2 * REACH), UNITS_PER_DEVIATION = 4 };
    double moments[2] = {0}, weights[2 * BINS] = {0};
    for (const Ranked *row = ranking->rows; row < ranking->rows + ranking->count; row++) {
        double logit = logit_of(row), share = fabsf(row->weight) / total;
        moments[0] += share * logit;
        moments[1] += share * logit * logit;
    }
    remote_sum(remote, "scores", moments, 2);
    double scale = UNITS_PER_DEVIATION / sqrt(fmax(moments[1] - moments[0] * moments[0], FLT_EPSILON * FLT_EPSILON));
    for (const Ranked *row = ranking->rows; row < ranking->rows + ranking->count; row++) {
        int bin = (int)fmin(fmax((asinh(scale * (logit_of(row) - moments[0])) + REACH) * BINS_PER_UNIT, 0), BINS - 1);
        weights[2 * bin + !signbit(row->weight)] += fabsf(row->weight);
    }
    remote->sum(remote->context, (RemoteSum){"scores", weights, 2L * BINS, total > 0 ? 2 * total : 1});
    Ranking *pooled = ranking_create(2L * BINS, arena, error);
    for (int i = 0; pooled && i < 2 * BINS; i++) {
        int bin = i / 2;
        if (weights[i] != 0) ranking_add(pooled, bin + 1, 1, i % 2, weights[i]);
    }
    return pooled;
}

/* As a float, which is all that a reply or an ONNX runtime may have to compare with a threshold. */
static float probability_at(const Ranking *ranking, int64_t index) {
    uint32_t bits = ~ranking->rows[index].key;
    float odds;
    memcpy(&odds, &bits, sizeof odds);
    return (float)(odds / (1.0 + odds));
}

bool ranking_lower(const Ranking *ranking, Cutoff *cutoff) {
    if (cutoff->end == ranking->count) return false;
    float probability = probability_at(ranking, cutoff->end);
    do
        pass_row(ranking, cutoff);
    while (cutoff->end < ranking->count && probability_at(ranking, cutoff->end) == probability);
    return true;
}

double ranking_threshold(const Ranking *ranking, Cutoff cutoff) {
    if (cutoff.end == ranking->count) return 0;
    double above = cutoff.end ? probability_at(ranking, cutoff.end - 1) : 1,
           below = probability_at(ranking, cutoff.end);
    double middle = (above + below) / 2;
    for (int places = 1; places < DBL_DIG; places++) {
        double scale = pow(10, places), rounded = round(middle * scale) / scale;
        if (fabs(rounded - middle) <= (above - below) / 4) return rounded;
    }
    return middle;
}

/* With no row labelled positive, the precision is 0, as scikit-learn has it. */
void cutoff_measure(Cutoff cutoff, Cutoff all, Metrics *metrics) {
    double labelled = cutoff.positives + cutoff.negatives, passed = all.negatives - cutoff.negatives;
    double recall = cutoff.positives / all.positives, specificity = passed / all.negatives;
    metrics_set(metrics, METRIC_ACCURACY, (cutoff.positives + passed) / (all.positives + all.negatives));
    metrics_set(metrics, METRIC_BALANCED_ACCURACY, (recall + specificity) / 2);
    metrics_set(metrics, METRIC_PRECISION, labelled == 0 ? 0 : cutoff.positives / labelled);
    metrics_set(metrics, METRIC_RECALL, recall);
    metrics_set(metrics, METRIC_F1, 2 * cutoff.positives / (labelled + all.positives));
}

/* What a row above the cutoff weighs on average. */
static double mean_weight(Cutoff cutoff) {
    return (cutoff.positives + cutoff.negatives) / (double)(cutoff.positive_rows + cutoff.negative_rows);
}

/* The lower end of Wilson's interval of two standard errors, so that two lucky rows do not beat a hundred. */
static double least_precision(Cutoff cutoff) {
    double rows = (double)(cutoff.positive_rows + cutoff.negative_rows);
    double share = cutoff.positives / (cutoff.positives + cutoff.negatives);
    return (share * rows + 2 - 2 * sqrt(share * (1 - share) * rows + 1)) / (rows + 4);
}

/* It rises with what the rule wants. For a precision, that is for when none meets it. */
static double merit(const DecisionSpec *rule, Cutoff cutoff, Cutoff all) {
    if (rule->costs)
        return rule->costs->false_negative * cutoff.positives - rule->costs->false_positive * cutoff.negatives;
    if (rule->min_precision.is_set) return least_precision(cutoff);
    switch (rule->maximize.value) {
    case MAXIMIZE_ACCURACY: return cutoff.positives - cutoff.negatives;
    case MAXIMIZE_BALANCED_ACCURACY: return cutoff.positives / all.positives - cutoff.negatives / all.negatives;
    default: return cutoff.positives / (cutoff.positives + cutoff.negatives + all.positives);
    }
}

static Cutoff best_cutoff(const Ranking *ranking, const DecisionSpec *rule) {
    Cutoff best = {0};
    double most = 0;
    for (Cutoff cutoff = {0}; ranking_lower(ranking, &cutoff);) {
        double own = merit(rule, cutoff, ranking->all);
        if (own > most) best = cutoff;
        most = fmax(most, own);
    }
    return best;
}

/* The next row may be the one that is missed, so it is counted in, as conformal prediction does. The recall of new rows
 * is then on average at least what was asked for. */
static Decision decide_for_recall(const Ranking *ranking, double recall) {
    Cutoff all = ranking->all, cutoff = {0};
    double wanted = fmin(all.positives, recall * (all.positives + all.positives / (double)all.positive_rows));
    while (cutoff.positives < wanted && ranking_lower(ranking, &cutoff))
        continue;
    return (Decision){cutoff, recall <= (double)all.positive_rows / (double)(all.positive_rows + 1)};
}

/* Likewise with one false positive more than was seen. Zeroed if there is none. */
static Cutoff cutoff_for_precision(const Ranking *ranking, double precision) {
    Cutoff best = {0};
    for (Cutoff cutoff = {0}; ranking_lower(ranking, &cutoff);)
        if (cutoff.positives > best.positives &&
            cutoff.positives >= precision * (cutoff.positives + cutoff.negatives + mean_weight(cutoff)))
            best = cutoff;
    return best;
}

Decision ranking_decide(const Ranking *ranking, const DecisionSpec *rule) {
    if (rule->min_recall.is_set) return decide_for_recall(ranking, rule->min_recall.value);
    if (!rule->min_precision.is_set) return (Decision){best_cutoff(ranking, rule), true};
    Cutoff cutoff = cutoff_for_precision(ranking, rule->min_precision.value);
    return cutoff.end > 0 ? (Decision){cutoff, true} : (Decision){best_cutoff(ranking, rule), false};
}
