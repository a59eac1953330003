/* Choosing a threshold on the held-out rows, and scoring it on rows that had no say in it.
 *
 * The scorer has chosen the same threshold, so the job's scores so far are those of the very rows that chose it. The
 * choice is made again on each bootstrap resample, and scored on the rows that the resample left out. What a metric
 * loses there is taken off it. */
#include "engine/base/memory.h"
#include "engine/job/bootstrap.h"
#include "engine/job/decisions.h"
#include "engine/model/ranking.h"

/* Many claims get fewer resamples. The luck of a choice among more than the most is too small to measure. */
enum { RESAMPLED_CLAIMS = 10000000, MOST_CLAIMS = 1000000 };

/* The standard errors by which a precision must fall short to be told of. */
static const double CLEAR_ERRORS = 2;

typedef struct {
    const HeldOut *held;
    const DecisionSpec *rule;
    int64_t claims_per_row;
    Claim *claims; /* [held-out row, claim] */
    Ranking *ranking;
    double threshold;
} Chooser;

/* What a threshold does on some rows. */
typedef struct {
    Cutoff labelled, all;
} Tally;

/* Several labels share one threshold, so each of a row's is a claim. */
static bool list_claims(Chooser *chooser, Arena *arena, Error *error) {
    const HeldOut *held = chooser->held;
    const Target *target = held->link->target;
    const Labels *labels = &held->examples->labels;
    int64_t width = chooser->claims_per_row = target_label_count(target), yes = target->positive;
    Claim *claim = chooser->claims = arena_try_alloc(arena, held->rows.count * width, sizeof *chooser->claims, error);
    chooser->ranking = ranking_create(held->rows.count * width, arena, error);
    double *outputs = arena_alloc(arena, (size_t)held->link->width, sizeof *outputs);
    double *chances = arena_alloc(arena, (size_t)target_prediction_width(target), sizeof *chances);
    for (int64_t i = 0; i < held->rows.count && !error_is_set(error); i++) {
        int64_t row = row_set_at(held->rows, i);
        double weight = labels_weight(labels, row);
        held_out_predict(held, i, outputs, chances);
        if (target->classes)
            *claim++ = (Claim){chances[yes], chances[1 - yes], weight, labels->values[row] == (double)yes};
        for (int64_t k = 0; target->label_names && k < width; k++)
            *claim++ = (Claim){chances[k], 1 - chances[k], weight, labels->values[row * width + k] == 1};
    }
    return !error_is_set(error);
}

/* Each row counts so many times, or once if `counts` is NULL. False if they are all of one class. */
static bool rank_rows(const Chooser *chooser, const uint8_t *counts) {
    ranking_clear(chooser->ranking);
    for (int64_t i = 0; i < chooser->held->rows.count * chooser->claims_per_row; i++) {
        const Claim *claim = &chooser->claims[i];
        int count = counts ? counts[i / chooser->claims_per_row] : 1;
        if (count)
            ranking_add(chooser->ranking, claim->probability, claim->complement, claim->is_positive,
                        claim->weight * count);
    }
    return cutoff_has_both_classes(ranking_sort(chooser->ranking));
}

static void tally_row(const Chooser *chooser, Tally *tally, int64_t index, double threshold, int count) {
    const Claim *first = chooser->claims + index * chooser->claims_per_row;
    for (const Claim *claim = first; claim < first + chooser->claims_per_row; claim++) {
        cutoff_add(&tally->all, claim->is_positive, claim->weight * count);
        if (claim->probability >= threshold) cutoff_add(&tally->labelled, claim->is_positive, claim->weight * count);
    }
}

/* With several labels, an accuracy is of whole rows, which a tally does not tell. */
static Metrics measure(const Chooser *chooser, Tally tally) {
    Metrics metrics = {0};
    cutoff_measure(tally.labelled, tally.all, &metrics);
    if (chooser->held->link->target->label_names)
        metrics.has[METRIC_ACCURACY] = metrics.has[METRIC_BALANCED_ACCURACY] = false;
    return metrics;
}

/* Of the chosen threshold, on the rows of one fold or, for −1, of all. */
static Metrics measure_fold(const Chooser *chooser, int fold) {
    Tally tally = {0};
    for (int64_t i = 0; i < chooser->held->rows.count; i++)
        if (fold < 0 || held_out_fold(chooser->held, i) == fold) tally_row(chooser, &tally, i, chooser->threshold, 1);
    return measure(chooser, tally);
}

static Metrics measure_left_out(const Chooser *chooser, const Bootstrap *bootstrap) {
    Tally tally = {0};
    for (int resample = 0; resample < bootstrap->resample_count; resample++) {
        const uint8_t *counts = bootstrap_counts(bootstrap, resample);
        if (!rank_rows(chooser, counts)) continue;
        double threshold = ranking_threshold(chooser->ranking, ranking_decide(chooser->ranking, chooser->rule).cutoff);
        for (int64_t i = 0; i < bootstrap->row_count; i++)
            if (counts[i] == 0) tally_row(chooser, &tally, i, threshold, 1);
    }
    return measure(chooser, tally);
}

/* With the threshold held still. One that followed each resample would seem to hit a wanted recall every time. */
static Metrics measure_standard_errors(const Chooser *chooser, const Bootstrap *bootstrap, const Metrics *own) {
    double counts[METRIC_COUNT] = {0};
    Metrics errors = {0};
    for (int resample = 0; resample < bootstrap->resample_count; resample++) {
        Tally tally = {0};
        for (int64_t i = 0; i < bootstrap->row_count; i++)
            tally_row(chooser, &tally, i, chooser->threshold, bootstrap_counts(bootstrap, resample)[i]);
        Metrics metrics = measure(chooser, tally);
        for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
            double step = metrics_get(&metrics, metric) - metrics_get(own, metric);
            if (isnan(step)) continue;
            metrics_set(&errors, metric, errors.values[metric] + step * step);
            counts[metric]++;
        }
    }
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        errors.values[metric] = sqrt(errors.values[metric] / counts[metric]);
    return errors;
}

/* Only where the object has a number for the metric already. */
static void replace_metrics(json_t *object, const Metrics *metrics) {
    for (Metric metric = 0; metric < METRIC_COUNT; metric++)
        if (metrics->has[metric] && json_is_number(json_object_get(object, METRIC_NAMES[metric])))
            json_object_set_new(object, METRIC_NAMES[metric], json_from_double(metrics->values[metric]));
}

static bool correct_scores(const Chooser *chooser, json_t *result, Arena *arena, Error *error) {
    Bootstrap bootstrap;
    if (!bootstrap_draw(&bootstrap, ensemble_choice(chooser->held->ensemble)->prepared, chooser->held->rows, arena,
                        error))
        return false;
    int64_t claims = bootstrap.row_count * chooser->claims_per_row;
    bootstrap.resample_count = (int)size_min(bootstrap.resample_count, RESAMPLED_CLAIMS / claims);
    json_t *scores = json_object_get(result, "validation");
    Metrics own = measure_fold(chooser, -1), left_out = measure_left_out(chooser, &bootstrap), corrected = own;
    Metrics errors = measure_standard_errors(chooser, &bootstrap, &own);
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        double luck = fmax(0, metrics_get(&own, metric) - metrics_get(&left_out, metric));
        corrected.values[metric] =
            fmax(0, fmin(own.values[metric], json_number_at(scores, METRIC_NAMES[metric])) - luck);
    }
    if (!json_object_get(result, "uncorrected")) json_object_set_new(result, "uncorrected", json_copy(scores));
    replace_metrics(scores, &corrected);
    replace_metrics(json_object_get(result, "standard_error"), &errors);
    return true;
}

/* Each fold had the threshold that suited it best. */
static void restate_folds(const Chooser *chooser, const Account *account) {
    json_t *fold;
    size_t index;
    json_array_foreach (json_object_get(account->result, "folds"), index, fold) {
        Metrics metrics = measure_fold(chooser, (int)index);
        if ((int)index < chooser->held->ensemble->fold_count)
            replace_metrics(json_object_get(fold, "validation"), &metrics);
    }
}

void threshold_restate_baseline(const Account *account) {
    double accuracy = json_number_at(json_object_get(account->result, "baseline"), METRIC_NAMES[METRIC_ACCURACY]);
    Metrics constant = {0};
    metrics_set(&constant, METRIC_ACCURACY, fmax(accuracy, 1 - accuracy));
    replace_metrics(json_object_get(account->result, "baseline"), &constant);
    replace_metrics(json_object_get(account->summary, "baseline"), &constant);
}

static void warn_of_few_positives(const Chooser *chooser, int64_t positives, const Account *account) {
    warning_add(account->warnings, "decision_not_met",
                "%lld held-out positives are too few to show a recall of %g; the threshold %g finds them all, and so "
                "about %.3g of new ones; train with more rows or with validation.folds",
                (long long)positives, chooser->rule->min_recall.value, chooser->threshold,
                (double)positives / (double)(positives + 1));
}

static void warn_of_shortfall(const Chooser *chooser, bool is_met, const Account *account) {
    const json_t *scores = json_object_get(account->result, "validation");
    double wanted = chooser->rule->min_precision.value, precision = json_number_at(scores, "precision");
    double error = json_number_at(json_object_get(account->result, "standard_error"), "precision");
    if (is_met && !(precision + CLEAR_ERRORS * error < wanted)) return;
    warning_add(account->warnings, "decision_not_met",
                "the held-out rows show no threshold that can be relied on for a precision of %g; the model has the "
                "best that they do show, %g, with a precision of %.3g and a recall of %.3g",
                wanted, chooser->threshold, precision, json_number_at(scores, "recall"));
}

bool threshold_choose(const HeldOut *held, const Account *account, OptionalNumber *threshold, Error *error) {
    SCOPED_ARENA arena = {0};
    Chooser chooser = {held, held->link->target->decision};
    if (!list_claims(&chooser, &arena, error)) return false;
    if (!rank_rows(&chooser, NULL)) {
        warning_add(
            account->warnings, "no_threshold",
            "the held-out rows do not score both classes, so no threshold could be chosen, and the label is the "
            "likelier class");
        return true;
    }
    Decision decision = ranking_decide(chooser.ranking, chooser.rule);
    *threshold = some_number(chooser.threshold = ranking_threshold(chooser.ranking, decision.cutoff));
    if (held->rows.count * chooser.claims_per_row <= MOST_CLAIMS &&
        !correct_scores(&chooser, account->result, &arena, error))
        return false;
    restate_folds(&chooser, account);
    if (chooser.rule->min_recall.is_set && !decision.is_met)
        warn_of_few_positives(&chooser, decision.cutoff.positive_rows, account);
    if (chooser.rule->min_precision.is_set) warn_of_shortfall(&chooser, decision.is_met, account);
    return true;
}
