/* Which fits a job has, and in what order. */
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/job/checkpoint.h"
#include "engine/job/provenance.h"
#include "engine/job/refit.h"
#include "engine/job/trainer.h"

/* So many held-out rows are enough to tell candidates apart. */
enum { COMPARED_ROWS = 3000 };

typedef struct {
    const Job *job;
    Reporter reporter;
    Fits fits;
    const Prepared *regrouped; /* split so that copies of a row stay together; NULL if there are none to speak of */
    json_t *scores;            /* of the candidates that have been compared */
    Error *error;
} Run;

static void close_candidate(CrossValidation *candidate) {
    if (candidate) arena_free(&candidate->arena);
    free(candidate);
}

static CrossValidation *open_candidate(const Job *job, int64_t index) {
    CrossValidation *candidate = memory_alloc(1, sizeof *candidate);
    if (job_choose(job, index, &candidate->choice, &candidate->arena, NULL)) return candidate;
    close_candidate(candidate);
    return NULL;
}

static bool replay(Run *run, const FitResult *result, const char *folder) {
    History history = {.length = result->history_length};
    bool is_replayed = history_open(&history, folder, &run->reporter, run->error);
    history_close(&history);
    run->reporter.began = clock_seconds() - result->runtime;
    report_progress(&run->reporter, result->progress);
    return is_replayed;
}

static JobOutcome train_or_replay(Run *run, CrossValidation *candidate, FitResult *result, Arena *arena) {
    Path folder = fit_folder(run->fits.folder, run->reporter.finished + 1);
    json_auto_t *subject = checkpoint_subject(&candidate->choice, candidate->fold_count);
    if (record_load(result, subject, folder.text, arena, run->error))
        return replay(run, result, folder.text) ? JOB_SUCCEEDED : JOB_FAILED;
    if (error_is_set(run->error) || !folder_create(folder.text, run->error) ||
        (!candidate->encoded.choice &&
         !choice_encode(&candidate->encoded, &candidate->choice, &candidate->arena, run->error)))
        return JOB_FAILED;
    return train_fold(&candidate->encoded, candidate->fold_count, run->job->environment, folder.text, &run->reporter,
                      result, arena, run->error);
}

static void add_fold(Run *run, CrossValidation *candidate, FitResult result) {
    result.summary = candidate->fold_count == 0 ? result.summary : NULL;
    json_t *kept[] = {result.summary, result.warnings, result.importance};
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        arena_keep_json(&candidate->arena, json_incref(kept[i]));
    candidate->results[candidate->fold_count] = result;
    candidate->fit_numbers[candidate->fold_count++] = ++run->reporter.finished;
    run->reporter.steps += result.progress.step;
    if (result.stop_reason == STOP_REQUESTED || result.stop_reason == STOP_TIME_LIMIT)
        run->fits.interruption = result.stop_reason;
}

static JobOutcome fit_folds(Run *run, CrossValidation *candidate, int end) {
    JobOutcome outcome = JOB_SUCCEEDED;
    while (candidate->fold_count < end && outcome == JOB_SUCCEEDED && !run->fits.interruption) {
        run->reporter.candidate = candidate->choice.candidate;
        run->reporter.fold = candidate->choice.prepared->fold_count ? candidate->fold_count + 1 : 0;
        Arena arena = {0};
        FitResult result;
        outcome = train_or_replay(run, candidate, &result, &arena);
        if (outcome == JOB_SUCCEEDED) add_fold(run, candidate, result);
        arena_free(&arena);
    }
    return outcome;
}

/* A fold whose rows all weigh 0 has no metrics, which its baseline shows. */
static double held_out_loss(const CrossValidation *candidate) {
    double sum = 0, rows = 0;
    for (const FitResult *result = candidate->results; result < candidate->results + candidate->fold_count; result++) {
        if (isnan(metrics_get(&result->baseline, METRIC_LOSS))) continue;
        double own = (double)prepared_count_held(candidate->choice.prepared, (int)(result - candidate->results));
        sum += own * metrics_get(&result->validation, METRIC_LOSS);
        rows += own;
    }
    return sum / rows;
}

static void add_beaten(Run *run, const CrossValidation *beaten) {
    BeatenCandidate *other = &run->fits.beaten[run->fits.beaten_count++];
    other->fold_count = beaten->fold_count;
    memcpy(other->fit_numbers, beaten->fit_numbers, sizeof other->fit_numbers);
}

/* Tries each candidate on the first folds. Until one has finished those, the first is the best. */
static JobOutcome compare(Run *run, CrossValidation **best, int folds) {
    double least = INFINITY;
    for (int64_t i = 0; i < run->job->candidates.count && !run->fits.interruption; i++) {
        CrossValidation *tried = i == 0 ? *best : open_candidate(run->job, i);
        JobOutcome outcome = tried ? fit_folds(run, tried, folds) : JOB_FAILED;
        bool is_scored = outcome == JOB_SUCCEEDED && !run->fits.interruption;
        double loss = is_scored ? held_out_loss(tried) : NAN;
        if (is_scored)
            json_array_append_new(
                run->scores, json_pack("{s:s, s:o}", "name", tried->choice.candidate, "loss", json_from_double(loss)));
        CrossValidation *beaten = loss < least ? *best : tried;
        if (loss < least) *best = tried;
        if (beaten != *best && is_scored) add_beaten(run, beaten);
        if (beaten != *best) close_candidate(beaten);
        least = fmin(least, loss);
        if (outcome != JOB_SUCCEEDED) return outcome;
    }
    return JOB_SUCCEEDED;
}

/* A model that was cut short would only spoil the mean of finished ones. */
static void drop_unfinished_fold(const Run *run, CrossValidation *folds, int least) {
    if (run->fits.interruption && folds->fold_count > least &&
        folds->fit_numbers[folds->fold_count - 1] == run->reporter.finished)
        folds->fold_count--;
}

/* The winner once more, only to be scored. Keeping copies together would cost the model itself rows to learn from. */
static JobOutcome fit_regrouped(Run *run, const CrossValidation *best, CrossValidation *again, int folds) {
    again->choice = best->choice;
    again->choice.prepared = run->regrouped;
    again->encoded = best->encoded;
    if (best->encoded.choice) again->encoded.choice = &again->choice;
    run->reporter.tells_only_progress = true;
    JobOutcome outcome = fit_folds(run, again, folds);
    run->reporter.tells_only_progress = false;
    drop_unfinished_fold(run, again, 0);
    if (again->fold_count > 0) run->fits.regrouped = again;
    return outcome;
}

/* The last fit need not be the winner's, and the ended job shows this progress for good. */
static void report_last_progress(Run *run, const CrossValidation *best) {
    Progress progress = best->results[best->fold_count - 1].progress;
    progress.fraction = 0;
    progress.step = 0;
    run->reporter.finished = run->reporter.planned;
    run->reporter.candidate = best->choice.candidate;
    run->reporter.fold = run->job->prepared.fold_count ? best->fold_count : 0;
    report_progress(&run->reporter, progress);
}

static bool finish(Run *run, CrossValidation *best, json_t **result) {
    run->fits.winner = best;
    if (!fits_join(&run->fits, &run->reporter, result, run->error)) return false;
    if (best->choice.candidate)
        json_object_update_new(*result,
                               json_pack("{s:s, s:O}", "candidate", best->choice.candidate, "candidates", run->scores));
    return true;
}

static JobOutcome run_refit(Run *run, const CrossValidation *best, json_t *result) {
    Refit *refit = refit_open(run->job, best, run->error);
    run->reporter.is_refit = true;
    JobOutcome outcome = refit ? fit_folds(run, &refit->fit, 1) : JOB_SUCCEEDED;
    run->reporter.is_refit = false;
    if (outcome == JOB_SUCCEEDED && (error_is_set(run->error) || !refit_conclude(refit, best, run->fits.folder,
                                                                                 &run->reporter, result, run->error)))
        outcome = JOB_FAILED;
    refit_close(refit);
    return outcome;
}

static JobOutcome run_several(Run *run, CrossValidation **best, json_t **result) {
    const Prepared *prepared = &run->job->prepared;
    int folds = (int)size_max(1, prepared->fold_count), others = (int)run->job->candidates.count - 1;
    int compared_folds =
        (int)size_min(folds, size_divide_up(COMPARED_ROWS, size_max(1, prepared->first.validation.count)));
    run->reporter.planned =
        folds + others * compared_folds + (run->regrouped ? folds : 0) + spec_refits(&prepared->spec);
    JobOutcome outcome = others > 0 ? compare(run, best, compared_folds) : JOB_SUCCEEDED;
    if (outcome == JOB_SUCCEEDED) outcome = fit_folds(run, *best, folds);
    drop_unfinished_fold(run, *best, 1);
    CrossValidation *again = memory_alloc(1, sizeof *again);
    if (outcome == JOB_SUCCEEDED && run->regrouped) outcome = fit_regrouped(run, *best, again, folds);
    if (outcome == JOB_SUCCEEDED && !finish(run, *best, result)) outcome = JOB_FAILED;
    close_candidate(again);
    if (outcome == JOB_SUCCEEDED && spec_refits(&prepared->spec)) outcome = run_refit(run, *best, *result);
    if (outcome == JOB_SUCCEEDED) report_last_progress(run, *best);
    return outcome;
}

/* Its folder is the job's own. */
static JobOutcome run_one(Run *run, CrossValidation *only, json_t **result) {
    const JobEnvironment *environment = run->job->environment;
    choice_encode(&only->encoded, &only->choice, &only->arena, run->error);
    if (!ranks_agree(environment->ranks, run->error)) return JOB_FAILED;
    JobOutcome outcome = train_fold(&only->encoded, 0, environment, run->fits.folder, &run->reporter, only->results,
                                    &only->arena, run->error);
    if (outcome == JOB_SUCCEEDED) *result = job_result_to_json(only->results);
    return outcome;
}

static bool suits_environment(const Job *job, Error *error) {
    int wanted = spec_ranks(&job->prepared.spec), started = ranks_count(job->environment->ranks);
    if (job->prepared.is_sharded && !job->environment->coordinator)
        return error_set(error, ERROR_INTERNAL, "no_coordinator", "a federated job needs a coordinator");
    return wanted == started || error_set(error, ERROR_INVALID, "ranks_differ",
                                          "the job has %d rank(s), but was started as %d process(es)", wanted, started);
}

JobOutcome job_run(const json_t *spec, const JobEnvironment *environment, const char *folder,
                   const JobObserver *observer, json_t *finished, Error *error) {
    json_auto_t *mistakes = json_array(), *scores = json_array(), *result = NULL;
    Job job;
    bool is_prepared =
        job_prepare(&job, spec, environment, path_format("%s/" JOB_PREPARED_FILE, folder).text, mistakes, error);
    CrossValidation *best = is_prepared && suits_environment(&job, error) ? open_candidate(&job, 0) : NULL;
    const Prepared *regrouped = best ? prepared_keep_copies_together(&job.prepared, &job.arena, error) : NULL;
    JobOutcome outcome = JOB_FAILED;
    if (ranks_agree(environment->ranks, error) && best) {
        OptionalNumber limit = job.prepared.spec.max_runtime_seconds;
        Run run = {&job,
                   {observer, .began = clock_seconds(), limit.is_set ? limit.value : NAN},
                   {folder, .has_copies = regrouped != NULL},
                   regrouped,
                   scores,
                   error};
        bool has_several =
            job.prepared.fold_count > 0 || job.candidates.count > 1 || regrouped || spec_refits(&job.prepared.spec);
        outcome = has_several ? run_several(&run, &best, &result) : run_one(&run, best, &result);
    }
    if (outcome == JOB_SUCCEEDED && job.prepared.is_unscored) result_withhold_scores(result);
    if (outcome == JOB_SUCCEEDED && ranks_lead(environment->ranks) && !provenance_save(best, result, folder, error))
        outcome = JOB_FAILED;
    if (outcome == JOB_SUCCEEDED)
        json_object_update_new(
            finished, json_pack("{s:O, s:o}", "result", result, "spec", field_encode(&JOB_FIELD, &best->choice.spec)));
    close_candidate(best);
    arena_free(&job.arena);
    return outcome;
}
