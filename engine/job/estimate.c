#include "engine/job/estimate.h"

#include "engine/base/memory.h"

enum { LEAST_UNITS = 3 };

typedef struct {
    const Tryout *tryout;
    const Blend *blend;
    RowScores *scores; /* of the draw that was last scored */
    Scorer *scorer;    /* with room for every draw */
} Estimator;

static void score_draw(const Estimator *estimator, int draw) {
    const Tryout *tryout = estimator->tryout;
    SCOPED double *outputs = blend_outputs(estimator->blend, tryout, draw);
    for (int64_t i = 0; i < tryout->rows.count; i++)
        row_scores_set(estimator->scores, i, outputs + i * tryout->link.width);
}

/* One score of all the draws is steadier than the mean of their own, where a few rows can have any r² or no AUC. */
static Metrics score_without_choice(const Estimator *estimator) {
    const Tryout *tryout = estimator->tryout;
    scorer_clear(estimator->scorer);
    for (int draw = 0; draw < tryout->draw_count; draw++) {
        score_draw(estimator, draw);
        for (int64_t i = 0; i < tryout->rows.count; i++)
            scorer_add_scored(estimator->scorer, estimator->scores, i, 1.0 / tryout->draw_count);
    }
    Metrics metrics = scorer_metrics(estimator->scorer);
    double weight = 0, optimism = estimator->blend->optimism;
    for (int64_t i = 0; i < tryout->rows.count; i++)
        weight += labels_weight(tryout->labels, row_set_at(tryout->rows, i)) / tryout->share;
    for (int i = 0; i < tryout->candidate_count; i++)
        optimism += estimator->blend->weights[i] * tryout_optimism(tryout, i);
    metrics.values[METRIC_LOSS] += optimism / weight;
    metrics.values[METRIC_LOG_LOSS] += optimism / weight;
    return metrics;
}

/* The deviation among the resamples, by Welford's method, and narrowed for the rows that the traces lack. */
static Metrics measure_standard_errors(const Estimator *estimator, const Metrics *own) {
    const Tryout *tryout = estimator->tryout;
    double counts[METRIC_COUNT] = {0}, means[METRIC_COUNT] = {0}, squares[METRIC_COUNT] = {0};
    for (int resample = 0; resample < tryout->bootstrap.resample_count; resample++) {
        Metrics metrics = bootstrap_measure(estimator->scorer, estimator->scores, tryout->rows.count,
                                            bootstrap_counts(&tryout->bootstrap, resample));
        for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
            double value = metrics_get(&metrics, metric), step = value - means[metric];
            if (isnan(value)) continue;
            means[metric] += step / ++counts[metric];
            squares[metric] += step * (value - means[metric]);
        }
    }
    Metrics errors = *own;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        bool is_known = counts[metric] > 1 && tryout->bootstrap.unit_count >= LEAST_UNITS;
        errors.values[metric] = is_known ? sqrt(tryout->share * squares[metric] / (counts[metric] - 1)) : NAN;
    }
    return errors;
}

/* A correction that is measured on a sample could take a score past what is possible. */
static double within_bounds(Metric metric, double score) {
    if (metric_is_higher_better(metric)) score = fmin(score, 1);
    bool may_be_negative = metric == METRIC_LOSS || metric == METRIC_R2 || metric == METRIC_NLPD;
    return may_be_negative ? score : fmax(score, 0);
}

static void correct(Estimate *estimate, const Metrics *chosen, const Metrics *unchosen) {
    static const double ROUNDING = 1e-9;
    Metrics own = estimate->scores;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        double score = metrics_get(&own, metric), change = metrics_get(unchosen, metric) - metrics_get(chosen, metric);
        if (!(fabs(change) > ROUNDING * fabs(score))) continue;
        estimate->scores.values[metric] = within_bounds(metric, score + change);
        estimate->uncorrected = own;
    }
}

bool estimate_scores(Estimate *estimate, const Tryout *tryout, const Blend *blend, Error *error) {
    SCOPED_ARENA arena = {0};
    int64_t rows = tryout->rows.count;
    Estimator estimator = {tryout, blend, row_scores_create(&tryout->link, tryout->labels, tryout->rows, &arena, error),
                           scorer_create(&tryout->link, tryout->draw_count * rows, &arena, error)};
    if (!estimator.scores || !estimator.scorer) return false;
    score_draw(&estimator, OWN_DRAW);
    Metrics chosen = bootstrap_measure(estimator.scorer, estimator.scores, rows, NULL);
    estimate->standard_errors = measure_standard_errors(&estimator, &estimate->scores);
    Metrics unchosen = score_without_choice(&estimator);
    correct(estimate, &chosen, &unchosen);
    return true;
}
