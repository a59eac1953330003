/* The live model, which a name points at, faced with the data of a job that may replace it. */
#pragma once

#include "engine/job/provenance.h"

/* A score from fewer rows decides nothing against a new model. */
enum { LEAST_COMPARED_ROWS = 100 };

typedef struct {
    Job *job;
    const Model *model;
    Provenance provenance;
    const Dataset *table, *validation; /* the job's two datasets, read that model's way; they may be one */
} LiveModel;

/* It lives in the job's arena. It is an error if the job's metric would not compare the two models, as for another
 * target. `old_result` is that of the model's job, for a model that has no provenance; it may be NULL. */
bool live_open(LiveModel *live, Job *job, const char *model_file, const json_t *old_result);
/* On some of the job's validation rows, which weigh as they do in the job's own score. */
bool live_score(const LiveModel *live, RowSet rows, Metrics *metrics, Error *error);

/* broken.c: the signs that the job's data is a broken export. Each gives the reason for people, or NULL. */

/* A feature that the model relies on is gone, or has moved grossly. */
const char *broken_feature(const LiveModel *live);
/* On these rows the model has these scores, which are far below its record. `baseline` is the job's. */
const char *broken_scores(const LiveModel *live, RowSet rows, const Metrics *scores, const Metrics *baseline);

/* How much worse the first is; negative if it is better. */
static inline double metric_fall(Metric metric, double score, double from) {
    return metric_is_higher_better(metric) ? from - score : score - from;
}

/* The standard error of the difference between a recorded score and one on so many rows. An error that is NaN is taken
 * from the other. */
static inline double error_of_difference(const TrackRecord *record, Metric metric, double error, int64_t rows) {
    double recorded = metrics_get(&record->standard_errors, metric), ratio = sqrt((double)rows / (double)record->rows);
    return hypot(isnan(error) ? recorded / ratio : error, isnan(recorded) ? error * ratio : recorded);
}
