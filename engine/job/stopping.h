/* When a job has done enough: the tests for convergence, and early stopping with its memory of the best epoch. */
#pragma once

#include "engine/families/family.h"

typedef struct {
    int64_t epoch; /* 0 before the first */
    double score, train_loss;
} BestEpoch;

typedef struct {
    Fit *fit;
    const ConvergeSpec *converge; /* each of these two is NULL if it is off */
    const EarlyStoppingSpec *early_stopping;
    double previous_loss;
    FlatBuffer *previous_variables; /* NULL if it is not needed */
    FlatBuffer *best_variables;     /* likewise, as for a family that can truncate its weights */
    BestEpoch best;                 /* by the watched metric */
    BestEpoch least_loss;           /* by the validation loss, to notice overfitting */
    BestEpoch latest;               /* likewise */
} Stopping;

/* While the variables are at their starting values. It lives in the fit's arena. */
bool stopping_open(Stopping *stopping, Fit *fit);

/* After an epoch: the reason to stop, if there is one. */
StopReason stopping_check(Stopping *stopping, int64_t epoch, double train_loss, const Metrics *validation);
/* Puts the best epoch's variables back, if that is asked for and they beat the present ones, which have these metrics.
 */
bool stopping_restore_best(Stopping *stopping, const Metrics *validation);
void stopping_warn_of_overfitting(const Stopping *stopping, json_t *warnings);
