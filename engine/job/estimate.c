#include "engine/job/estimate.h"

#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/job/bootstrap.h"

/* Only the best few epochs of a candidate ever win on a resample. */
enum { MOST_COMPARED_EPOCHS = 32, LEAST_UNITS = 3 };

/* One fold's predictions. */
typedef struct {
    const Trace *trace;
    int slot;
    Temperature temperature;
} Pick;

/* What might have been chosen. */
typedef struct {
    double cost; /* by all the rows of the contested folds; the options of a candidate are sorted by this */
    Pick *picks; /* by contested fold */
} Option;

typedef struct {
    Arena arena;
    Error *error;
    Selection selection;
    const Link *link;
    const Labels *labels;
    Metric metric; /* that chooses among the options */
    RowSet rows;   /* those of the winner's traces, fold after fold */
    double share;  /* that they are of all the validation rows */
    Bootstrap bootstrap;
    RowScores *scores; /* of those rows, by the picks that were last scored */
    Scorer *scorer;
    double optimism; /* of the temperatures of the picks that count */
    /* The first folds, whose rows all take part in one choice: */
    int contested_folds;
    int64_t contested_rows;
    Option *options;
    int option_count;
} Estimator;

/* Less is better. */
static double cost_of(Metric metric, double score) {
    if (isnan(score)) return INFINITY;
    return metric_is_higher_better(metric) ? -score : score;
}

static Pick own_pick(const Trace *trace, int slot) {
    return (Pick){trace, slot, trace->slot_count ? trace->snapshots[slot].temperature : NO_TEMPERATURE};
}

/* A fold that has stopped stays as it last was. */
static int latest_slot(const Trace *trace, int slot) {
    while (slot > KEPT_SLOT && !trace_has(trace, slot))
        slot--;
    return slot;
}

static Pick pick_by_other_folds(const Estimator *estimator, CandidateTraces candidate, int fold) {
    const Trace *own = &candidate.traces[fold];
    Metric metric = spec_watched_metric(&estimator->selection.choice->spec);
    Pick pick = own_pick(own, KEPT_SLOT);
    double least = INFINITY;
    for (int slot = own->slot_count > 1; slot < own->slot_count; slot++) {
        double cost = 0, scale = 0, others = 0;
        for (const Trace *other = candidate.traces; other < candidate.traces + candidate.fold_count; other++) {
            const Snapshot *snapshot = other->slot_count ? &other->snapshots[latest_slot(other, slot)] : NULL;
            if (other == own || !snapshot || isnan(snapshot->watched)) continue;
            cost += cost_of(metric, snapshot->watched);
            scale += snapshot->temperature.scale;
            others++;
        }
        if (others == 0 || cost / others >= least) continue;
        least = cost / others;
        pick = (Pick){own, latest_slot(own, slot), {scale / others}};
    }
    return pick;
}

/* Returns the place after the pick's rows. */
static int64_t score_pick(Estimator *estimator, Pick pick, int64_t place) {
    const Trace *trace = pick.trace;
    if (trace->slot_count == 0) return place;
    const float *kept = trace_outputs(trace, pick.slot);
    double *outputs = memory_alloc((size_t)trace->width, sizeof *outputs);
    for (int64_t i = 0; i < trace->rows.count; i++) {
        for (int64_t k = 0; k < trace->width; k++)
            outputs[k] = pick.temperature.scale * kept[i * trace->width + k];
        row_scores_set(estimator->scores, place + i, outputs);
    }
    free(outputs);
    return place + trace->rows.count;
}

static void score_option(Estimator *estimator, const Option *option) {
    int64_t place = 0;
    for (int fold = 0; fold < estimator->contested_folds; fold++)
        place = score_pick(estimator, option->picks[fold], place);
}

/* Of the first rows, each counted so many times, or once if `counts` is NULL. */
static Metrics measure(const Estimator *estimator, int64_t rows, const uint8_t *counts) {
    scorer_clear(estimator->scorer);
    for (int64_t i = 0; i < rows; i++)
        if (!counts || counts[i]) scorer_add_scored(estimator->scorer, estimator->scores, i, counts ? counts[i] : 1);
    return scorer_metrics(estimator->scorer);
}

static double measure_cost(const Estimator *estimator, const uint8_t *counts) {
    if (estimator->metric == METRIC_LOSS)
        return cost_of(METRIC_LOSS, row_scores_mean_loss(estimator->scores, estimator->contested_rows, counts));
    Metrics metrics = measure(estimator, estimator->contested_rows, counts);
    return cost_of(estimator->metric, metrics_get(&metrics, estimator->metric));
}

static void add_option(Estimator *estimator, Pick *picks) {
    Option option = {0, picks};
    for (int fold = 0; fold < estimator->contested_folds; fold++) {
        const Snapshot *snapshot = &picks[fold].trace->snapshots[picks[fold].slot];
        double score = estimator->metric == METRIC_LOSS ? snapshot->loss : snapshot->watched;
        option.cost += cost_of(estimator->metric, score) / estimator->contested_folds;
    }
    *ARENA_PUSH(&estimator->arena, estimator->options, estimator->option_count) = option;
}

/* Of equals, the kept weights and then the earlier epoch. */
static int compare_options(const void *left, const void *right) {
    const Option *a = left, *b = right;
    return a->cost != b->cost ? compare_doubles(&a->cost, &b->cost) : a->picks->slot - b->picks->slot;
}

static void add_epochs(Estimator *estimator, const Trace *trace) {
    int first = estimator->option_count;
    for (int slot = KEPT_SLOT; slot < trace->slot_count; slot++) {
        Pick pick = own_pick(trace, slot);
        if (trace_has(trace, slot)) add_option(estimator, ARENA_COPY(&estimator->arena, &pick));
    }
    int count = estimator->option_count - first;
    qsort(estimator->options + first, (size_t)count, sizeof *estimator->options, compare_options);
    estimator->option_count = first + (int)size_min(count, MOST_COMPARED_EPOCHS);
}

static bool has_traces(CandidateTraces candidate, int folds) {
    for (int fold = 0; fold < folds; fold++)
        if (fold >= candidate.fold_count || candidate.traces[fold].slot_count == 0) return false;
    return true;
}

/* Candidates that were compared on one fold chose their epochs on it too. */
static void list_options(Estimator *estimator) {
    Selection selection = estimator->selection;
    const CandidateTraces *winner = selection.candidates;
    int folds = selection.candidate_count > 1 ? selection.candidates[1].fold_count : winner->fold_count == 1;
    if (folds == 0 || !has_traces(*winner, folds)) return;
    estimator->contested_folds = folds;
    estimator->metric = selection.candidate_count > 1 ? METRIC_LOSS : spec_watched_metric(&selection.choice->spec);
    for (int fold = 0; fold < folds; fold++)
        estimator->contested_rows += winner->traces[fold].rows.count;
    for (const CandidateTraces *candidate = winner; candidate < winner + selection.candidate_count; candidate++) {
        if (!has_traces(*candidate, folds)) continue;
        if (folds == 1) {
            add_epochs(estimator, candidate->traces);
            continue;
        }
        Pick *picks = arena_alloc(&estimator->arena, (size_t)folds, sizeof *picks);
        for (int fold = 0; fold < folds; fold++)
            picks[fold] = pick_by_other_folds(estimator, *candidate, fold);
        add_option(estimator, picks);
    }
}

/* The option that wins on each resample. Rows that the traces lack are not resampled, and count as they are. */
static int *choose_on_resamples(Estimator *estimator) {
    int resamples = estimator->bootstrap.resample_count;
    int *winners = arena_alloc(&estimator->arena, (size_t)resamples, sizeof *winners);
    double *least = arena_alloc(&estimator->arena, (size_t)resamples, sizeof *least);
    for (int index = 0; estimator->option_count > 1 && index < estimator->option_count; index++) {
        const Option *option = &estimator->options[index];
        score_option(estimator, option);
        double of_rest = estimator->share < 1 ? option->cost - estimator->share * measure_cost(estimator, NULL) : 0;
        for (int resample = 0; resample < resamples; resample++) {
            const uint8_t *counts = bootstrap_counts(&estimator->bootstrap, resample);
            double cost = of_rest + estimator->share * measure_cost(estimator, counts);
            if (index > 0 && !(cost < least[resample])) continue;
            least[resample] = cost;
            winners[resample] = index;
        }
    }
    return winners;
}

/* For each contested row, the resamples that left it out and that this option won, or any if it is −1. */
static int count_absences(const Estimator *estimator, const int *winners, int option, double *absences) {
    int wins = 0;
    memset(absences, 0, (size_t)estimator->contested_rows * sizeof *absences);
    for (int resample = 0; resample < estimator->bootstrap.resample_count; resample++) {
        if (option >= 0 && winners[resample] != option) continue;
        const uint8_t *counts = bootstrap_counts(&estimator->bootstrap, resample);
        for (int64_t i = 0; i < estimator->contested_rows; i++)
            absences[i] += counts[i] == 0;
        wins++;
    }
    return wins;
}

/* Each row shares its weight among the options that were chosen without it. One pooled score is steadier than the
 * mean of the resamples' own, where a few rows can have any r² or no AUC. */
static void add_contested_rows(Estimator *estimator, const int *winners, Scorer *pooled) {
    int64_t rows = estimator->contested_rows;
    double *all = arena_alloc(&estimator->arena, 2 * (size_t)rows, sizeof *all), *own = all + rows;
    count_absences(estimator, winners, -1, all);
    for (int index = 0; index < estimator->option_count; index++) {
        int wins = count_absences(estimator, winners, index, own);
        if (wins == 0) continue;
        score_option(estimator, &estimator->options[index]);
        for (int64_t i = 0; i < rows; i++)
            if (own[i] > 0) scorer_add_scored(pooled, estimator->scores, i, own[i] / all[i]);
        estimator->optimism +=
            estimator->options[index].picks->temperature.optimism * wins / estimator->bootstrap.resample_count;
    }
}

static bool score_without_choice(Estimator *estimator, Metrics *metrics) {
    const CandidateTraces *winner = estimator->selection.candidates;
    list_options(estimator);
    const int *winners = choose_on_resamples(estimator);
    int64_t capacity = estimator->rows.count + estimator->option_count * estimator->contested_rows;
    Scorer *pooled = scorer_create(estimator->link, capacity, &estimator->arena, estimator->error);
    if (!pooled) return false;
    add_contested_rows(estimator, winners, pooled);
    int64_t place = estimator->contested_rows;
    for (int fold = estimator->contested_folds; fold < winner->fold_count; fold++)
        place = score_pick(estimator, pick_by_other_folds(estimator, *winner, fold), place);
    for (int64_t i = estimator->contested_rows; i < place; i++)
        scorer_add_scored(pooled, estimator->scores, i, 1);
    *metrics = scorer_metrics(pooled);
    double weight = 0;
    for (int64_t i = 0; i < estimator->rows.count; i++)
        weight += labels_weight(estimator->labels, row_set_at(estimator->rows, i)) / estimator->share;
    metrics->values[METRIC_LOSS] += estimator->optimism / weight;
    metrics->values[METRIC_LOG_LOSS] += estimator->optimism / weight;
    return true;
}

/* The deviation among the resamples, by Welford's method, and narrowed for the rows that the traces lack. */
static Metrics measure_standard_errors(const Estimator *estimator, const Metrics *own) {
    double counts[METRIC_COUNT] = {0}, means[METRIC_COUNT] = {0}, squares[METRIC_COUNT] = {0};
    for (int resample = 0; resample < estimator->bootstrap.resample_count; resample++) {
        Metrics metrics = measure(estimator, estimator->rows.count, bootstrap_counts(&estimator->bootstrap, resample));
        for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
            double value = metrics_get(&metrics, metric), step = value - means[metric];
            if (isnan(value)) continue;
            means[metric] += step / ++counts[metric];
            squares[metric] += step * (value - means[metric]);
        }
    }
    Metrics errors = *own;
    for (Metric metric = 0; metric < METRIC_COUNT; metric++) {
        bool is_known = counts[metric] > 1 && estimator->bootstrap.unit_count >= LEAST_UNITS;
        errors.values[metric] = is_known ? sqrt(estimator->share * squares[metric] / (counts[metric] - 1)) : NAN;
    }
    return errors;
}

static bool open_estimator(Estimator *estimator) {
    const CandidateTraces *winner = estimator->selection.candidates;
    int32_t *list = NULL;
    int64_t count = 0;
    for (const Trace *trace = winner->traces; trace < winner->traces + winner->fold_count; trace++)
        for (int64_t i = 0; trace->slot_count && i < trace->rows.count; i++)
            *ARENA_PUSH(&estimator->arena, list, count) = (int32_t)row_set_at(trace->rows, i);
    if (count == 0) return false;
    estimator->rows = (RowSet){list, 0, count};
    estimator->share = (double)count / (double)estimator->selection.rows;
    estimator->scorer = scorer_create(estimator->link, count, &estimator->arena, estimator->error);
    estimator->scores =
        row_scores_create(estimator->link, estimator->labels, estimator->rows, &estimator->arena, estimator->error);
    return estimator->scorer && estimator->scores &&
           bootstrap_draw(&estimator->bootstrap, estimator->selection.choice->prepared, estimator->rows,
                          &estimator->arena, estimator->error);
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

bool estimate_scores(Estimate *estimate, Selection selection, const Metrics *own, Error *error) {
    const CandidateTraces *winner = selection.candidates;
    Estimator estimator = {.error = error,
                           selection,
                           &selection.choice->design.link,
                           &selection.choice->prepared->first.validation_examples->labels};
    *estimate = (Estimate){*own, .rows = selection.rows};
    if (open_estimator(&estimator)) {
        int64_t place = 0;
        for (int fold = 0; fold < winner->fold_count; fold++)
            place = score_pick(&estimator, own_pick(&winner->traces[fold], KEPT_SLOT), place);
        Metrics chosen = measure(&estimator, place, NULL), unchosen;
        estimate->standard_errors = measure_standard_errors(&estimator, own);
        if (score_without_choice(&estimator, &unchosen)) correct(estimate, &chosen, &unchosen);
    }
    arena_free(&estimator.arena);
    return !error_is_set(error);
}
