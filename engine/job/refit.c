#include "engine/job/refit.h"

#include "engine/base/memory.h"
#include "engine/job/checkpoint.h"

/* With no rows to stop on, it ends where the scored fits did, on average. 0 if they had no early stopping. */
static int64_t choose_last_epoch(const CrossValidation *scored) {
    const EarlyStoppingSpec *early_stopping = scored->choice.spec.training->early_stopping;
    int64_t sum = 0;
    for (const FitResult *fit = scored->results; early_stopping && fit < scored->results + scored->fold_count; fit++)
        sum += early_stopping->restore_best && fit->best_epoch ? fit->best_epoch : fit->epochs;
    return size_divide_up(sum, scored->fold_count);
}

/* The geometric mean, of the digits that a fit's record keeps, so that a resumed job has the same. */
static double choose_temperature(const CrossValidation *scored) {
    if (!spec_calibrates(&scored->choice.spec)) return 0;
    double sum = 0;
    for (int fold = 0; fold < scored->fold_count; fold++)
        sum += logf((float)scored->results[fold].temperature);
    return exp(sum / scored->fold_count);
}

/* An epoch now has more steps, and each epoch is to have the rate that it had. */
static const ScheduleSpec *stretch_schedule(const Choice *scored, Arena *arena) {
    const Fold *fold = &scored->prepared->first;
    OptionalInteger batch = scored->spec.training->batch_size.rows;
    if (!scored->spec.schedule || !batch.is_set) return scored->spec.schedule;
    double factor = (double)size_divide_up(fold->examples->rows.count, batch.value) /
                    (double)size_divide_up(fold->training.count, batch.value);
    ScheduleSpec *schedule = ARENA_COPY(arena, scored->spec.schedule);
    schedule->warmup_steps = llround(factor * (double)schedule->warmup_steps);
    if (schedule->decay_per == DECAY_PER_STEP) schedule->decay /= factor;
    if (!schedule->cosine) return schedule;
    CosineSpec *cosine = ARENA_COPY(arena, schedule->cosine);
    cosine->total_iterations.value = llround(factor * (double)cosine->total_iterations.value);
    cosine->t_cur = llround(factor * (double)cosine->t_cur);
    schedule->cosine = cosine;
    return schedule;
}

static Spec *spec_for_all_rows(const Choice *scored, Arena *arena) {
    static const ValidationSpec NO_VALIDATION = {.fraction = {0, true}, .refit = {false, true}};
    TrainingSpec *training = ARENA_COPY(arena, scored->spec.training);
    training->early_stopping = NULL;
    Spec *spec = ARENA_COPY(arena, &scored->spec);
    spec->validation = &NO_VALIDATION;
    spec->training = training;
    spec->schedule = stretch_schedule(scored, arena);
    spec->publish = NULL;
    return spec;
}

Refit *refit_open(const Job *job, const CrossValidation *scored, Error *error) {
    Refit *refit = memory_alloc(1, sizeof *refit);
    Arena *arena = &refit->fit.arena;
    Error *fault = ARENA_NEW(arena, Error);
    if (job_prepare_spec(&refit->job, spec_for_all_rows(&scored->choice, arena), job->environment,
                         arena_keep_json(arena, json_array()), fault) &&
        job_choose(&refit->job, 0, &refit->fit.choice, arena, NULL)) {
        refit->fit.choice.last_epoch = choose_last_epoch(scored);
        refit->fit.choice.temperature = choose_temperature(scored);
        return refit;
    }
    if (fault->kind == ERROR_INVALID)
        warning_add(scored->warnings, "not_refitted",
                    "the model is the one that was scored, since its spec does not suit all the rows: %s",
                    fault->detail);
    else
        error_set(error, fault->kind, fault->code, "%s", fault->detail);
    refit_close(refit);
    return NULL;
}

void refit_close(Refit *refit) {
    if (!refit) return;
    arena_free(&refit->fit.arena);
    arena_free(&refit->job.arena);
    free(refit);
}

/* The fit keeps its own file, so that a job that is resumed later still finds it finished. */
static bool replace_model(const Refit *refit, const char *folder, Error *error) {
    Path model = path_format("%s/" JOB_MODEL_FILE, folder), own = fit_folder(folder, refit->fit.fit_numbers[0]);
    Mapping file = {0};
    bool is_replaced = path_move(model.text, path_format("%s/" SCORED_MODEL_FILE, folder).text, error) &&
                       mapping_open(&file, path_format("%s/" JOB_MODEL_FILE, own.text).text, error) &&
                       file_save(model.text, file.bytes, (size_t)file.length, error);
    mapping_close(&file);
    return is_replaced;
}

/* It describes the new model, with what the held-out rows showed of the scored one. */
static json_t *merge_summaries(json_t *refitted, const json_t *scored) {
    json_t *summary = json_copy(refitted);
    json_object_set(summary, "validation", json_object_get(scored, "validation"));
    json_object_set(summary, "baseline", json_object_get(scored, "baseline"));
    return summary;
}

bool refit_conclude(const Refit *refit, const CrossValidation *scored, const char *folder, const Reporter *reporter,
                    json_t *result, Error *error) {
    const FitResult *fit = refit && refit->fit.fold_count ? refit->fit.results : NULL;
    bool is_whole = fit && fit->stop_reason != STOP_REQUESTED && fit->stop_reason != STOP_TIME_LIMIT;
    if (refit && !is_whole)
        warning_add(scored->warnings, "not_refitted",
                    "the job ended early, so the model is the one that was scored, and is not trained again on all the "
                    "rows");
    if (is_whole && !replace_model(refit, folder, error)) return false;
    if (is_whole)
        json_object_set_new(result, "refit",
                            json_pack("{s:I, s:I}", "rows", (json_int_t)refit->job.prepared.first.training.count,
                                      "epochs", (json_int_t)fit->epochs));
    report_event(reporter, "summary",
                 is_whole ? merge_summaries(fit->summary, scored->summary) : json_incref(scored->summary));
    report_event(reporter, "warnings", json_incref(scored->warnings));
    return true;
}
