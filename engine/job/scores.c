/* The scores of a job that has several fits, from the files that those left. */
#include "engine/job/baseline.h"
#include "engine/job/checkpoint.h"
#include "engine/job/folds.h"

typedef struct {
    const char *folder;
    Arena arena;
    Error *error;
} Scoring;

typedef struct {
    Metrics scores, baseline;
    json_t *details; /* for the summary */
    int64_t rows;
} OwnScores;

static bool add_fold(const Scoring *scoring, const CrossValidation *folds, int index, Scorer *scorer) {
    Arena arena = {0};
    Fold fold;
    Path folder = fit_folder(scoring->folder, folds->fit_numbers[index]);
    bool is_added = prepared_fold(folds->choice.prepared, index, &fold, &arena, scoring->error) &&
                    held_out_score(&folds->choice, &fold, folder.text, scorer, scoring->error);
    arena_free(&arena);
    return is_added;
}

/* Each row is scored by the model that did not train on it. */
static bool score_own_rows(Scoring *scoring, const CrossValidation *folds, OwnScores *own) {
    const Choice *choice = &folds->choice;
    const FitResult *first = folds->results;
    Fold all = choice->prepared->first;
    *own = (OwnScores){first->validation, first->baseline, json_object_get(first->summary, "validation"),
                       all.validation.count};
    if (!choice->prepared->fold_count) return true;
    all.training = all.examples->rows;
    if (!prepared_held_rows(choice->prepared, folds->fold_count, &all.validation, &scoring->arena, scoring->error) ||
        !baseline_of_fold(choice, &all, &own->baseline, scoring->error))
        return false;
    Scorer *scorer = scorer_create(&choice->design.link, all.validation.count, &scoring->arena, scoring->error);
    for (int fold = 0; fold < folds->fold_count; fold++)
        if (!scorer || !add_fold(scoring, folds, fold, scorer)) return false;
    own->scores = scorer_metrics(scorer);
    own->details = arena_keep_json(&scoring->arena, scorer_details(scorer, MOST_SUMMARISED_CLASSES));
    own->rows = all.validation.count;
    return true;
}

/* Every candidate has the link and the folds of `choice`. */
static CandidateTraces load_traces(Scoring *scoring, const Choice *choice, const int *fit_numbers, int fold_count) {
    Trace *traces = arena_alloc(&scoring->arena, (size_t)fold_count, sizeof *traces);
    for (int index = 0; index < fold_count && !error_is_set(scoring->error); index++) {
        Arena arena = {0};
        Fold fold;
        if (prepared_fold(choice->prepared, index, &fold, &arena, scoring->error))
            trace_load(&traces[index], &choice->design.link, &fold,
                       fit_folder(scoring->folder, fit_numbers[index]).text, &scoring->arena, scoring->error);
        arena_free(&arena);
    }
    return (CandidateTraces){traces, fold_count};
}

/* The candidates were compared on the ordinary split, so a regrouped one has no others. */
static bool score(Scoring *scoring, const Fits *fits, FitResult *result) {
    const CrossValidation *scored = fits->regrouped ? fits->regrouped : fits->winner;
    const Choice *choice = &scored->choice;
    OwnScores own, with_copies;
    if (!score_own_rows(scoring, scored, &own)) return false;
    CandidateTraces candidates[NO_CANDIDATE + 1] = {
        load_traces(scoring, choice, scored->fit_numbers, scored->fold_count)};
    Selection selection = {choice, candidates, 1, own.rows};
    for (const BeatenCandidate *other = fits->beaten; !fits->regrouped && other < fits->beaten + fits->beaten_count;
         other++)
        candidates[selection.candidate_count++] = load_traces(scoring, choice, other->fit_numbers, other->fold_count);
    if (error_is_set(scoring->error) || !estimate_scores(&result->estimate, selection, &own.scores, scoring->error) ||
        (fits->regrouped && !score_own_rows(scoring, fits->winner, &with_copies)))
        return false;
    if (fits->regrouped) result->estimate.uncorrected = with_copies.scores;
    result->baseline = own.baseline;
    json_object_update_new(result->summary, json_pack("{s:O*, s:o}", "validation", own.details, "baseline",
                                                      metrics_to_json(&own.baseline)));
    baseline_compare(choice, &result->estimate, &own.baseline, result->warnings);
    return true;
}

bool fits_score(const Fits *fits, FitResult *result, Error *error) {
    Scoring scoring = {fits->folder, .error = error};
    bool is_scored = score(&scoring, fits, result);
    arena_free(&scoring.arena);
    if (fits->has_copies && !fits->regrouped)
        warning_add(result->warnings, "copies_not_kept_together",
                    "the job ended before the pass that keeps copies of a row together, so its scores count rows that "
                    "the model trained on, and flatter it");
    return is_scored;
}
