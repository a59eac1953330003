/* The training loop, which serves every model and every rule. */
#pragma once

#include "engine/optim/lbfgs.h"
#include "engine/optim/optimizer.h"
#include "engine/train/history.h"
#include "engine/train/statistics.h"
#include "engine/train/stopping.h"

/* How far the job is. All of it is in the checkpoint. */
typedef struct {
    int64_t step, epoch;            /* finished; an epoch's next batch follows from the two */
    double loss_sum, rows, seconds; /* of the epoch under way */
    double train_loss;              /* of the last finished one */
    double runtime;                 /* in all sittings, up to the last checkpoint */
    double raised_jitter;           /* the most so far; see executor.h */
} Position;

typedef struct Federation Federation;

typedef struct {
    Setup *setup;
    const char *folder;
    const JobObserver *observer;
    Error *error;
    State state;
    json_t *subject; /* of its checkpoints */
    Position position;
    Learner learner;
    Optimizer *optimizer; /* or */
    Lbfgs *lbfgs;         /* or */
    Federation *federation;
    Stopping stopping;
    Statistics *statistics;
    History history;
    int32_t *order;   /* the epoch's shuffle; NULL if there is none */
    RowSet rows;      /* the epoch's, in their order; empty until a step needs them */
    json_t *warnings; /* that no statistic shows */
    json_t *baseline; /* the constant predictor's metrics */
    double learning_rate;
    const char *stop_reason;
    /* This sitting's clock. */
    double checkpoint_seconds, time_limit;
    double began, next_report, next_summary, last_checkpoint;
    int64_t first_step;
} Trainer;

/* Ready to go on from the folder's checkpoint, if it has one. Close it in any case; it must not move.
 * That of a party, or of a rank that does not lead, has neither a folder nor an observer. */
bool trainer_open(Trainer *trainer, Setup *setup, const char *folder, const JobObserver *observer, Error *error);
void trainer_close(Trainer *trainer);
/* Trains until there is a stop reason, the observer suspends it, or it fails. */
JobOutcome trainer_run(Trainer *trainer);
/* Takes the next batch. */
bool trainer_advance(Trainer *trainer);
/* The metrics of the variables as they are. If there is a `summary`, it gets the details. */
json_t *trainer_validate(Trainer *trainer, json_t *summary);

/* In distributed.c. Every rank calls it after trainer_open, whether that failed or not, and gets the leader's state or
 * the first error. */
bool trainer_join_ranks(Trainer *trainer);

/* In steps.c. It takes the first batch of these rows, which are the rest of the epoch: one step, or one iteration of
 * L-BFGS. A GPU takes as many batches as fit in a moment. False if it diverged, or the device failed. */
bool trainer_step(Trainer *trainer, RowSet rows);
void trainer_count_step(Trainer *trainer, int64_t rows, double loss, bool must_keep);
/* A weight beyond this has diverged. */
double trainer_weight_limit(const Trainer *trainer);

/* In report.c. */
void trainer_report_progress(const Trainer *trainer, double now);
void trainer_report_last_steps(Trainer *trainer);
/* Takes `additions`, more members for the summary; it may be NULL. */
void trainer_report_summary(const Trainer *trainer, json_t *additions);
/* Settles the model, saves it and reports the result. */
bool trainer_finish(Trainer *trainer);
