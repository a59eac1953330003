#include "engine/train/trainer.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/train/baseline.h"
#include "engine/train/checkpoint.h"
#include "engine/train/conditioning.h"
#include "engine/train/federation.h"

#include <math.h>

static const double REPORT_SECONDS = 0.1, SUMMARY_SECONDS = 1;

static void join_position(Trainer *trainer) {
    State *state = &trainer->state;
    Position *position = &trainer->position;
    state_add_integer(state, "position/step", &position->step);
    state_add_integer(state, "position/epoch", &position->epoch);
    state_add_number(state, "position/loss_sum", &position->loss_sum);
    state_add_number(state, "position/rows", &position->rows);
    state_add_number(state, "position/seconds", &position->seconds);
    state_add_number(state, "position/train_loss", &position->train_loss);
    state_add_number(state, "position/runtime", &position->runtime);
    state_add_number(state, "position/raised_jitter", &position->raised_jitter);
    flat_join_state(trainer->learner.variables, state, "variables");
}

static bool open_rule(Trainer *trainer) {
    Learner *learner = &trainer->learner;
    const Recipe *recipe = &trainer->setup->recipe;
    if (recipe->rule == LBFGS_RULE) {
        Objective objective = learner_objective(learner);
        conditioning_measure(learner, &objective.basis);
        trainer->lbfgs = lbfgs_create(recipe, learner->table, objective, &trainer->state, trainer->error);
        return trainer->lbfgs != NULL;
    }
    OptimizerParts parts = {recipe,
                            trainer->setup->plan,
                            learner->executor,
                            learner->variables,
                            learner_objective(learner),
                            trainer_weight_limit(trainer)};
    trainer->optimizer = optimizer_create(parts, &trainer->state, trainer->error);
    return trainer->optimizer != NULL;
}

static bool open_own_steps(Trainer *trainer) {
    const Setup *setup = trainer->setup;
    Error *error = trainer->error;
    /* The order of a full batch changes nothing but the rounding. */
    bool shuffles = json_flag_at(setup_section(setup, "training"), "shuffle") && setup->steps_per_epoch > 1;
    return open_rule(trainer) && (trainer->statistics = statistics_create(&trainer->learner, &trainer->state, error)) &&
           (trainer->baseline = baseline_of_job(setup, error)) &&
           (!shuffles || (trainer->order = memory_try_alloc(setup->training_rows.count, sizeof(int32_t), error)));
}

bool trainer_open(Trainer *trainer, Setup *setup, const char *folder, const JobObserver *observer, Error *error) {
    *trainer = (Trainer){setup, folder, observer, error, .position.train_loss = NAN, .warnings = json_array()};
    State *state = &trainer->state;
    if (!learner_open(&trainer->learner, setup, &trainer->position.step, error) ||
        !(setup->parties ? federation_open : open_own_steps)(trainer) ||
        !stopping_open(&trainer->stopping, &trainer->learner, state, error))
        return false;
    join_position(trainer);
    history_join(&trainer->history, state);
    if (!folder) return true;
    trainer->subject = checkpoint_subject(setup);
    if (!checkpoint_restore(state, trainer->subject, folder, trainer->warnings, error)) return false;
    return history_open(&trainer->history, folder, observer, error);
}

void trainer_close(Trainer *trainer) {
    federation_close(trainer);
    history_close(&trainer->history);
    statistics_free(trainer->statistics);
    stopping_close(&trainer->stopping);
    optimizer_free(trainer->optimizer);
    lbfgs_free(trainer->lbfgs);
    learner_close(&trainer->learner);
    arena_free(&trainer->state.arena);
    json_decref(trainer->subject);
    json_decref(trainer->warnings);
    json_decref(trainer->baseline);
    free(trainer->order);
}

/* It depends only on the seed and the epoch, so a resumed job draws it again. */
static RowSet epoch_rows(const Trainer *trainer) {
    RowSet rows = trainer->setup->training_rows;
    if (!trainer->order) return rows;
    for (int64_t i = 0; i < rows.count; i++)
        trainer->order[i] = (int32_t)row_set_at(rows, i);
    random_shuffle(random_key(setup_seed(trainer->setup), RANDOM_SHUFFLE, (uint64_t)trainer->position.epoch),
                   trainer->order, rows.count);
    return (RowSet){trainer->order, 0, rows.count};
}

bool trainer_advance(Trainer *trainer) {
    if (trainer->federation) return federation_step(trainer);
    int64_t first = trainer->position.step % trainer->setup->steps_per_epoch * trainer->setup->batch_rows;
    if (first == 0 || trainer->rows.count == 0) trainer->rows = epoch_rows(trainer);
    return trainer_step(trainer, row_set_part(trainer->rows, first, trainer->rows.count - first));
}

json_t *trainer_validate(Trainer *trainer, json_t *summary) {
    if (validates_at_parties(trainer)) return federation_validate(trainer);
    Scorer *scorer = learner_validate(&trainer->learner, trainer->error);
    if (!scorer) return NULL;
    json_t *metrics = scorer_metrics(scorer);
    if (summary) json_object_set_new(summary, "validation", scorer_details(scorer, MOST_SUMMARISED_CLASSES));
    scorer_free(scorer);
    return metrics;
}

static bool end_epoch(Trainer *trainer) {
    Position *position = &trainer->position;
    json_auto_t *validation = trainer->setup->validation_rows.count ? trainer_validate(trainer, NULL) : NULL;
    if (error_is_set(trainer->error)) return false;
    position->epoch++;
    position->train_loss = position->loss_sum / position->rows;
    history_add_epoch(&trainer->history, json_pack("{s:I, s:I, s:o, s:o, s:{s:o}, s:O?, s:o*}", "epoch",
                                                   (json_int_t)position->epoch, "step", (json_int_t)position->step,
                                                   "seconds", json_from_float((float)position->seconds),
                                                   "learning_rate", json_from_double(trainer->learning_rate), "train",
                                                   "loss", json_from_double(position->train_loss), "validation",
                                                   validation, "parties", federation_describe(trainer)));
    position->loss_sum = position->rows = position->seconds = 0;
    if (trainer->optimizer) optimizer_end_epoch(trainer->optimizer, position->epoch);
    const char *reason = stopping_check(&trainer->stopping, position->epoch, position->train_loss, validation);
    if (reason) trainer->stop_reason = reason;
    return true;
}

static bool save_checkpoint(Trainer *trainer, double now) {
    trainer->position.runtime += now - trainer->last_checkpoint;
    bool is_saved = history_sync(&trainer->history, trainer->error) &&
                    checkpoint_save(&trainer->state, trainer->subject, trainer->folder, trainer->error);
    trainer->last_checkpoint = clock_seconds();
    trainer->position.runtime += trainer->last_checkpoint - now;
    return is_saved;
}

static void report_if_due(Trainer *trainer, double now) {
    if (now < trainer->next_report) return;
    history_flush(&trainer->history);
    trainer_report_progress(trainer, now);
    trainer->next_report = now + REPORT_SECONDS;
    if (now < trainer->next_summary || trainer->position.epoch == 0) return;
    trainer_report_summary(trainer, NULL);
    /* The summary of a very deep network takes long enough to write that it must come less often. */
    trainer->next_summary = now + fmax(SUMMARY_SECONDS, 200 * (clock_seconds() - now));
}

typedef enum { GO_ON, STOPPED, OUT_OF_TIME, SUSPENDED, CANNOT_SAVE } Verdict;

/* All between two steps that depends on the clock or on the observer, and so is for the leading rank to settle. */
static Verdict look_up(Trainer *trainer, double now) {
    const Position *position = &trainer->position;
    report_if_due(trainer, now);
    JobCommand command = trainer->observer->command(trainer->observer->context);
    if (command == JOB_SUSPEND) return save_checkpoint(trainer, now) ? SUSPENDED : CANNOT_SAVE;
    if (position->runtime + now - trainer->last_checkpoint >= trainer->time_limit) return OUT_OF_TIME;
    if (command == JOB_STOP) return STOPPED;
    bool is_due = position->step > trainer->first_step && now - trainer->last_checkpoint >= trainer->checkpoint_seconds;
    return !is_due || save_checkpoint(trainer, now) ? GO_ON : CANNOT_SAVE;
}

/* The other ranks are done once the steps are. */
static JobOutcome conclude(Trainer *trainer) {
    if (!ranks_lead(trainer->learner.ranks)) return JOB_SUCCEEDED;
    learner_join_ranks(&trainer->learner, NULL, trainer->error);
    if (!trainer->stop_reason) trainer->stop_reason = "epochs";
    return trainer_finish(trainer) ? JOB_SUCCEEDED : JOB_FAILED;
}

JobOutcome trainer_run(Trainer *trainer) {
    const Setup *setup = trainer->setup;
    Position *position = &trainer->position;
    Ranks *ranks = trainer->learner.ranks;
    double now = trainer->began = trainer->last_checkpoint = clock_seconds();
    trainer->checkpoint_seconds = json_number_at(setup_section(setup, "training"), "checkpoint_seconds");
    trainer->time_limit = json_number_at(setup->spec, "max_runtime_seconds");
    trainer->first_step = position->step;
    while (position->epoch < setup->epochs && !trainer->stop_reason) {
        Verdict verdict = ranks_lead(ranks) ? look_up(trainer, now) : GO_ON;
        ranks_follow(ranks, &verdict, sizeof verdict);
        if (verdict == SUSPENDED || verdict == CANNOT_SAVE) return verdict == SUSPENDED ? JOB_SUSPENDED : JOB_FAILED;
        if (verdict != GO_ON) {
            trainer->stop_reason = verdict == STOPPED ? "stopped" : "time_limit";
            break;
        }
        if (!trainer_advance(trainer)) return JOB_FAILED;
        double then = fmax(now, trainer->last_checkpoint);
        now = clock_seconds();
        position->seconds += now - then;
        if (position->step % setup->steps_per_epoch > 0) continue;
        if (!end_epoch(trainer)) return JOB_FAILED;
        now = clock_seconds();
    }
    return conclude(trainer);
}
