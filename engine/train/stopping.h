/* When a job has done enough: the tests for convergence, and early stopping with its memory of the best epoch. */
#pragma once

#include "engine/train/learner.h"

typedef struct {
    int64_t epoch; /* 0 before the first */
    double score, train_loss;
} BestEpoch;

typedef struct {
    const Learner *learner;
    const json_t *converge, *early_stopping; /* the spec's; NULL if off */
    double previous_loss;
    void *previous_variables;   /* NULL if it is not needed */
    FlatBuffer *best_variables; /* likewise */
    BestEpoch best;             /* by the watched metric */
    BestEpoch least_loss;       /* by the validation loss, to notice overfitting */
    BestEpoch latest;           /* likewise */
} Stopping;

/* While the variables are at their starting values. Close it in any case. */
bool stopping_open(Stopping *stopping, const Learner *learner, State *state, Error *error);
void stopping_close(Stopping *stopping);

/* After an epoch: the reason to stop, or NULL. `validation` is its metrics, or NULL. */
const char *stopping_check(Stopping *stopping, int64_t epoch, double train_loss, const json_t *validation);
/* Puts the best epoch's variables back, if that is asked for and they beat the present ones, which have these metrics.
 */
bool stopping_restore_best(Stopping *stopping, const json_t *validation);
void stopping_warn_of_overfitting(const Stopping *stopping, json_t *warnings);
