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
} CrossValidation;

/* join.c: makes the job's model and its result of the finished folds, and reports its summary and its warnings. */
bool folds_join(const CrossValidation *folds, StopReason interruption, const char *folder, const Reporter *reporter,
                json_t **result, Error *error);
