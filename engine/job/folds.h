/* A job that has several fits trains them one after another: some folds of each candidate, and then the rest of the
 * best one's. Each has a folder of its own. A resumed job takes the finished ones from their records. */
#pragma once

#include "engine/job/fit.h"
#include "engine/job/record.h"

/* A candidate, and those of its folds that are finished. */
typedef struct {
    Arena arena;
    Choice choice;
    EncodedChoice encoded; /* once a fold needs training */
    int fold_count;
    FitResult results[MOST_FOLDS]; /* only the first has its summary */
    int fit_numbers[MOST_FOLDS];
    json_t *summary, *warnings; /* the job's, once the folds are joined */
} CrossValidation;

/* The fits on which a candidate was compared. */
typedef struct {
    int fold_count;
    int fit_numbers[MOST_FOLDS];
} BeatenCandidate;

/* All that a job has fitted. */
typedef struct {
    const char *folder;
    CrossValidation *winner;
    BeatenCandidate beaten[NO_CANDIDATE];
    int beaten_count;
    bool has_copies;
    const CrossValidation *regrouped; /* the winner again, with copies kept together; NULL if no fold of that is done */
    StopReason interruption;          /* of a fit that ended the job early */
} Fits;

/* scores.c: gives the result its estimate and its baseline, and its summary and warnings what follows from those. */
bool fits_score(const Fits *fits, FitResult *result, Error *error);
/* join.c: makes the job's model and its result, and reports its summary and its warnings. */
bool fits_join(const Fits *fits, const Reporter *reporter, json_t **result, Error *error);
