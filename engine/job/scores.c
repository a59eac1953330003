/* The scores of a job that has several fits, from the files that those left. */
#include "engine/job/baseline.h"
#include "engine/job/join.h"

typedef struct {
    Metrics scores, baseline;
    json_t *details; /* for the summary */
    int64_t rows;
} OwnScores;

static void add_fold(const HeldOut *held, int fold, Scorer *scorer, double *outputs) {
    for (int64_t i = 0; i < held->rows.count; i++) {
        if (fold != held_out_fold(held, i)) continue;
        held_out_get(held, i, outputs);
        scorer_add(scorer, outputs, &held->examples->labels, row_set_at(held->rows, i));
    }
}

/* Each row is scored by the fits that did not train on it. `by_fold` may be NULL. */
static bool score_own_rows(const Ensemble *ensemble, OwnScores *own, Metrics *by_fold, Arena *arena, Error *error) {
    const Choice *choice = ensemble_choice(ensemble);
    HeldOut held;
    if (!held_out_open(&held, ensemble, arena, error)) return false;
    Scorer *scorer = scorer_create(held.link, held.rows.count, arena, error);
    if (!scorer) return false;
    double *outputs = arena_alloc(arena, (size_t)held.link->width, sizeof *outputs);
    for (int fold = 0; fold < ensemble->fold_count; fold++)
        add_fold(&held, fold, scorer, outputs);
    *own = (OwnScores){scorer_metrics(scorer), ensemble->members[0]->results->baseline, .rows = held.rows.count};
    own->details = arena_keep_json(arena, scorer_details(scorer, MOST_SUMMARISED_CLASSES));
    if (!choice->prepared->fold_count) return true;
    for (int fold = 0; by_fold && fold < ensemble->fold_count; fold++) {
        scorer_clear(scorer);
        add_fold(&held, fold, scorer, outputs);
        by_fold[fold] = scorer_metrics(scorer);
    }
    Fold all = choice->prepared->first;
    all.training = all.examples->rows;
    all.validation = held.rows;
    return baseline_of_fold(choice, &all, &own->baseline, error);
}

bool fits_score(const Fits *fits, FitResult *result, Metrics *by_fold, Error *error) {
    SCOPED_ARENA arena = {0};
    Selection selection = *fits->selection;
    OwnScores ordinary, own;
    if (selection.tryout.candidate_count == 0) return true;
    if (!score_own_rows(fits->ensemble, &ordinary, by_fold, &arena, error)) return false;
    own = ordinary;
    if (fits->regrouped && !(score_own_rows(fits->regrouped, &own, NULL, &arena, error) &&
                             selection_open(&selection, fits->regrouped, false, &arena, error)))
        return false;
    selection.blend.temperature = fits->ensemble->temperature;
    result->estimate = (Estimate){own.scores, .rows = own.rows};
    if (!estimate_scores(&result->estimate, &selection.tryout, &selection.blend, error)) return false;
    if (fits->regrouped) result->estimate.uncorrected = ordinary.scores;
    result->baseline = own.baseline;
    json_object_update_new(result->summary, json_pack("{s:O*, s:o}", "validation", own.details, "baseline",
                                                      metrics_to_json(&own.baseline)));
    baseline_compare(ensemble_choice(fits->ensemble), &result->estimate, &own.baseline, result->warnings);
    if (fits->has_copies && !fits->regrouped)
        warning_add(result->warnings, "copies_not_kept_together",
                    "the job ended before the pass that keeps copies of a row together, so its scores count rows that "
                    "the model trained on, and flatter it");
    return true;
}
