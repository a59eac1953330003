/* What a finished fit leaves. In a job of several fits that is also stored, so that a resumed job need not train it
 * again: its model, its held-out predictions, and last a record that marks it as whole. */
#pragma once

#include "engine/job/estimate.h"
#include "engine/job/reporter.h"

typedef struct {
    StopReason stop_reason;
    int64_t epochs, best_epoch; /* the second is 0 if none was watched */
    double train_loss;
    Metrics validation, baseline;
    json_t *importance, *parties; /* may be NULL */
    json_t *summary, *warnings;
    Progress progress;
    int64_t history_length;
    double runtime;     /* of the job until then */
    double temperature; /* 0 if it is not calibrated */
    Estimate estimate;  /* only in the result of a whole job */
} FitResult;

static inline bool fit_was_cut_short(const FitResult *result) {
    return result->stop_reason == STOP_REQUESTED || result->stop_reason == STOP_TIME_LIMIT;
}

/* With the fit's own scores. */
json_t *fit_result_to_json(const FitResult *result);
/* As a job's `result`, with the estimated scores in their place. */
json_t *job_result_to_json(const FitResult *result);

bool record_save(const FitResult *result, const json_t *subject, const char *folder, Error *error);
/* False unless the folder has a finished fit of this subject, with a sound model. Only a record of a newer release is
 * an error, since any other can be trained again. */
bool record_load(FitResult *result, const json_t *subject, const char *folder, Arena *arena, Error *error);
