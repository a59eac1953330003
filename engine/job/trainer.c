#include "engine/job/trainer.h"

#include "engine/base/clock.h"
#include "engine/base/memory.h"
#include "engine/job/baseline.h"
#include "engine/job/checkpoint.h"

static const double REPORT_SECONDS = 0.1, SUMMARY_SECONDS = 1;

static void note_step(Fit *fit, double loss, bool must_keep) {
    Trainer *trainer = fit->context;
    bool is_last = fit->position.step == trainer->epochs * fit->steps_per_epoch;
    history_add_step(&trainer->history, fit->position.step, loss, fit->learning_rate, must_keep || is_last);
}

static void release_state(void *state) {
    arena_free(&((State *)state)->arena);
}

/* Its state joins the job's, under a name of its own. */
static Fit *open_shard(Trainer *trainer, const Choice *choice, int shard) {
    State *own = ARENA_NEW(&trainer->arena, State), *all = &trainer->state;
    arena_defer(&trainer->arena, release_state, own);
    Fit *fit = ARENA_NEW(&trainer->arena, Fit);
    *fit = (Fit){choice,
                 choice->prepared->shard_folds[shard],
                 .takes_steps = true,
                 .state = own,
                 &trainer->arena,
                 trainer->fit.error};
    if (!fit_open(fit, trainer->encoded)) return NULL;
    for (StateEntry *entry = own->entries; entry < own->entries + own->count; entry++) {
        entry->name = arena_format(&all->arena, "party_%d/%s", shard + 1, entry->name);
        *ARENA_PUSH(&all->arena, all->entries, all->count) = *entry;
    }
    return fit;
}

/* An epoch of the job then has the steps of all the shards' local epochs. Those on other machines are not known here,
 * so with such shards it is one step. */
static bool open_shards(Trainer *trainer) {
    Fit *shared = &trainer->fit;
    const Spec *spec = &shared->choice->spec;
    int count = shared->choice->prepared->shard_count;
    Choice *choice = ARENA_NEW(&trainer->arena, Choice);
    *choice = sharing_shard_choice(shared->choice, &trainer->arena);
    Fit **shards = arena_alloc(&trainer->arena, (size_t)count, sizeof *shards);
    shared->steps_per_epoch = trainer->epoch_rows = 0;
    for (int i = 0; i < count; i++) {
        if (!(shards[i] = open_shard(trainer, choice, i))) return false;
        if (shards[i]->fold.examples == shared->fold.examples) trainer->summarised = shards[i];
        shared->steps_per_epoch += spec_local_epochs(spec) * shards[i]->steps_per_epoch;
        trainer->epoch_rows += spec_local_epochs(spec) * shards[i]->fold.training.count;
    }
    const Prepared *prepared = shared->choice->prepared;
    if (prepared->remote) {
        shared->steps_per_epoch = 1;
        trainer->epoch_rows = spec_local_epochs(spec) * prepared->totals.training_rows;
    }
    trainer->coordination = trainer->coordinator->open((ShardedJob){spec, shared, shards, count, prepared->remote,
                                                                    prepared->totals.training_rows, &trainer->state,
                                                                    &trainer->arena, shared->error});
    return trainer->coordination != NULL;
}

/* Ready to go on from the folder's checkpoint, if it has one. */
static bool open_trainer(Trainer *trainer, int fold) {
    Fit *fit = &trainer->fit;
    const Choice *choice = fit->choice;
    if (!prepared_fold(choice->prepared, fold, &fit->fold, &trainer->arena, fit->error) ||
        !fit_open(fit, trainer->encoded))
        return false;
    trainer->summarised = fit;
    trainer->epochs = choice->last_epoch ? choice->last_epoch : choice->spec.training->epochs.value;
    trainer->epoch_rows = fit->fold.training.count;
    if ((trainer->coordinator && !open_shards(trainer)) || !stopping_open(&trainer->stopping, fit) ||
        !baseline_of_fold(choice, &fit->fold, &trainer->baseline, fit->error))
        return false;
    if (fit->fold.validation.count > 0 && !trainer_validates_at_shards(trainer) && !trace_open(&trainer->trace, fit))
        return false;
    trainer->history.least_stride = choice->validation_interval * fit->steps_per_epoch;
    history_join(&trainer->history, &trainer->state);
    if (!trainer->folder) return true;
    trainer->subject = arena_keep_json(&trainer->arena, checkpoint_subject(choice, fold));
    return checkpoint_restore(&trainer->state, trainer->subject, trainer->folder, trainer->warnings, fit->error) &&
           history_open(&trainer->history, trainer->folder, trainer->reporter, fit->error);
}

bool trainer_validate(Trainer *trainer, int slot, Metrics *metrics) {
    if (trainer->fit.fold.validation.count == 0) return true;
    if (trainer_validates_at_shards(trainer)) return trainer->coordinator->validate(trainer->coordination, metrics);
    return trace_validate(&trainer->trace, &trainer->fit, slot, metrics);
}

/* Validates the epoch that has just ended, and adds it to the history with the seconds since the last one there. */
static bool record_epoch(Trainer *trainer, int slot, Metrics *validation) {
    Fit *fit = &trainer->fit;
    Position *position = &fit->position;
    if (!trainer_validate(trainer, slot, validation)) return false;
    json_t *parties = trainer->coordinator ? trainer->coordinator->describe(trainer->coordination) : NULL;
    history_add_epoch(&trainer->history, json_pack("{s:I, s:I, s:o, s:o, s:{s:o}, s:o, s:o*}", "epoch",
                                                   (json_int_t)position->epoch, "step", (json_int_t)position->step,
                                                   "seconds", json_from_float((float)position->seconds),
                                                   "learning_rate", json_from_double(fit->learning_rate), "train",
                                                   "loss", json_from_double(position->train_loss), "validation",
                                                   metrics_to_json(validation), "parties", parties));
    position->seconds = 0;
    return true;
}

/* A fit that pauses or stops between two validations tells where it stands, as a sweep ranks it by that. Stopping does
 * not hear of it, so the model does not depend on where it paused. */
static bool record_passed_epoch(Trainer *trainer) {
    const Fit *fit = &trainer->fit;
    bool was_passed = fit->position.seconds > 0 && fit->position.step % fit->steps_per_epoch == 0;
    return !was_passed || record_epoch(trainer, NO_SLOT, &(Metrics){0});
}

static bool end_epoch(Trainer *trainer) {
    Fit *fit = &trainer->fit;
    Position *position = &fit->position;
    position->epoch++;
    position->train_loss = position->loss_sum / position->rows;
    position->loss_sum = position->rows = 0;
    bool is_due = position->epoch % choice_validation_interval(fit->choice) == 0 || position->epoch == trainer->epochs;
    Metrics validation = {0};
    if (is_due && !record_epoch(trainer, trace_slot_of_epoch(&trainer->trace, position->epoch), &validation))
        return false;
    fit_end_epoch(fit, position->epoch);
    StopReason reason =
        is_due ? stopping_check(&trainer->stopping, position->epoch, position->train_loss, &validation) : STOP_NONE;
    if (reason) fit->stop_reason = reason;
    return true;
}

/* A GPU goes on training while the file is written. On the CPU there is no core to spare for that. */
static bool write_checkpoint(Trainer *trainer) {
    Error *error = trainer->fit.error;
    if (trainer->fit.device->has_host_memory)
        return checkpoint_save(&trainer->state, trainer->subject, trainer->folder, error);
    if (!checkpoint_await(&trainer->pending_checkpoint, error)) return false;
    trainer->pending_checkpoint = checkpoint_begin(&trainer->state, trainer->subject, trainer->folder, error);
    return trainer->pending_checkpoint != NULL;
}

static bool save_checkpoint(Trainer *trainer, double now) {
    Position *position = &trainer->fit.position;
    position->runtime += now - trainer->last_checkpoint;
    bool is_saved = history_sync(&trainer->history, trainer->fit.error) && write_checkpoint(trainer);
    trainer->last_checkpoint = clock_seconds();
    position->runtime += trainer->last_checkpoint - now;
    return is_saved;
}

static void report_if_due(Trainer *trainer, double now) {
    if (now < trainer->next_report) return;
    history_flush(&trainer->history);
    report_progress(trainer->reporter, trainer_progress(trainer, now));
    trainer->next_report = now + REPORT_SECONDS;
    if (now < trainer->next_summary || trainer->fit.position.epoch == 0) return;
    json_t *warnings;
    report_event(trainer->reporter, "summary", trainer_summarise(trainer, &warnings));
    report_event(trainer->reporter, "warnings", warnings);
    /* The summary of a very deep network takes long enough to write that it must come less often. */
    trainer->next_summary = now + fmax(SUMMARY_SECONDS, 200 * (clock_seconds() - now));
}

typedef enum { GO_ON, STOPPED, OUT_OF_TIME, SUSPENDED, CANNOT_SAVE } Decision;

/* All between two steps that depends on the clock or on the observer, and so is for the leading rank to decide. */
static Decision decide(Trainer *trainer, double now) {
    const Position *position = &trainer->fit.position;
    const JobObserver *observer = trainer->reporter->observer;
    report_if_due(trainer, now);
    JobCommand command = observer->command(observer->context, position->epoch);
    if (command == JOB_SUSPEND)
        return record_passed_epoch(trainer) && save_checkpoint(trainer, now) ? SUSPENDED : CANNOT_SAVE;
    if (position->runtime + now - trainer->last_checkpoint >= trainer->reporter->time_limit) return OUT_OF_TIME;
    if (command == JOB_STOP) return STOPPED;
    bool is_due = position->step > trainer->first_step &&
                  now - trainer->last_checkpoint >= trainer->fit.choice->spec.training->checkpoint_seconds;
    is_due |= command == JOB_CHECKPOINT;
    return !is_due || save_checkpoint(trainer, now) ? GO_ON : CANNOT_SAVE;
}

/* The fit keeps the time of the whole job, so that its limit is the job's. */
static void start_clock(Trainer *trainer) {
    Position *position = &trainer->fit.position;
    Reporter *reporter = trainer->reporter;
    trainer->began = trainer->last_checkpoint = clock_seconds();
    trainer->first_step = position->step;
    if (!reporter || !reporter->is_one_of_several) return;
    position->runtime = fmax(position->runtime, trainer->began - reporter->began);
    reporter->began = trainer->began - position->runtime;
}

static JobOutcome take_steps(Trainer *trainer) {
    Fit *fit = &trainer->fit;
    Position *position = &fit->position;
    start_clock(trainer);
    for (double now = trainer->began; position->epoch < trainer->epochs && !fit->stop_reason;) {
        Decision decision = ranks_lead(fit->ranks) ? decide(trainer, now) : GO_ON;
        ranks_broadcast(fit->ranks, &decision, sizeof decision);
        if (decision == SUSPENDED || decision == CANNOT_SAVE) return decision == SUSPENDED ? JOB_SUSPENDED : JOB_FAILED;
        if (decision != GO_ON) {
            fit->stop_reason = decision == STOPPED ? STOP_REQUESTED : STOP_TIME_LIMIT;
            break;
        }
        bool has_advanced =
            trainer->coordinator ? trainer->coordinator->advance(trainer->coordination) : fit_advance(fit);
        if (!has_advanced) return JOB_FAILED;
        double then = fmax(now, trainer->last_checkpoint);
        now = clock_seconds();
        position->seconds += now - then;
        if (position->step % fit->steps_per_epoch > 0) continue;
        if (!end_epoch(trainer)) return JOB_FAILED;
        now = clock_seconds();
    }
    if (!fit->stop_reason) fit->stop_reason = STOP_EPOCHS;
    return record_passed_epoch(trainer) ? JOB_SUCCEEDED : JOB_FAILED;
}

/* The other ranks are done once the steps are. */
static JobOutcome run_trainer(Trainer *trainer, FitResult *result, Arena *arena) {
    Fit *fit = &trainer->fit;
    JobOutcome outcome = take_steps(trainer);
    if (!ranks_lead(fit->ranks)) return outcome;
    if (!checkpoint_await(&trainer->pending_checkpoint, fit->error)) outcome = JOB_FAILED;
    if (fit->ranks) fit->choice->design.family->join_ranks(fit, fit->ranks = NULL);
    if (outcome == JOB_SUCCEEDED && trainer_finish(trainer, result, arena)) return JOB_SUCCEEDED;
    history_flush(&trainer->history);
    report_progress(trainer->reporter, trainer_progress(trainer, clock_seconds()));
    return outcome == JOB_SUSPENDED ? outcome : JOB_FAILED;
}

JobOutcome train_fold(const EncodedChoice *encoded, int fold, const JobEnvironment *environment, const char *folder,
                      Reporter *reporter, FitResult *result, Arena *arena, Error *error) {
    bool leads = ranks_lead(environment->ranks), is_sharded = encoded->choice->prepared->is_sharded;
    Trainer trainer = {.encoded = encoded,
                       leads ? folder : NULL,
                       leads ? reporter : NULL,
                       .coordinator = is_sharded ? environment->coordinator : NULL};
    trainer.warnings = arena_keep_json(&trainer.arena, json_array());
    trainer.fit = (Fit){encoded->choice,
                        .takes_steps = !is_sharded,
                        .ranks = environment->ranks,
                        &trainer.state,
                        &trainer.arena,
                        error,
                        .on_step = note_step,
                        &trainer};
    open_trainer(&trainer, fold);
    JobOutcome outcome = trainer_join_ranks(&trainer) ? run_trainer(&trainer, result, arena) : JOB_FAILED;
    history_close(&trainer.history);
    arena_free(&trainer.arena);
    arena_free(&trainer.state.arena);
    return outcome;
}
