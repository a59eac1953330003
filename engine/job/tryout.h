/* A tryout is what some candidates predict for the same sample of held-out rows: as their models have it, and as they
 * would have had it if a row had taken no part in choosing its fit's epoch and temperature.
 *
 * - A fold takes the epoch and the temperature that suit the other folds.
 * - A holdout's epoch is chosen again on bootstrap resamples, and a row takes that of a resample that left it out
 *   (bootstrap bias correction: Tsamardinos et al., 2018). There are several such draws. */
#pragma once

#include "engine/job/bootstrap.h"
#include "engine/job/trace.h"

typedef struct {
    const Choice *choice;
    const Trace *traces; /* by fold */
} CandidateTraces;

enum { OWN_DRAW = -1 };

typedef struct {
    const Prepared *prepared;
    const Labels *labels;
    RowSet rows;  /* those of the traces, fold after fold */
    double share; /* that they are of the folds' validation rows */
    Bootstrap bootstrap;
    const CandidateTraces *candidates;
    int candidate_count, draw_count;
    Link link;                 /* a lone candidate's own, or else that of their mixture */
    const struct Pick **picks; /* [candidate][draw + 1, row] */
} Tryout;

/* Every trace must have a slot. It lives in the arena, and borrows the candidates. */
bool tryout_open(Tryout *tryout, const CandidateTraces *candidates, int candidate_count, int fold_count, Arena *arena,
                 Error *error);
/* [rows, link.width], for the caller to free: a lone candidate's outputs, or else the candidate's predictions.
 * OWN_DRAW gives those of its model. */
double *tryout_predict(const Tryout *tryout, int candidate, int draw);
/* How much of the rows' summed loss the candidate saves only because a holdout's temperature was fitted on them. */
double tryout_optimism(const Tryout *tryout, int candidate);
