#include "engine/train/baseline.h"

#include "engine/base/memory.h"

#include <math.h>

/* Picking the best of many epochs gains a little by luck: about this share of the loss, times the rows. */
static const double LUCKY_ROWS = 5, MOST_LUCKY_SHARE = 0.05;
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
            totals.weights[(int64_t)labels->values[row]] += labels->weights ? labels->weights[row] : 1;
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

/* How far the next label is from the last: the root of the mean square, or the share of classes that change. */
static double measure_change(const Table *table, RowSet rows, double *last) {
    const Target *target = table->series->target;
    double sum = 0;
    for (int64_t i = 0; i < rows.count; i++) {
        const double *label = table->labels.values + row_set_at(rows, i) * target->width;
        series_last_values(table->series, row_set_at(rows, i), last);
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

static void score_last_values(Scorer *scorer, const Setup *setup, const Table *table, RowSet rows, double *outputs) {
    const Link *link = &setup->design.link;
    size_t room = 2 * (size_t)target_prediction_width(link->target);
    double *last = memory_alloc(3 * room, sizeof *last);
    Labels made_up = {last + room, last + 2 * room};
    double change = measure_change(&setup->table, setup->training_rows, last);
    for (int64_t i = 0; i < rows.count; i++) {
        series_last_values(table->series, row_set_at(rows, i), last);
        RowSet all = {.count = make_up_rows(link->target, last, change, &made_up)};
        link_fit_constant(link, &made_up, all, outputs);
        scorer_add(scorer, outputs, &table->labels, row_set_at(rows, i));
    }
    free(last);
}

json_t *baseline_score(const Setup *setup, const Labels *fitted, RowSet fitted_rows, const Table *table, RowSet rows,
                       Error *error) {
    const Link *link = &setup->design.link;
    Scorer *scorer = scorer_create(link, rows.count, error);
    if (!scorer) return NULL;
    double *outputs = memory_alloc((size_t)link->width, sizeof *outputs);
    if (table->series) {
        score_last_values(scorer, setup, table, rows, outputs);
    } else {
        link_fit_constant(link, fitted, fitted_rows, outputs);
        score_constant(scorer, link->target, outputs, &table->labels, rows);
    }
    json_t *metrics = scorer_metrics(scorer);
    scorer_free(scorer);
    free(outputs);
    return metrics;
}

json_t *baseline_of_job(const Setup *setup, Error *error) {
    RowSet training = setup->training_rows;
    RowSet scored = setup->validation_rows.count ? setup->validation_rows : training;
    const Table *table = setup->validation_rows.count ? setup->validation_table : &setup->table;
    return baseline_score(setup, &setup->table.labels, training, table, scored, error);
}

/* Class weights skew the probabilities on purpose, so such a job goes by another metric. */
static const char *deciding_metric(const Setup *setup) {
    if (setup->class_weights) return setup->target.task == TASK_BINARY ? "auc" : "f1";
    return setup_plain_metric(setup);
}

static double shortfall(const json_t *metrics, const char *metric) {
    double score = json_number_at(metrics, metric);
    return metric_is_higher_better(metric) ? 1 - score : score;
}

void baseline_compare(const Setup *setup, const json_t *metrics, const json_t *baseline, int64_t rows,
                      json_t *warnings) {
    const char *metric = deciding_metric(setup);
    double luck = fmin(MOST_LUCKY_SHARE, LUCKY_ROWS / (double)rows);
    if (setup->epochs == 0 || !(shortfall(metrics, metric) >= (1 - luck) * shortfall(baseline, metric))) return;
    warning_add(
        warnings, "no_better_than_baseline",
        "the model does not clearly beat the baseline: its validation %s is %.4g, against %.4g; the features may "
        "say nothing of the target, or the model may have too few rows or epochs, or overfit",
        metric, json_number_at(metrics, metric), json_number_at(baseline, metric));
}
