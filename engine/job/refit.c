#include "engine/job/refit.h"

#include "engine/base/memory.h"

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

static void release_job(void *job) {
    arena_free(&((Job *)job)->arena);
}

/* The members share one preparation of the rows, and the threads that their folds had. */
static bool choose_members(const Job *original, const Ensemble *scored, Ensemble *refit, Arena *arena, Error *fault) {
    Spec *spec = spec_for_all_rows(ensemble_choice(scored), arena);
    int64_t threads = original->prepared.spec.threads.value;
    spec->threads_per_fit = some_integer(threads / size_min(scored->member_count, threads / spec->threads.value));
    if (original->origin_member_count > 1) spec->model = original->prepared.spec.model;
    spec->features = original->prepared.spec.features;
    Job *job = ARENA_NEW(arena, Job);
    arena_defer(arena, release_job, job);
    if (!job_prepare_again(job, spec, original, arena_keep_json(arena, json_array()), fault)) return false;
    for (int i = 0; i < scored->member_count; i++) {
        const CrossValidation *own = scored->members[i];
        CrossValidation *member = ensemble_add(refit, arena);
        if (!job_choose_again(job, own->index, spec_for_all_rows(&own->choice, arena), &member->choice, &member->arena))
            return false;
        member->weight = own->weight;
        member->choice.candidate = scored->member_count > 1 ? own->choice.candidate : NULL;
        member->choice.last_epoch = choose_last_epoch(own);
        member->choice.temperature = choose_temperature(own);
    }
    return refit->members[0] != NULL;
}

/* The summary describes the new model, with what the held-out rows showed of the scored one. */
static bool replace_model(const Ensemble *refit, Account *account, Error *error) {
    const FitResult *fit = refit->members[0]->results;
    json_t *summary = json_copy(fit->summary);
    json_object_set(summary, "validation", json_object_get(account->summary, "validation"));
    json_object_set(summary, "baseline", json_object_get(account->summary, "baseline"));
    json_decref(account->summary);
    account->summary = summary;
    json_object_set_new(account->result, "refit",
                        json_pack("{s:I, s:I}", "rows",
                                  (json_int_t)ensemble_choice(refit)->prepared->first.training.count, "epochs",
                                  (json_int_t)fit->epochs));
    return ensemble_save(refit, 0, 1, path_format("%s/" JOB_MODEL_FILE, refit->folder).text, NULL, error);
}

JobOutcome refit_run(FitPool *pool, const Job *job, const Ensemble *scored, Account *account, Error *error) {
    SCOPED_ARENA arena = {0};
    Ensemble refit = {scored->folder, .fold_count = 1, scored->temperature};
    Error *fault = ARENA_NEW(&arena, Error);
    if (!choose_members(job, scored, &refit, &arena, fault)) {
        if (fault->kind == ERROR_INVALID)
            warning_add(account->warnings, "not_refitted",
                        "the model is the one that was scored, since its spec does not suit all the rows: %s",
                        fault->detail);
        else
            error_set(error, fault->kind, fault->code, "%s", fault->detail);
        return error_is_set(error) ? JOB_FAILED : JOB_SUCCEEDED;
    }
    JobOutcome outcome = pool_train(pool, &refit, 1, FITS_REFIT, error);
    if (outcome != JOB_SUCCEEDED) return outcome;
    if (ensemble_count_whole_folds(&refit) > 0) return replace_model(&refit, account, error) ? outcome : JOB_FAILED;
    warning_add(account->warnings, "not_refitted",
                "the job ended early, so the model is the one that was scored, and is not trained again on all the "
                "rows");
    return outcome;
}
