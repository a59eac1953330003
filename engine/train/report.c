/* What a job tells its observer: progress, the live summary, and at last the result. */
#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/train/baseline.h"
#include "engine/train/federation.h"
#include "engine/train/importance.h"
#include "engine/train/trainer.h"

#include <math.h>

/* Of the epoch under way, or else of the last. */
static double current_loss(const Position *position) {
    return position->rows > 0 ? position->loss_sum / position->rows : position->train_loss;
}

void trainer_report_progress(const Trainer *trainer, double now) {
    const Setup *setup = trainer->setup;
    const Position *position = &trainer->position;
    double steps = (double)setup->epochs * (double)setup->steps_per_epoch, step = (double)position->step;
    double steps_per_second =
        position->step > trainer->first_step ? (step - (double)trainer->first_step) / (now - trainer->began) : 0;
    double time_left = trainer->time_limit - (position->runtime + now - trainer->last_checkpoint);
    double eta = trainer->stop_reason ? 0 : fmin((steps - step) / steps_per_second, time_left);
    double rows_per_step = (double)setup->epoch_rows / (double)setup->steps_per_epoch;
    observer_report(trainer->observer, "progress",
                    json_pack("{s:f, s:I, s:I, s:I, s:o, s:o, s:o}", "fraction",
                              trainer->stop_reason ? 1 : step / steps, "epoch",
                              (json_int_t)size_divide_up(position->step, setup->steps_per_epoch), "epochs",
                              (json_int_t)setup->epochs, "step", (json_int_t)position->step, "samples_per_second",
                              json_from_double(round(steps_per_second * rows_per_step)), "eta_seconds",
                              json_from_double(fmax(0, round(10 * eta) / 10)), "loss",
                              json_from_float((float)current_loss(position))));
}

void trainer_report_last_steps(Trainer *trainer) {
    history_flush(&trainer->history);
    trainer_report_progress(trainer, clock_seconds());
}

void trainer_report_summary(const Trainer *trainer, json_t *additions) {
    Summary summary = setup_summary(trainer->setup);
    json_t *warnings = json_copy(trainer->warnings);
    statistics_describe(trainer->statistics, &summary, warnings);
    stopping_warn_of_overfitting(&trainer->stopping, warnings);
    json_object_set(summary.json, "baseline", trainer->baseline);
    if (trainer->position.raised_jitter > 0)
        warning_add(warnings, "raised_jitter",
                    "the inducing points' kernel matrix was not positive definite, so its jitter was raised from 1e-6 "
                    "to as much as %.1e; use float64, fewer inducing points or a matern kernel",
                    trainer->position.raised_jitter);
    if (additions) json_object_update_new(summary.json, additions);
    observer_report(trainer->observer, "summary", json_incref(summary.json));
    observer_report(trainer->observer, "warnings", warnings);
    summary_free(&summary);
}

/* Leaves the variables as the model's, and returns their metrics on the validation rows. */
static json_t *settle_model(Trainer *trainer, json_t *summary, bool *is_restored) {
    for (;;) {
        json_t *metrics = trainer_validate(trainer, summary);
        if (!metrics) return NULL;
        if (*is_restored || !stopping_restore_best(&trainer->stopping, metrics)) return metrics;
        *is_restored = true;
        json_decref(metrics);
    }
}

bool trainer_finish(Trainer *trainer) {
    const Setup *setup = trainer->setup;
    const BestEpoch *best = &trainer->stopping.best;
    bool is_restored = false;
    json_auto_t *additions = json_object();
    json_auto_t *validation = setup->validation_rows.count ? settle_model(trainer, additions, &is_restored) : NULL;
    /* A profile's quantiles are values of rows, which parties do not share. */
    if (!setup->parties) drift_record_profiles(&setup->design, setup->table.dataset, setup_fitting_rows(setup));
    const void *variables = flat_read(trainer->learner.variables);
    if (error_is_set(trainer->error) ||
        !model_save(&setup->design, variables, path_format("%s/" JOB_MODEL_FILE, trainer->folder).text, trainer->error))
        return false;
    if (trainer->lbfgs && text_equals(trainer->stop_reason, "epochs") && setup->epochs > 0)
        warning_add(
            trainer->warnings, "not_converged",
            "lbfgs had not reached the optimum after %lld iterations; raise training.epochs, or add regularization.l2",
            (long long)setup->epochs);
    if (validation && !setup->fold_count)
        baseline_compare(setup, validation, trainer->baseline, setup->validation_rows.count, trainer->warnings);
    if (setup->design.family->describe) setup->design.family->describe(&setup->design, variables, additions);
    trainer_report_last_steps(trainer);
    trainer_report_summary(trainer, json_incref(additions));
    json_t *result = json_pack("{s:s, s:I, s:o, s:{s:o}, s:O?, s:O}", "stop_reason", trainer->stop_reason, "epochs",
                               (json_int_t)trainer->position.epoch, "best_epoch",
                               best->epoch ? json_integer(best->epoch) : json_null(), "train", "loss",
                               json_from_double(is_restored ? best->train_loss : current_loss(&trainer->position)),
                               "validation", validation, "baseline", trainer->baseline);
    json_object_set_new(result, "parties", federation_describe(trainer));
    json_object_set_new(result, "importance",
                        validates_at_parties(trainer) ? federation_measure_importance(trainer)
                                                      : importance_measure(&trainer->learner, trainer->position.step));
    if (error_is_set(trainer->error)) {
        json_decref(result);
        return false;
    }
    observer_report_result(trainer->observer, result, spec_in_order(setup->spec));
    return true;
}
