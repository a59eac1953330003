/* What a trainer tells of its fit: progress, the live summary, and at last its model and its result. */
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/job/baseline.h"
#include "engine/job/held_out.h"
#include "engine/job/trainer.h"

/* Of the epoch under way, or else of the last. */
static double current_loss(const Position *position) {
    return position->rows > 0 ? position->loss_sum / position->rows : position->train_loss;
}

Progress trainer_progress(const Trainer *trainer, double now) {
    const Fit *fit = &trainer->fit;
    const Position *position = &fit->position;
    double steps = (double)trainer->epochs * (double)fit->steps_per_epoch, step = (double)position->step;
    double steps_per_second =
        position->step > trainer->first_step ? (step - (double)trainer->first_step) / (now - trainer->began) : 0;
    double time_left = trainer->reporter->time_limit - (position->runtime + now - trainer->last_checkpoint);
    return (Progress){fit->stop_reason ? 1 : step / steps,
                      size_divide_up(position->step, fit->steps_per_epoch),
                      trainer->epochs,
                      position->step,
                      steps_per_second * (double)trainer->epoch_rows / (double)fit->steps_per_epoch,
                      fit->stop_reason ? 0 : fmin((steps - step) / steps_per_second, time_left),
                      current_loss(position)};
}

json_t *trainer_summarise(const Trainer *trainer, json_t **warnings) {
    const Choice *choice = trainer->fit.choice;
    const Family *family = choice->design.family;
    *warnings = json_copy(trainer->warnings);
    /* A shard's own weights and gradients must not show in what goes to other machines. */
    bool is_live = family->summarise && !choice->prepared->remote;
    json_t *summary = is_live ? family->summarise(trainer->summarised, *warnings) : json_copy(choice->summary);
    stopping_warn_of_overfitting(&trainer->stopping, *warnings);
    json_object_set_new(summary, "baseline", metrics_to_json(&trainer->baseline));
    return summary;
}

/* Leaves the weights as the model's: those of the best epoch if that is asked for, with any temperature. */
static bool settle_weights(Trainer *trainer, FitResult *result) {
    Fit *fit = &trainer->fit;
    const Design *design = &fit->choice->design;
    if (!trainer_validate(trainer, KEPT_SLOT, &result->validation)) return false;
    if (stopping_restore_best(&trainer->stopping, &result->validation)) {
        result->train_loss = trainer->stopping.best.train_loss;
        if (!trainer_validate(trainer, KEPT_SLOT, &result->validation)) return false;
    }
    if (!spec_calibrates(&fit->choice->spec)) return true;
    double scale = trainer->trace.snapshots[KEPT_SLOT].temperature.scale;
    result->temperature = 1 / scale;
    return design->family->scale_outputs(design, flat_write(fit->weights), scale);
}

/* `details` gets what a summary shows of the scores. A job of several fits takes the rest from their files. */
static bool score_model(Trainer *trainer, FitResult *result, json_t *details) {
    Fit *fit = &trainer->fit;
    if (trainer_validates_at_shards(trainer)) return true;
    void *held_out = held_out_allocate(fit);
    Scorer *scorer = held_out ? fit_score(fit, 1, held_out, &trainer->arena) : NULL;
    if (!scorer) return false;
    result->validation = scorer_metrics(scorer);
    json_object_set_new(details, "validation", scorer_details(scorer, MOST_SUMMARISED_CLASSES));
    return held_out_save(fit, held_out, trainer->folder) &&
           (!trainer->reporter->is_one_of_several || trace_save(&trainer->trace, trainer->folder, fit->error));
}

static bool estimate_lone_fit(Trainer *trainer, FitResult *result) {
    const Choice *choice = trainer->fit.choice;
    Estimate *estimate = &result->estimate;
    *estimate = (Estimate){result->validation, .rows = trainer->fit.fold.validation.count};
    if (trainer_validates_at_shards(trainer)) estimate->rows = choice->prepared->totals.validation_rows;
    Tryout tryout;
    if (trainer->trace.slot_count > 0 &&
        !(tryout_open(&tryout, &(CandidateTraces){choice, &trainer->trace}, 1, 1, &trainer->arena,
                      trainer->fit.error) &&
          estimate_scores(estimate, &tryout, &(Blend){&(double){1}, 1}, trainer->fit.error)))
        return false;
    baseline_compare(choice, &result->estimate, &trainer->baseline, trainer->warnings);
    return true;
}

static bool validate_model(Trainer *trainer, FitResult *result, json_t *details) {
    const Choice *choice = trainer->fit.choice;
    if (choice->temperature > 0)
        choice->design.family->scale_outputs(&choice->design, flat_write(trainer->fit.weights),
                                             1 / choice->temperature);
    return trainer->fit.fold.validation.count == 0 ||
           (settle_weights(trainer, result) && score_model(trainer, result, details) &&
            (trainer->reporter->is_one_of_several || estimate_lone_fit(trainer, result)));
}

static bool save_model(Trainer *trainer, json_t *details) {
    const Fit *fit = &trainer->fit;
    const Design *design = &fit->choice->design;
    const void *weights = flat_read(fit->weights);
    if (error_is_set(fit->error)) return false;
    if (design->family->explain) design->family->explain(design, weights, details);
    TensorFile tensors = design->family->save(design, weights, &trainer->arena);
    return model_save(
        (Mixture){&(Member){design, 1, 1, &tensors}, 1, .is_partial = trainer->reporter->is_one_of_several},
        fit->choice->prepared->schema, trainer->encoded->profiles,
        path_format("%s/" JOB_MODEL_FILE, trainer->folder).text, fit->error);
}

bool trainer_finish(Trainer *trainer, FitResult *result, Arena *arena) {
    Fit *fit = &trainer->fit;
    const Coordinator *coordinator = trainer->coordinator;
    *result = (FitResult){fit->stop_reason, fit->position.epoch, trainer->stopping.best.epoch,
                          current_loss(&fit->position), .baseline = trainer->baseline};
    json_auto_t *details = json_object();
    if (!validate_model(trainer, result, details) || !save_model(trainer, details)) return false;
    history_flush(&trainer->history);
    result->progress = trainer_progress(trainer, clock_seconds());
    report_progress(trainer->reporter, result->progress);
    result->summary = arena_keep_json(arena, trainer_summarise(trainer, &result->warnings));
    arena_keep_json(arena, result->warnings);
    json_object_update(result->summary, details);
    report_event(trainer->reporter, "summary", json_incref(result->summary));
    report_event(trainer->reporter, "warnings", json_incref(result->warnings));
    result->parties = arena_keep_json(arena, coordinator ? coordinator->describe(trainer->coordination) : NULL);
    result->importance = arena_keep_json(arena, trainer_validates_at_shards(trainer)
                                                    ? coordinator->measure_importance(trainer->coordination)
                                                    : fit_measure_importance(fit));
    if (!trainer->reporter->is_one_of_several || error_is_set(fit->error)) return !error_is_set(fit->error);
    if (!history_sync(&trainer->history, fit->error)) return false;
    result->history_length = trainer->history.length;
    result->runtime = clock_seconds() - trainer->reporter->began;
    return record_save(result, trainer->subject, trainer->folder, fit->error);
}
