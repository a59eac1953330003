/* What a fit tells its observer. In a job of several fits that is the pool, which places it in the whole job. */
#pragma once

#include "engine/job.h"

typedef struct {
    double fraction;
    int64_t epoch, epochs, step;
    double samples_per_second, eta_seconds, loss;
} Progress;

typedef struct {
    const JobObserver *observer;
    double began;      /* by this process's clock, as if the job had run without a break */
    double time_limit; /* NaN for none */
    bool is_one_of_several;
} Reporter;

/* Takes the value, which may be NULL. */
void report_event(const Reporter *reporter, const char *kind, json_t *value);
void report_progress(const Reporter *reporter, Progress progress);
/* A line of a fit's history: an event with an epoch, or with steps. It takes the event. */
void report_history(const Reporter *reporter, json_t *event);

json_t *progress_to_json(Progress progress);
Progress progress_from_json(const json_t *object);
