#include "engine/job/baseline.h"

#include "engine/base/memory.h"

#include <math.h>

/* A model that has learnt nothing may gain a little by luck: about this share of the loss, times the rows. */
static const double LUCKY_ROWS = 5, MOST_LUCKY_SHARE = 0.05;
/* The standard errors that luck gives one time in twenty. */
static const double LUCKY_ERRORS = 1.645;
/* The last class stays the likeliest. */
static const double MOST_DOUBT = 0.49;

/* To a constant, rows of one class are all alike, so each class is scored once, with its whole weight. */
static void score_constant(Scorer *scorer, const Target *target, const double *outputs, const Labels *labels,
                           RowSet rows) {
    size_t classes = (size_t)target->class_count;
    Labels totals = {.values = memory_alloc(classes, sizeof(double)), .weights = memory_alloc(classes, sizeof(double))};
    for (int64_t i = 0; i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        if (target->classes)
            totals.weights[(int64_t)labels->values[row]] += labels_weight(labels, row);
        else
            scorer_add(scorer, outputs, labels, row);
    }
    for (int64_t index = 0; index < target->class_count; index++) {
        totals.values[index] = (double)index;
        if (totals.weights[index] > 0) scorer_add(scorer, outputs, &totals, index);
    }
    free(totals.values);
    free(totals.weights);
}

/* How far the next label is from the one a season before: the root of the mean square, or the share of classes that
 * change. */
static double measure_change(const Target *target, const Examples *examples, RowSet rows, int64_t season,
                             double *last) {
    double sum = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        const double *label = examples->labels.values + row_set_at(rows, i) * target->width;
        series_repeat_season(examples->series, row_set_at(rows, i), season, last);
        for (int64_t k = 0; k < target->width; k++)
            sum += target->classes ? label[k] != last[k] : (label[k] - last[k]) * (label[k] - last[k]);
    }
    double mean = sum / (double)(rows.count * target->width);
    return target->classes ? mean : sqrt(mean);
}

/* Made-up rows whose constant is the last value, with the doubt that its misses call for. A link that has
 * probabilities or deviations can then say it in its own outputs. Returns their number. */
static int64_t make_up_rows(const Target *target, const double *last, double change, Labels *labels) {
    for (int64_t index = 0; index < target->class_count; index++) {
        double doubt = fmin(change, MOST_DOUBT);
        labels->values[index] = (double)index;
        labels->weights[index] = (double)index == last[0] ? 1 - doubt : doubt / (double)(target->class_count - 1);
    }
    if (target->classes) return target->class_count;
    for (int64_t k = 0; k < target->width; k++) {
        double reach = target->task == TASK_REGRESSION ? change : 0;
        labels->values[k] = last[k] - reach;
        labels->values[target->width + k] = last[k] + reach;
    }
    labels->weights[0] = labels->weights[1] = 1;
    return 2;
}

static void score_season(Scorer *scorer, const Link *link, const Fold *fold, const Examples *examples, RowSet rows,
                         int64_t season, double *outputs) {
    size_t room = 2 * (size_t)target_prediction_width(link->target);
    double *last = memory_alloc(3 * room, sizeof *last);
    Labels made_up = {last + room, last + 2 * room};
    bool has_doubt = link->target->classes || link_has_deviations(link);
    double change = has_doubt ? measure_change(link->target, fold->examples, fold->training, season, last) : 0;
    for (int64_t i = 0; i < rows.count; i++) {
        series_repeat_season(examples->series, row_set_at(rows, i), season, last);
        RowSet all = {.count = make_up_rows(link->target, last, change, &made_up)};
        link_fit_constant(link, &made_up, all, outputs);
        scorer_add(scorer, outputs, &examples->labels, row_set_at(rows, i));
    }
    free(last);
}

/* The best of repeating the last value, and the last of each season. */
static bool score_forecast(const Link *link, const Fold *fold, double *outputs, Metrics *best, Error *error) {
    SCOPED_ARENA arena = {0};
    const Examples *examples = fold->validation.count > 0 ? fold->validation_examples : fold->examples;
    IntegerList seasons = link->target->sequence.seasons;
    RowSet rows = prepared_baseline_rows(fold, &arena);
    for (int64_t i = -1; i < seasons.count; i++) {
        Scorer *scorer = scorer_create(link, rows.count, &arena, error);
        if (!scorer) return false;
        score_season(scorer, link, fold, examples, rows, i < 0 ? 1 : seasons.items[i], outputs);
        Metrics metrics = scorer_metrics(scorer);
        Metric metric = link->target->classes ? METRIC_LOSS : METRIC_MASE;
        if (i < 0 || metrics_get(&metrics, metric) < metrics_get(best, metric)) *best = metrics;
    }
    return true;
}

/* `constant` has the outputs that are scored, and a forecast overwrites it. */
static bool score_fold(const Link *link, const Fold *fold, bool validates, double *constant, Metrics *metrics,
                       Error *error) {
    if (fold->examples->series) return score_forecast(link, fold, constant, metrics, error);
    const Examples *examples = validates ? fold->validation_examples : fold->examples;
    RowSet rows = validates ? fold->validation : fold->training;
    Arena arena = {0};
    Scorer *scorer = scorer_create(link, rows.count, &arena, error);
    if (scorer) score_constant(scorer, link->target, constant, &examples->labels, rows);
    if (scorer) *metrics = scorer_metrics(scorer);
    arena_free(&arena);
    return scorer != NULL;
}

/* Adds a shard's share of each class, or its mean label and exposure, to rows that stand for all the shards'. */
static void add_label_totals(const Target *target, const Fold *shard, int64_t place, Labels *totals) {
    const Labels *labels = &shard->examples->labels;
    RowSet rows = shard->training;
    double weight = 0, exposure = 0;
    for (int64_t i = 0; i < rows.count; i++)
        weight += labels_weight(labels, row_set_at(rows, i));
    for (int64_t i = 0; weight > 0 && i < rows.count; i++) {
        int64_t row = row_set_at(rows, i);
        double share = labels_weight(labels, row) / weight;
        totals->weights[target->classes ? (int64_t)labels->values[row] : place] += share * (double)rows.count;
        for (int64_t k = 0; !target->classes && k < target->width; k++)
            totals->values[place * target->width + k] += share * labels->values[row * target->width + k];
        if (labels->offsets) exposure += share * exp(labels->offsets[row]);
    }
    if (exposure > 0) totals->offsets[place] = log(exposure);
}

/* With values, the one row here becomes the mean of all the shards'. */
static void pool_label_totals(const Prepared *prepared, Labels *totals) {
    const Target *target = &prepared->target;
    if (target->classes) {
        remote_sum(prepared->remote, "counts", totals->weights, target->class_count);
        return;
    }
    double share = totals->weights[0] / (double)prepared->totals.training_rows,
           exposure = share * exp(totals->offsets[0]);
    for (int64_t k = 0; k < target->width; k++)
        totals->values[k] *= share;
    remote_sum(prepared->remote, "column summaries", totals->values, target->width);
    remote_sum(prepared->remote, "column summaries", &exposure, 1);
    totals->offsets[0] = log(exposure);
}

static void fit_to_shards(const Prepared *prepared, const Link *link, double *constant, Arena *arena) {
    const Target *target = link->target;
    RowSet all = {.count = target->classes ? target->class_count : prepared->shard_count};
    Labels totals = {arena_alloc(arena, (size_t)(all.count * target->width), sizeof(double)),
                     arena_alloc(arena, (size_t)all.count, sizeof(double)),
                     arena_alloc(arena, (size_t)all.count, sizeof(double))};
    for (int64_t index = 0; index < target->class_count; index++)
        totals.values[index] = (double)index;
    for (int i = 0; i < prepared->shard_count; i++)
        add_label_totals(target, &prepared->shard_folds[i], i, &totals);
    if (prepared->remote) pool_label_totals(prepared, &totals);
    link_fit_constant(link, &totals, all, constant);
}

static bool score_shards(const Prepared *prepared, const Link *link, bool validates, double *constant, Metrics *metrics,
                         Error *error) {
    SCOPED_ARENA arena = {0};
    int64_t rows = 0;
    for (const Fold *shard = prepared->shard_folds; shard < prepared->shard_folds + prepared->shard_count; shard++)
        rows += (validates ? shard->validation : shard->training).count;
    Scorer *scorer = scorer_create(link, rows, &arena, error);
    if (!scorer) return false;
    for (const Fold *shard = prepared->shard_folds; shard < prepared->shard_folds + prepared->shard_count; shard++)
        score_constant(scorer, link->target, constant, &shard->examples->labels,
                       validates ? shard->validation : shard->training);
    if (!scorer_pool(scorer, prepared->remote, &arena, error)) return false;
    *metrics = scorer_metrics(scorer);
    return true;
}

bool baseline_of_fold(const Choice *choice, const Fold *fold, Metrics *baseline, Error *error) {
    const Prepared *prepared = choice->prepared;
    const Link *link = &choice->design.link;
    bool validates = fold->validation.count > 0;
    Arena arena = {0};
    double *constant = arena_alloc(&arena, (size_t)link->width, sizeof *constant);
    if (prepared->is_sharded)
        fit_to_shards(prepared, link, constant, &arena);
    else if (!fold->examples->series)
        link_fit_constant(link, &fold->examples->labels, fold->training, constant);
    bool is_scored = prepared->is_sharded && fold->validation_examples == fold->examples
                         ? score_shards(prepared, link, validates, constant, baseline, error)
                         : score_fold(link, fold, validates, constant, baseline, error);
    arena_free(&arena);
    return is_scored;
}

/* Class weights skew the probabilities on purpose, so such a job goes by another metric. */
static Metric deciding_metric(const Prepared *prepared) {
    if (prepared->class_weights) return prepared->target.task == TASK_BINARY ? METRIC_AUC : METRIC_F1;
    bool has_point_forecasts = target_reads_history(&prepared->target) && prepared->target.quantile == 0;
    return has_point_forecasts ? METRIC_LOSS : prepared_plain_metric(prepared);
}

static double shortfall(const Metrics *metrics, Metric metric) {
    return metric_is_higher_better(metric) ? 1 - metrics_get(metrics, metric) : metrics_get(metrics, metric);
}

/* An overconfident classifier has a poor log loss, and may still tell the classes apart. */
static bool tells_classes_apart(Task task, const Estimate *estimate, const Metrics *baseline) {
    Metric metric = task == TASK_BINARY ? METRIC_AUC : METRIC_ACCURACY;
    return metrics_get(&estimate->scores, metric) - metrics_get(baseline, metric) >
           LUCKY_ERRORS * metrics_get(&estimate->standard_errors, metric);
}

void baseline_compare(const Choice *choice, const Estimate *estimate, const Metrics *baseline, json_t *warnings) {
    static const double EXACT_MASE = 1e-3;
    const Metrics *metrics = &estimate->scores;
    Metric metric = deciding_metric(choice->prepared);
    double luck = fmin(MOST_LUCKY_SHARE, LUCKY_ROWS / (double)estimate->rows);
    bool has_trained = choice->spec.training->epochs.value > 0;
    /* A series that repeats exactly leaves nothing to beat. */
    bool is_exact = target_is_forecast(&choice->prepared->target) && metrics_get(metrics, METRIC_MASE) < EXACT_MASE;
    if (!has_trained || is_exact || !(shortfall(metrics, metric) >= (1 - luck) * shortfall(baseline, metric)) ||
        tells_classes_apart(choice->prepared->target.task, estimate, baseline))
        return;
    warning_add(
        warnings, "no_better_than_baseline",
        "the model does not clearly beat the baseline: its validation %s is %.4g, against %.4g; the features may "
        "say nothing of the target, or the model may have too few rows or epochs, or overfit",
        METRIC_NAMES[metric], metrics_get(metrics, metric), metrics_get(baseline, metric));
}
