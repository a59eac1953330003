/* publish.if_better: whether a job's model should replace the live one.
 *
 * Both are scored on those of the job's held-out rows that neither has trained on. Where there are too few, and for a
 * model that was refitted, the job's own score is compared with the live model's record. Before either counts, the data
 * must not look broken. */
#include "engine/base/memory.h"
#include "engine/job/backbones.h"
#include "engine/job/live.h"

/* A score is clearly worse than a record by so many standard errors, and by this share of what the record lacks of
 * being perfect. Without the second, a very large table could never drift. */
static const double CLEAR_ERRORS = 2.5, CLEAR_SHARE = 0.05;

typedef struct {
    LiveModel live;
    Provenance own;
    const char *folder, *model_file; /* the job's */
    Metric metric;
    RowSet held, unseen; /* the second is empty if the live model's rows are not known */
    RowSet unseen_by_fold[MOST_FOLDS];
    Metrics live_on_held, live_on_unseen;
    Arena *arena;
    Error *error;
} Comparison;

typedef struct {
    double score, previous_score;
    bool is_wanted;
    const char *detail; /* may be NULL */
} Verdict;

static int count_folds(const Comparison *comparison) {
    return (int)json_array_size(comparison->own.scored_models);
}

/* The new model has seen a held-out row if a copy of it trained. */
static bool list_unseen_of_fold(Comparison *comparison, int index) {
    const LiveModel *live = &comparison->live;
    const Prepared *prepared = &live->job->prepared;
    RowSet *rows = &comparison->unseen_by_fold[index];
    Arena *arena = comparison->arena;
    Error *error = comparison->error;
    Fold fold;
    if (!prepared_fold(prepared, index, &fold, arena, error)) return false;
    const Examples *examples = fold.validation_examples;
    *rows = fold.validation;
    if (!seen_remove(live->provenance.seen, examples, live->validation, rows, arena, error)) return false;
    if (prepared->is_sharded) return true;
    const SeenRows *own = seen_collect(prepared, fold.training, arena, error);
    return own && seen_remove(own, examples, examples->as_uploaded, rows, arena, error);
}

static bool list_unseen(Comparison *comparison) {
    const LiveModel *live = &comparison->live;
    if (!seen_can_tell(live->provenance.seen, live->validation)) return true;
    int64_t rows = live->job->prepared.first.validation_examples->dataset->rows, count = 0;
    int32_t *list = arena_try_alloc(comparison->arena, rows, sizeof *list, comparison->error);
    for (int fold = 0; fold < count_folds(comparison); fold++) {
        if (!list || !list_unseen_of_fold(comparison, fold)) return false;
        for (int64_t i = 0; i < comparison->unseen_by_fold[fold].count; i++)
            list[row_set_at(comparison->unseen_by_fold[fold], i)] = true;
    }
    for (int32_t row = 0; row < rows; row++) /* from marks to their places, in order */
        if (list[row]) list[count++] = row;
    comparison->unseen = (RowSet){list, 0, count};
    return true;
}

static bool has_enough_unseen(const Comparison *comparison) {
    return comparison->unseen.count >= LEAST_COMPARED_ROWS;
}

static bool score_live(Comparison *comparison) {
    const LiveModel *live = &comparison->live;
    if (!prepared_held_rows(&live->job->prepared, count_folds(comparison), &comparison->held, comparison->arena,
                            comparison->error) ||
        !live_score(live, comparison->held, &comparison->live_on_held, comparison->error) || !list_unseen(comparison))
        return false;
    comparison->live_on_unseen = comparison->live_on_held;
    return !has_enough_unseen(comparison) || comparison->unseen.count == comparison->held.count ||
           live_score(live, comparison->unseen, &comparison->live_on_unseen, comparison->error);
}

/* The job's own model may have left its folder by now. */
static Path scored_model_file(const Comparison *comparison, int fold) {
    const char *name = json_string_value(json_array_get(comparison->own.scored_models, (size_t)fold));
    if (text_equals(name, JOB_MODEL_FILE)) return path_format("%s", comparison->model_file);
    return path_format("%s/%s", comparison->folder, name);
}

/* Each row by the fold's model that held it out. They share one link, which is the first's. */
static double score_own_on_unseen(const Comparison *comparison) {
    const Prepared *prepared = &comparison->live.job->prepared;
    const Examples *examples = prepared->first.validation_examples;
    Error *error = comparison->error;
    Model *first = NULL;
    Scorer *scorer = NULL;
    for (int fold = 0; fold < count_folds(comparison) && !error_is_set(error); fold++) {
        Model *model = model_load(scored_model_file(comparison, fold).text, error);
        if (model && model->backbones.count == 0) model_lend_backbones(model, comparison->live.job->backbones->all);
        if (model && !first) {
            first = model;
            first->target.threshold = comparison->own.threshold;
            scorer = scorer_create(&first->link, comparison->unseen.count, comparison->arena, error);
        }
        if (model && scorer)
            model_score_rows(model, examples->dataset, &examples->labels, comparison->unseen_by_fold[fold],
                             (int)prepared->spec.threads.value, scorer, NULL, error);
        if (model != first) model_free(model);
    }
    Metrics metrics = error_is_set(error) ? (Metrics){0} : scorer_metrics(scorer);
    model_free(first);
    return metrics_get(&metrics, comparison->metric);
}

static Verdict prefer_better(const Comparison *comparison, double score, const Metrics *previous, const char *detail) {
    double previous_score = metrics_get(previous, comparison->metric);
    return (Verdict){score, previous_score, metric_fall(comparison->metric, score, previous_score) < 0, detail};
}

static double own_score(const Comparison *comparison) {
    return metrics_get(&comparison->own.record.scores, comparison->metric);
}

static Verdict compare_on_unseen(const Comparison *comparison) {
    int64_t unseen = comparison->unseen.count, held = comparison->held.count;
    if (unseen == held) return prefer_better(comparison, own_score(comparison), &comparison->live_on_held, NULL);
    return prefer_better(comparison, score_own_on_unseen(comparison), &comparison->live_on_unseen,
                         arena_format(comparison->arena,
                                      "both models are scored on the %lld of the %lld held-out rows that neither has "
                                      "trained on",
                                      (long long)unseen, (long long)held));
}

static const char *why_not_on_unseen(const Comparison *comparison) {
    if (!seen_can_tell(comparison->live.provenance.seen, comparison->live.validation))
        return "there are no fingerprints to tell which of these rows the live model has trained on";
    return arena_format(comparison->arena, "only %lld held-out row(s) are new to both models, and it takes %d",
                        (long long)comparison->unseen.count, LEAST_COMPARED_ROWS);
}

/* Rows that the live model has trained on can only flatter it. So they serve where it has no record, or one from so few
 * rows that it may be luck: a model that wins even there is better. */
static Verdict compare_with_record(const Comparison *comparison) {
    const TrackRecord *record = &comparison->live.provenance.record;
    Verdict by_record = prefer_better(comparison, own_score(comparison), &record->scores, NULL);
    Verdict by_rows = prefer_better(comparison, own_score(comparison), &comparison->live_on_held, NULL);
    bool is_doubted = record->rows < LEAST_COMPARED_ROWS && by_rows.is_wanted && !by_record.is_wanted;
    bool takes_rows = isnan(by_record.previous_score) || is_doubted;
    Verdict verdict = takes_rows ? by_rows : by_record;
    verdict.detail = arena_format(comparison->arena, "%s, so %s", why_not_on_unseen(comparison),
                                  takes_rows ? "the live model, which has no record from that many rows, is scored on "
                                               "all the held-out rows"
                                             : "the new held-out score is compared with the live model's recorded one");
    return verdict;
}

/* Errors grow with a target that does. The baseline's show by how much, and the record is raised as far. */
static bool is_clearly_below_record(const Comparison *comparison) {
    const TrackRecord *record = &comparison->live.provenance.record, *own = &comparison->own.record;
    Metric metric = comparison->metric;
    bool is_error = !metric_is_higher_better(metric);
    double expected = metrics_get(&record->scores, metric);
    if (is_error && expected > 0)
        expected *= fmax(1, metrics_get(&own->baseline, metric) / metrics_get(&record->baseline, metric));
    double fall = metric_fall(metric, own_score(comparison), expected);
    double error = error_of_difference(record, metric, metrics_get(&own->standard_errors, metric), own->rows);
    return record->rows >= LEAST_COMPARED_ROWS && fall > CLEAR_ERRORS * error &&
           fall > CLEAR_SHARE * (is_error ? fabs(expected) : 1 - expected);
}

static bool is_clear_win(const Comparison *comparison, Verdict on_unseen) {
    const TrackRecord *own = &comparison->own.record;
    double error = metrics_get(&own->standard_errors, comparison->metric) *
                   sqrt((double)own->rows / (double)comparison->unseen.count);
    return metric_fall(comparison->metric, on_unseen.previous_score, on_unseen.score) > CLEAR_ERRORS * error;
}

/* It has the newest rows, whose worth no score can show, so it has the benefit of the doubt. A record that the live
 * model no longer comes near itself must not keep a clearly better one out for good. */
static Verdict compare_refitted(const Comparison *comparison) {
    Verdict verdict =
        prefer_better(comparison, own_score(comparison), &comparison->live.provenance.record.scores, NULL);
    verdict.is_wanted = !is_clearly_below_record(comparison);
    verdict.detail = verdict.is_wanted
                         ? "the refitted model's held-out score is not clearly worse than the live model's recorded one"
                         : "the refitted model's held-out score is clearly worse than the live model's recorded one";
    if (verdict.is_wanted || !has_enough_unseen(comparison)) return verdict;
    Verdict on_unseen = compare_on_unseen(comparison);
    return is_clear_win(comparison, on_unseen) ? on_unseen : verdict;
}

static Verdict compare_scores(const Comparison *comparison) {
    const TrackRecord *record = &comparison->live.provenance.record;
    if (isnan(own_score(comparison))) return (Verdict){NAN, NAN, false, "the new model has no held-out score"};
    if (comparison->own.is_refitted && !isnan(metrics_get(&record->scores, comparison->metric)))
        return compare_refitted(comparison);
    return has_enough_unseen(comparison) ? compare_on_unseen(comparison) : compare_with_record(comparison);
}

/* An export that was cut short has so few held-out rows that it could pass by luck. */
static const char *find_shrinkage(const Comparison *comparison) {
    const Provenance *theirs = &comparison->live.provenance, *own = &comparison->own;
    if (theirs->record.rows < LEAST_COMPARED_ROWS || comparison->held.count >= LEAST_COMPARED_ROWS ||
        !own->table_rows || 2 * own->table_rows >= theirs->table_rows)
        return NULL;
    return arena_format(comparison->arena, "it has %lld rows, and the live model's had %lld",
                        (long long)own->table_rows, (long long)theirs->table_rows);
}

/* The break may be only in the rows that are new. */
static const char *find_break(const Comparison *comparison) {
    const LiveModel *live = &comparison->live;
    const Metrics *baseline = &comparison->own.record.baseline;
    const char *sign = broken_feature(live);
    if (!sign) sign = broken_scores(live, comparison->held, &comparison->live_on_held, baseline);
    if (!sign && has_enough_unseen(comparison))
        sign = broken_scores(live, comparison->unseen, &comparison->live_on_unseen, baseline);
    return sign ? sign : find_shrinkage(comparison);
}

static json_t *judge(Comparison *comparison) {
    Verdict verdict = compare_scores(comparison);
    const char *sign = find_break(comparison);
    if (sign)
        verdict.detail = arena_format(
            comparison->arena, "the data looks broken: %s; if the change is real, publish the model with a PUT", sign);
    return json_pack("{s:o, s:o, s:b, s:o*}", "score", json_from_double(verdict.score), "previous_score",
                     json_from_double(verdict.previous_score), "is_wanted", verdict.is_wanted && !sign, "detail",
                     verdict.detail ? json_from_text(verdict.detail) : NULL);
}

/* It needs only the job's rows, so no encoder is fitted and no model is built. */
json_t *job_compare(const json_t *spec, const JobEnvironment *environment, const char *folder, ComparedModels models,
                    Error *error) {
    json_auto_t *mistakes = json_array(), *verdict = NULL;
    Job job;
    Comparison comparison = {.folder = folder, models.new_file, .arena = &job.arena, error};
    if (job_prepare(&job, spec, environment, path_format("%s/" JOB_PREPARED_FILE, folder).text, mistakes, error) &&
        job_is_right(&job) && provenance_load(&comparison.own, models.new_file, &job.arena, error) &&
        live_open(&comparison.live, &job, models.live_file, models.live_result) && score_live(&comparison)) {
        comparison.metric = job.prepared.spec.publish->if_better.value;
        verdict = judge(&comparison);
    }
    arena_free(&job.arena);
    return error_is_set(error) ? NULL : json_incref(verdict);
}

bool job_metric_is_better(const char *metric, double score, double than) {
    return metric_fall(choice_index(METRIC_NAMES, metric), score, than) < 0;
}
