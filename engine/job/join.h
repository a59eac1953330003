/* From a job's fits to its model and its result. */
#pragma once

#include "engine/job/held_out.h"

/* selection.c: what the held-out rows say of some candidates. */
typedef struct {
    Tryout tryout; /* it has no candidates if no rows are held out */
    Blend blend;
} Selection;

/* Of the ensemble's members, on its folds. With `chooses_weights` false it takes theirs. It lives in the arena. */
bool selection_open(Selection *selection, const Ensemble *ensemble, bool chooses_weights, Arena *arena, Error *error);

/* What a job tells of its model at the end. It owns all three. */
typedef struct {
    json_t *result, *summary, *warnings;
} Account;

typedef struct {
    const Ensemble *ensemble;
    const Selection *selection; /* that chose it */
    /* Its members again, with copies of a row kept together; NULL if no fold of that is done. */
    const Ensemble *regrouped;
    bool has_copies;
    StopReason interruption; /* of a fit that ended the job early */
} Fits;

/* scores.c: gives the result its estimate and its baseline, and its summary and warnings what follows from those.
 * `by_fold` gets each fold's own scores. */
bool fits_score(const Fits *fits, FitResult *result, Metrics *by_fold, Error *error);
/* join.c: saves the job's model, and fills the account. */
bool fits_join(const Fits *fits, Account *account, Error *error);
