/* A job that trains several models, one after another: one for each fold, and first some for each of the auto model's
 * candidates. Each is a round: an ordinary Trainer in a folder of its own, where it leaves its model and a record.
 * A resumed job takes the finished rounds from their records, and the next from its checkpoint. */
#pragma once

#include "engine/setup/setup.h"

/* What the job has done so far. */
typedef struct {
    const char *folder;
    const JobObserver *observer;
    Error *error;
    int finished, planned;    /* rounds */
    int64_t steps;            /* of the finished rounds */
    double began, time_limit; /* by this sitting's clock, as if the job had run without a break; NaN for no limit */
    const char *interruption; /* the stop reason of a round that ended the job early */
} Rounds;

/* In round.c: trains the setup's fold, unless that was done before. `candidate` is the name for its reports, or NULL.
 * On success it appends {round, rows, progress, result, summary, warnings} to `records`. */
JobOutcome round_run(Rounds *rounds, Setup *setup, const char *candidate, json_t *records);

/* In ensembling.c: joins the models of a setup's first folds, which have these records, into the job's model.
 * Reports its summary and warnings, and returns its result. */
json_t *rounds_join(const Rounds *rounds, Setup *setup, const json_t *records);

static inline bool setup_has_rounds(const Setup *setup) {
    return setup->fold_count > 0 || json_array_size(setup->candidates) > 1;
}

/* As job_run, given the spec's setup. */
JobOutcome rounds_run(const json_t *spec, Setup *setup, const char *folder, const JobObserver *observer);
