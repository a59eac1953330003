/* The end of a job: what its held-out predictions settle for its model. */
#pragma once

#include "engine/job/held_out.h"
#include "engine/job/join.h"

/* Writes a threshold or intervals into the job's model, and tells of them in the account. `scored` has the fits that
 * the result's scores are of. `review` gets the held-out predictions as a provenance file keeps them, if there are any;
 * they live in the arena. */
bool decisions_conclude(const Ensemble *scored, const Account *account, TensorFile *review, Arena *arena, Error *error);

/* forecast_intervals.c. The record of a forecast's intervals, or NULL if it is to have none. */
json_t *forecast_calibrate(const HeldOut *held);

/* threshold.c. Chooses one by the target's rule, and takes the luck of that choice out of the account's scores. It is
 * left out, with a warning, if the rows are all of one class. */
bool threshold_choose(const HeldOut *held, const Account *account, OptionalNumber *threshold, Error *error);
/* A constant's accuracy is the commoner class's share, even where a threshold has it label every row with the other. */
void threshold_restate_baseline(const Account *account);
/* shift.c. For the quantile loss. Where the held-out rows call for it, this gives them their shifts, and the result its
 * `shifts`, in the targets' own units, and the scores that follow. */
bool shift_quantiles(HeldOut *held, const Account *account, Arena *arena, Error *error);
