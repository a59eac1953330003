/* validation.refit: once the chosen model is scored, each of its members is trained again on all the rows. That is a
 * job of its own, with new encoders and no validation, whose fits are the last of the job that asked for it. */
#pragma once

#include "engine/job/join.h"
#include "engine/job/pool.h"

static inline bool spec_refits(const Spec *spec) {
    return spec->validation->refit.value;
}

/* Puts the refitted model in the place of the scored one, and says so in the account. Where the spec does not suit all
 * the rows, or a fit is cut short, it leaves the scored one, with a warning. */
JobOutcome refit_run(FitPool *pool, const Job *job, const Ensemble *scored, Account *account, Error *error);
