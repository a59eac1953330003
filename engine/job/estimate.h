/* The scores that a model can be expected to have on new rows, and their standard errors.
 *
 * Its own scores on the validation rows flatter it, since those rows chose its epoch, its temperature and its
 * candidate. So each row is scored again by what would have been chosen without it:
 *
 * - A fold takes the epoch and the temperature that suit the other folds.
 * - What all the rows choose together, a holdout's epoch or the candidate, is chosen again on each bootstrap resample,
 *   and scored on the rows that the resample left out (bootstrap bias correction: Tsamardinos et al., 2018). */
#pragma once

#include "engine/job/trace.h"

/* A candidate's traces, by fold. */
typedef struct {
    const Trace *traces;
    int fold_count;
} CandidateTraces;

typedef struct {
    const Choice *choice;              /* the winner */
    const CandidateTraces *candidates; /* the winner's first; the others have the folds that they were compared on */
    int candidate_count;
    int64_t rows; /* that the winner's folds hold out */
} Selection;

typedef struct {
    Metrics scores, standard_errors;
    Metrics uncorrected; /* none if they are the same */
    int64_t rows;
} Estimate;

/* `own` are the winner's scores on all those rows. */
bool estimate_scores(Estimate *estimate, Selection selection, const Metrics *own, Error *error);
