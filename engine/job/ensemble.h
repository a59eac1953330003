/* What a job has fitted: candidates on folds, and the blend of those that make its model. Each fit has a folder of its
 * own, with its model and its held-out outputs. */
#pragma once

#include "engine/job/fit.h"
#include "engine/job/record.h"

/* A candidate, and those of its folds that are finished. */
typedef struct {
    Arena arena;
    Choice choice;
    int64_t index;         /* among the job's candidates */
    double weight;         /* in the blend */
    EncodedChoice encoded; /* once a fold needs training */
    int fold_count;
    FitResult results[MOST_FOLDS]; /* only the first has its summary */
    int fit_numbers[MOST_FOLDS];
} CrossValidation;

typedef struct {
    const char *folder; /* the job's */
    CrossValidation *members[MOST_CANDIDATES];
    int member_count;
    int fold_count;     /* that every member has */
    double temperature; /* of the mixture, if there are several members */
} Ensemble;

/* Once the weights are chosen, that of the heaviest member. */
static inline const Choice *ensemble_choice(const Ensemble *ensemble) {
    return &ensemble->members[0]->choice;
}

/* Adds a member that has no choice yet. It lives in the arena, and so does the member's own. */
CrossValidation *ensemble_add(Ensemble *ensemble, Arena *arena);
/* The first folds that were not cut short in any member. */
int ensemble_count_whole_folds(const Ensemble *ensemble);
/* Leaves out the members that weigh nothing, and puts the heaviest first. */
void ensemble_set_weights(Ensemble *ensemble, const double *weights);

/* Writes the model that has these folds of every member. The summary, unless it is NULL, gets what the first member's
 * folds tell people once they are averaged. */
bool ensemble_save(const Ensemble *ensemble, int first_fold, int fold_count, const char *path, json_t *summary,
                   Error *error);
