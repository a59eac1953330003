/* What a job tells its observer. Each fit counts its own steps and its own progress, and the reporter places those in
 * the whole job. */
#pragma once

#include "engine/job.h"

typedef struct {
    double fraction;
    int64_t epoch, epochs, step;
    double samples_per_second, eta_seconds, loss;
} Progress;

typedef struct {
    const JobObserver *observer;
    int finished, planned; /* fits; none are planned in a job that has only one */
    int64_t steps;         /* of the finished ones */
    const char *candidate; /* these two name the fit under way, and may be NULL and 0 */
    int fold;
    double began;             /* by this process's clock, as if the job had run without a break */
    double time_limit;        /* NaN for none */
    bool tells_only_progress; /* as the fit under way is none of the model's */
    bool is_refit;            /* it is that of validation.refit */
} Reporter;

/* Takes the value, which may be NULL. */
void report_event(const Reporter *reporter, const char *kind, json_t *value);
void report_progress(const Reporter *reporter, Progress progress);
/* A line of a fit's history: an event with an epoch, or with steps. It takes the event. */
void report_history(const Reporter *reporter, json_t *event);

json_t *progress_to_json(Progress progress);
Progress progress_from_json(const json_t *object);
