#include "engine/model/label_scorer.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/model/ranking.h"

#include <math.h>

typedef struct {
    double actual, predicted, correct; /* weights */
    int64_t rows;                      /* that have the label */
} LabelSums;

struct LabelScorer {
    const Target *target;
    int64_t rows;
    float *probabilities; /* [row, label]; the sign is set where the row lacks the label */
    double *weights;
    Ranking *ranking;
    LabelSums *sums; /* by label, and then of them all */
    bool is_pooled;  /* the sums are then those of all the shards, and so is the next */
    double accuracy;
};

LabelScorer *label_scorer_create(const Target *target, int64_t rows, Arena *arena, Error *error) {
    int64_t pairs = size_multiply(rows, target->width);
    LabelScorer scorer = {target, .probabilities = arena_try_alloc(arena, pairs, sizeof(float), error),
                          arena_try_alloc(arena, rows, sizeof(double), error), ranking_create(pairs, arena, error),
                          arena_alloc(arena, (size_t)target->width + 1, sizeof(LabelSums))};
    return scorer.probabilities && scorer.weights && scorer.ranking ? ARENA_COPY(arena, &scorer) : NULL;
}

void label_scorer_clear(LabelScorer *scorer) {
    scorer->rows = 0;
    ranking_clear(scorer->ranking);
}

void label_scorer_add(LabelScorer *scorer, const double *probabilities, const double *label, double weight) {
    int64_t width = scorer->target->width;
    for (int64_t k = 0; k < width; k++) {
        scorer->probabilities[scorer->rows * width + k] = (float)copysign(probabilities[k], label[k] - 0.5);
        ranking_add(scorer->ranking, probabilities[k], 1 - probabilities[k], label[k] > 0, weight);
    }
    scorer->weights[scorer->rows++] = weight;
}

/* The target as it decides on these rows. */
static Target with_threshold(const LabelScorer *scorer) {
    Target target = *scorer->target;
    Cutoff all = ranking_sort(scorer->ranking);
    if (target.decision && !target.threshold.is_set && cutoff_has_both_classes(all))
        target.threshold =
            some_number(ranking_threshold(scorer->ranking, ranking_decide(scorer->ranking, target.decision).cutoff));
    return target;
}

static void add_pair(LabelSums *sums, bool is_actual, bool is_predicted, double weight) {
    sums->rows += is_actual;
    sums->actual += weight * is_actual;
    sums->predicted += weight * is_predicted;
    sums->correct += weight * (is_actual && is_predicted);
}

/* Fills the sums, and returns the share of the rows whose labels are all right. */
static double count_pairs(const LabelScorer *scorer) {
    Target target = with_threshold(scorer);
    double right = 0, total = 0;
    memset(scorer->sums, 0, (size_t)(target.width + 1) * sizeof *scorer->sums);
    for (int64_t row = 0; row < scorer->rows; row++) {
        double weight = scorer->weights[row];
        bool is_right = true;
        for (int64_t k = 0; k < target.width; k++) {
            float probability = scorer->probabilities[row * target.width + k];
            bool is_actual = !signbit(probability), is_predicted = target_gives_label(&target, fabsf(probability));
            if (!is_actual && !is_predicted) continue;
            add_pair(&scorer->sums[k], is_actual, is_predicted, weight);
            add_pair(&scorer->sums[target.width], is_actual, is_predicted, weight);
            is_right &= is_actual == is_predicted;
        }
        right += weight * is_right;
        total += weight;
    }
    return right / total;
}

static double precision_of(const LabelSums *sums) {
    return sums->predicted == 0 ? 0 : sums->correct / sums->predicted;
}

static double f1_of(const LabelSums *sums) {
    return 2 * sums->correct / (sums->actual + sums->predicted);
}

bool label_scorer_pool(LabelScorer *scorer, const RemoteShards *remote, double weight, Arena *arena, Error *error) {
    int64_t count = scorer->target->width + 1;
    double *numbers = arena_alloc(arena, 3 * (size_t)count + 1, sizeof *numbers), *right = numbers + 3 * count;
    double accuracy = count_pairs(scorer);
    for (int64_t row = 0; row < scorer->rows && !isnan(accuracy); row++)
        *right += accuracy * scorer->weights[row];
    for (int64_t k = 0; k < count; k++) {
        numbers[3 * k] = scorer->sums[k].actual;
        numbers[3 * k + 1] = scorer->sums[k].predicted;
        numbers[3 * k + 2] = scorer->sums[k].correct;
    }
    remote_sum(remote, "scores", numbers, 3 * count + 1);
    for (int64_t k = 0; k < count; k++)
        scorer->sums[k] = (LabelSums){numbers[3 * k], numbers[3 * k + 1], numbers[3 * k + 2]};
    scorer->is_pooled = true;
    scorer->accuracy = *right / weight;
    scorer->ranking = ranking_pool(scorer->ranking, remote, weight * (double)(count - 1), arena, error);
    if (scorer->ranking) ranking_sort(scorer->ranking);
    return !error_is_set(error);
}

void label_scorer_measure(LabelScorer *scorer, Metrics *metrics) {
    metrics_set(metrics, METRIC_ACCURACY, scorer->is_pooled ? scorer->accuracy : count_pairs(scorer));
    const LabelSums *all = scorer->sums + scorer->target->width;
    double f1_sum = 0, f1_count = 0;
    for (const LabelSums *sums = scorer->sums; sums < all; sums++) {
        if (sums->actual + sums->predicted == 0) continue;
        f1_sum += f1_of(sums);
        f1_count++;
    }
    Metrics ranked = {0};
    ranking_measure(scorer->ranking, &ranked);
    metrics_set(metrics, METRIC_AVERAGE_PRECISION, ranked.values[METRIC_AVERAGE_PRECISION]);
    metrics_set(metrics, METRIC_PRECISION, precision_of(all));
    metrics_set(metrics, METRIC_RECALL, all->correct / all->actual);
    metrics_set(metrics, METRIC_F1, f1_of(all));
    metrics_set(metrics, METRIC_MACRO_F1, f1_sum / f1_count);
}

json_t *label_scorer_details(LabelScorer *scorer) {
    count_pairs(scorer);
    json_t *list = json_array();
    for (int64_t k = 0; k < scorer->target->width; k++) {
        const LabelSums *sums = &scorer->sums[k];
        json_array_append_new(list,
                              json_pack("{s:o, s:I, s:o, s:o, s:o}", "label",
                                        json_deep_copy(json_array_get(scorer->target->label_names, (size_t)k)), "rows",
                                        (json_int_t)sums->rows, "precision", json_from_float((float)precision_of(sums)),
                                        "recall", json_from_float((float)(sums->correct / sums->actual)), "f1",
                                        json_from_float((float)f1_of(sums))));
    }
    return json_pack("{s:o}", "by_label", list);
}
