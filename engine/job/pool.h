/* Trains a job's fits side by side, and tells the job's observer of them one after another, in the order that they
 * began. Their bits do not depend on how many run at once. A fit that an earlier worker finished is taken from its
 * record. */
#pragma once

#include "engine/job/ensemble.h"

typedef struct {
    const JobEnvironment *environment;
    Reporter reporter; /* the job's */
    int threads;       /* for all the fits under way */
    int planned;       /* fits in the whole job, at the most */
    /* These count on through the job: */
    int numbered, finished;
    int64_t steps;
    StopReason interruption; /* of a fit that ended the job early */
} FitPool;

typedef enum {
    FITS_ORDINARY,
    FITS_ONLY_SCORED, /* they are none of the model's, so only their progress is told */
    FITS_REFIT,
} FitKind;

/* Takes every member as far as so many folds. After an interruption they get less far, and the last of a member's fits
 * may have been cut short. */
JobOutcome pool_train(FitPool *pool, const Ensemble *ensemble, int fold_count, FitKind kind, Error *error);
/* The ended job shows this progress for good, so it names a fit of the model's. */
void pool_report_end(const FitPool *pool, const Ensemble *ensemble);
