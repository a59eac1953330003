#include "engine/model/scorer.h"

#include "engine/base/memory.h"
#include "engine/model/answer.h"
#include "engine/model/label_scorer.h"
#include "engine/model/ranking.h"

#include <float.h>
#include <math.h>

enum { MOST_CONFUSED_CLASSES = 1000, SAMPLE_ROWS = 500, ROW_SCORE_BYTES = 128 << 10 };

typedef struct {
    double actual, predicted, correct; /* weights */
} ClassSums;

typedef struct {
    double weight, scaled_error;
    double mean, variation; /* of the actual values so far, as Welford keeps them */
    double squared_error, absolute_error, quantile_loss;
} ValueSums;

/* The part of a row's score that needs logarithms, and no other row. */
typedef struct {
    double loss;
    double log_loss; /* the negative log of the predicted probability or density of the label, where there is one */
    double prediction[];
} RowScore;

struct Scorer {
    const Link *link;
    int64_t rows, capacity;
    double weight, loss, log_loss, deviance;
    char *scores;
    int64_t score_bytes, score_count;
    ClassSums *classes;
    ValueSums *values;
    int64_t *confusion;
    Ranking *ranking;    /* of a binary task */
    LabelScorer *labels; /* of a multilabel task */
    int sampled;
    double sample[SAMPLE_ROWS][2];
};

static int64_t score_bytes_of(const Link *link) {
    return (int64_t)(sizeof(RowScore) + (size_t)target_prediction_width(link->target) * sizeof(double));
}

Scorer *scorer_create(const Link *link, int64_t rows, Arena *arena, Error *error) {
    const Target *target = link->target;
    Ranking *ranking = NULL;
    if (target->task == TASK_BINARY && !(ranking = ranking_create(rows, arena, error))) return NULL;
    Scorer *scorer = arena_alloc(arena, 1, sizeof *scorer);
    *scorer = (Scorer){.link = link, .capacity = rows, .ranking = ranking};
    if (target->label_names && !(scorer->labels = label_scorer_create(target, rows, arena, error))) return NULL;
    scorer->score_bytes = score_bytes_of(link);
    scorer->score_count = size_max(1, size_min(rows, ROW_SCORE_BYTES / scorer->score_bytes));
    scorer->scores = arena_alloc(arena, (size_t)scorer->score_count, (size_t)scorer->score_bytes);
    scorer->classes = arena_alloc(arena, (size_t)target->class_count, sizeof(ClassSums));
    scorer->values = arena_alloc(arena, (size_t)target->width, sizeof(ValueSums));
    if (target->classes && target->class_count <= MOST_CONFUSED_CLASSES)
        scorer->confusion = arena_alloc(arena, (size_t)(target->class_count * target->class_count), sizeof(int64_t));
    return scorer;
}

void scorer_clear(Scorer *scorer) {
    const Target *target = scorer->link->target;
    scorer->rows = scorer->sampled = 0;
    scorer->weight = scorer->loss = scorer->log_loss = scorer->deviance = 0;
    scorer->confusion = NULL;
    if (scorer->ranking) ranking_clear(scorer->ranking);
    if (scorer->labels) label_scorer_clear(scorer->labels);
    memset(scorer->classes, 0, (size_t)target->class_count * sizeof(ClassSums));
    memset(scorer->values, 0, (size_t)target->width * sizeof(ValueSums));
}

static void add_class(Scorer *scorer, const double *probabilities, int64_t actual, double weight) {
    const Target *target = scorer->link->target;
    int64_t count = target->class_count, predicted = answer_class(target, probabilities);
    scorer->classes[actual].actual += weight;
    scorer->classes[predicted].predicted += weight;
    scorer->classes[actual].correct += weight * (actual == predicted);
    if (scorer->confusion) scorer->confusion[actual * count + predicted]++;
    if (scorer->ranking)
        ranking_add(scorer->ranking, probabilities[target->positive], probabilities[1 - target->positive],
                    actual == target->positive, weight);
}

/* A forecast's gaps are not scored. */
static void add_values(Scorer *scorer, const double *prediction, const Labels *labels, int64_t row, double weight) {
    const Target *target = scorer->link->target;
    const Series *series = labels->series;
    const double *label = labels->values + row * target->width, *scales = series ? series_scales_at(series, row) : NULL;
    for (int64_t i = 0, horizon = target->sequence.horizon; i < target->width; i++) {
        if (series && !series_has_target(series, row + 1 + i % horizon)) continue;
        ValueSums *sums = &scorer->values[i];
        sums->weight += weight;
        double actual = label[i] * target->spreads[i] + target->centers[i], predicted = prediction[i];
        double from_mean = actual - sums->mean;
        if (weight > 0) sums->mean += from_mean * weight / sums->weight;
        sums->variation += weight * from_mean * (actual - sums->mean);
        sums->squared_error += weight * (actual - predicted) * (actual - predicted);
        sums->absolute_error += weight * fabs(actual - predicted);
        if (series) sums->scaled_error += weight * fabs(actual - predicted) / scales[i / horizon];
        sums->quantile_loss += weight * (actual - predicted) * (target->quantile - (actual < predicted));
        if (target->task == TASK_COUNT)
            scorer->deviance += 2 * weight * ((actual > 0 ? actual * log(actual / predicted) : 0) - actual + predicted);
        if (i == 0 && scorer->rows * SAMPLE_ROWS >= scorer->sampled * scorer->capacity) {
            scorer->sample[scorer->sampled][0] = actual;
            scorer->sample[scorer->sampled++][1] = predicted;
        }
    }
}

/* For values it is that of a normal density, as a mean over the targets. */
static double row_log_loss(const Link *link, const double *outputs, const double *prediction, const double *label) {
    const Target *target = link->target;
    if (target->classes)
        return -log(prediction[(int64_t)label[0]] < DBL_EPSILON ? DBL_EPSILON : prediction[(int64_t)label[0]]);
    double sum = 0;
    for (int64_t i = 0; link_has_deviations(link) && i < target->width; i++) {
        double deviation = link->methods->deviation(link, outputs, i);
        double miss = (label[i] * target->spreads[i] + target->centers[i] - prediction[i]) / deviation;
        sum += log(sqrt(2 * M_PI) * deviation) + miss * miss / 2;
    }
    return sum / (double)target->width;
}

static RowScore *score_at(const Scorer *scorer, int64_t index) {
    return (RowScore *)(scorer->scores + index * scorer->score_bytes);
}

static void score_row(const Link *link, const double *outputs, const Labels *labels, int64_t row, RowScore *score) {
    const double *label = labels->values + row * link->target->width;
    double offset = labels_offset(labels, row);
    score->loss = link_row_loss(link, outputs, labels, row);
    link_predict(link, outputs, offset, score->prediction);
    score->log_loss = link->target->label_names ? score->loss : row_log_loss(link, outputs, score->prediction, label);
}

static void tally_row(Scorer *scorer, const RowScore *score, const Labels *labels, int64_t row, double factor) {
    const double *label = labels->values + row * scorer->link->target->width;
    double weight = factor * labels_weight(labels, row);
    scorer->weight += weight;
    scorer->loss += weight * score->loss;
    scorer->log_loss += weight * score->log_loss;
    if (scorer->link->target->classes)
        add_class(scorer, score->prediction, (int64_t)label[0], weight);
    else if (scorer->labels)
        label_scorer_add(scorer->labels, score->prediction, label, weight);
    else
        add_values(scorer, score->prediction, labels, row, weight);
    scorer->rows++;
}

void scorer_add(Scorer *scorer, const double *outputs, const Labels *labels, int64_t row) {
    score_row(scorer->link, outputs, labels, row, score_at(scorer, 0));
    tally_row(scorer, score_at(scorer, 0), labels, row, 1);
}

struct RowScores {
    const Link *link;
    const Labels *labels;
    RowSet rows;
    int64_t score_bytes;
    char *scores;
};

RowScores *row_scores_create(const Link *link, const Labels *labels, RowSet rows, Arena *arena, Error *error) {
    RowScores scores = {link, labels, rows, score_bytes_of(link)};
    scores.scores = arena_try_alloc(arena, rows.count, (size_t)scores.score_bytes, error);
    return scores.scores ? ARENA_COPY(arena, &scores) : NULL;
}

static RowScore *row_score_at(const RowScores *scores, int64_t index) {
    return (RowScore *)(scores->scores + index * scores->score_bytes);
}

void row_scores_set(RowScores *scores, int64_t index, const double *outputs) {
    score_row(scores->link, outputs, scores->labels, row_set_at(scores->rows, index), row_score_at(scores, index));
}

double row_scores_mean_loss(const RowScores *scores, int64_t rows, const uint8_t *counts) {
    double sum = 0, total = 0;
    for (int64_t i = 0; i < rows; i++) {
        double weight = (counts ? counts[i] : 1) * labels_weight(scores->labels, row_set_at(scores->rows, i));
        sum += weight * row_score_at(scores, i)->loss;
        total += weight;
    }
    return sum / total;
}

void scorer_add_scored(Scorer *scorer, const RowScores *scores, int64_t index, double factor) {
    tally_row(scorer, row_score_at(scores, index), scores->labels, row_set_at(scores->rows, index), factor);
}

typedef struct {
    const Scorer *scorer;
    int members;
    ScoredRows rows;
} Scoring;

static void score_share(void *context, int member) {
    const Scoring *scoring = context;
    const Link *link = scoring->scorer->link;
    ScoredRows scored = scoring->rows;
    int64_t end = scored.rows.count * (member + 1) / scoring->members;
    for (int64_t i = scored.rows.count * member / scoring->members; i < end; i++)
        score_row(link, scored.outputs + i * link->width, scored.labels,
                  scored.first_label + row_set_at(scored.rows, i), score_at(scoring->scorer, i));
}

void scorer_add_rows(Scorer *scorer, Team *team, ScoredRows scored) {
    for (int64_t first = 0; first < scored.rows.count; first += scorer->score_count) {
        Scoring scoring = {scorer, team_size(team), scored};
        scoring.rows.outputs += first * scorer->link->width;
        scoring.rows.rows = row_set_part(scored.rows, first, size_min(scorer->score_count, scored.rows.count - first));
        team_run(team, score_share, &scoring);
        for (int64_t i = 0; i < scoring.rows.rows.count; i++)
            tally_row(scorer, score_at(scorer, i), scored.labels,
                      scored.first_label + row_set_at(scored.rows, first + i), 1);
    }
}

/* A variation about one mean becomes one about another by the square of the distance between them. */
static void pool_values(Scorer *scorer, const RemoteShards *remote) {
    enum { NUMBERS = sizeof(ValueSums) / sizeof(double) };
    int64_t width = scorer->link->target->width;
    const double *centers = scorer->link->target->centers;
    for (ValueSums *sums = scorer->values; sums < scorer->values + width; sums++) {
        double offset = sums->mean - centers[sums - scorer->values];
        sums->variation += sums->weight * offset * offset;
        sums->mean = sums->weight * offset;
    }
    remote_sum(remote, "scores", (double *)scorer->values, width * NUMBERS);
    for (ValueSums *sums = scorer->values; sums < scorer->values + width; sums++) {
        sums->variation -= sums->mean * sums->mean / sums->weight;
        sums->mean = centers[sums - scorer->values] + sums->mean / sums->weight;
    }
}

bool scorer_pool(Scorer *scorer, const RemoteShards *remote, Arena *arena, Error *error) {
    enum { CLASS_NUMBERS = sizeof(ClassSums) / sizeof(double) };
    if (!remote) return true;
    const Target *target = scorer->link->target;
    double totals[] = {scorer->weight, scorer->loss, scorer->log_loss, scorer->deviance};
    remote_sum(remote, "scores", totals, COUNT_OF(totals));
    scorer->weight = totals[0];
    scorer->loss = totals[1];
    scorer->log_loss = totals[2];
    scorer->deviance = totals[3];
    if (scorer->labels) return label_scorer_pool(scorer->labels, remote, scorer->weight, arena, error);
    if (target->classes)
        remote_sum(remote, "scores", (double *)scorer->classes, target->class_count * CLASS_NUMBERS);
    else
        pool_values(scorer, remote);
    if (scorer->ranking) scorer->ranking = ranking_pool(scorer->ranking, remote, scorer->weight, arena, error);
    return !error_is_set(error);
}

/* A job's rule chooses its threshold on the rows at hand, and only then are their labels known. */
static void apply_decision(const Scorer *scorer) {
    const Target *target = scorer->link->target;
    if (!target->decision || target->threshold.is_set || !scorer->ranking) return;
    Cutoff all = ranking_sort(scorer->ranking);
    if (!cutoff_has_both_classes(all)) return;
    Cutoff cutoff = ranking_decide(scorer->ranking, target->decision).cutoff;
    int64_t yes = target->positive, no = 1 - yes;
    double labelled = cutoff.positives + cutoff.negatives;
    scorer->classes[yes] = (ClassSums){all.positives, labelled, cutoff.positives};
    scorer->classes[no] =
        (ClassSums){all.negatives, all.positives + all.negatives - labelled, all.negatives - cutoff.negatives};
    if (!scorer->confusion) return;
    scorer->confusion[2 * yes + yes] = cutoff.positive_rows;
    scorer->confusion[2 * yes + no] = all.positive_rows - cutoff.positive_rows;
    scorer->confusion[2 * no + yes] = cutoff.negative_rows;
    scorer->confusion[2 * no + no] = all.negative_rows - cutoff.negative_rows;
}

static void set_binary_metrics(const Scorer *scorer, Metrics *metrics) {
    const ClassSums *sums = &scorer->classes[scorer->link->target->positive];
    metrics_set(metrics, METRIC_PRECISION, sums->predicted == 0 ? 0 : sums->correct / sums->predicted);
    metrics_set(metrics, METRIC_RECALL, sums->correct / sums->actual);
    ranking_sort(scorer->ranking);
    ranking_measure(scorer->ranking, metrics);
}

/* F1 is the positive class's or, for several classes, the mean over those that occur or are predicted. The balanced
 * accuracy is the mean recall of those that occur. */
static void set_class_metrics(const Scorer *scorer, Metrics *metrics) {
    const Target *target = scorer->link->target;
    double correct = 0, f1_sum = 0, f1_count = 0, recall_sum = 0, recall_count = 0;
    apply_decision(scorer);
    for (int64_t i = 0; i < target->class_count; i++) {
        const ClassSums *sums = &scorer->classes[i];
        correct += sums->correct;
        recall_sum += sums->actual > 0 ? sums->correct / sums->actual : 0;
        recall_count += sums->actual > 0;
        if (sums->actual + sums->predicted == 0 || (target->task == TASK_BINARY && i != target->positive)) continue;
        f1_sum += 2 * sums->correct / (sums->actual + sums->predicted);
        f1_count++;
    }
    metrics_set(metrics, METRIC_ACCURACY, fmin(correct, scorer->weight) / scorer->weight);
    metrics_set(metrics, METRIC_BALANCED_ACCURACY, recall_sum / recall_count);
    metrics_set(metrics, METRIC_LOG_LOSS, scorer->log_loss / scorer->weight);
    metrics_set(metrics, METRIC_F1, f1_sum / f1_count);
    if (scorer->ranking) set_binary_metrics(scorer, metrics);
}

static void set_label_metrics(const Scorer *scorer, Metrics *metrics) {
    metrics_set(metrics, METRIC_LOG_LOSS, scorer->log_loss / scorer->weight);
    label_scorer_measure(scorer->labels, metrics);
}

static void set_value_metrics(const Scorer *scorer, Metrics *metrics) {
    const Target *target = scorer->link->target;
    double squared = 0, absolute = 0, scaled = 0, explained = 0, tilted = 0, weight = 0, scored = 0;
    for (const ValueSums *sums = scorer->values; sums < scorer->values + target->width; sums++) {
        if (sums->weight == 0) continue;
        scored++;
        weight += sums->weight;
        squared += sums->squared_error;
        absolute += sums->absolute_error;
        scaled += sums->scaled_error;
        tilted += sums->quantile_loss;
        explained += 1 - sums->squared_error / sums->variation;
    }
    metrics_set(metrics, METRIC_RMSE, sqrt(squared / weight));
    metrics_set(metrics, METRIC_MAE, absolute / weight);
    metrics_set(metrics, METRIC_R2, explained / scored);
    if (target_is_forecast(target)) metrics_set(metrics, METRIC_MASE, scaled / weight);
    if (target->quantile > 0) metrics_set(metrics, METRIC_QUANTILE_LOSS, tilted / weight);
    if (target->task == TASK_COUNT) metrics_set(metrics, METRIC_DEVIANCE, scorer->deviance / weight);
    if (link_has_deviations(scorer->link)) metrics_set(metrics, METRIC_NLPD, scorer->log_loss / scorer->weight);
}

Metrics scorer_metrics(Scorer *scorer) {
    Metrics metrics = {0};
    metrics_set(&metrics, METRIC_LOSS, scorer->loss / scorer->weight);
    if (scorer->link->target->classes)
        set_class_metrics(scorer, &metrics);
    else if (scorer->labels)
        set_label_metrics(scorer, &metrics);
    else
        set_value_metrics(scorer, &metrics);
    return metrics;
}

json_t *scorer_details(const Scorer *scorer, int64_t most_classes) {
    const Target *target = scorer->link->target;
    if (scorer->labels) return label_scorer_details(scorer->labels);
    json_auto_t *rows = json_array();
    for (int i = 0; i < scorer->sampled; i++)
        json_array_append_new(rows, json_pack("[o, o]", json_from_float((float)scorer->sample[i][0]),
                                              json_from_float((float)scorer->sample[i][1])));
    if (!target->classes) return json_pack("{s:O}", "sample", rows);
    if (!scorer->confusion || target->class_count > most_classes) return json_object();
    apply_decision(scorer);
    for (int64_t actual = 0; actual < target->class_count; actual++) {
        json_t *counts = json_array();
        for (int64_t predicted = 0; predicted < target->class_count; predicted++)
            json_array_append_new(counts, json_integer(scorer->confusion[actual * target->class_count + predicted]));
        json_array_append_new(rows, counts);
    }
    return json_pack("{s:o, s:O}", "classes", json_deep_copy(target->classes), "confusion_matrix", rows);
}
