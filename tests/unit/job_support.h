/* Jobs on a made-up table, run in this process. A group needs job_setup and data_teardown. */
#pragma once

#include "engine/job/fit.h"
#include "tests/unit/data_support.h"

/* The table has the numbers a, b and c and the category kind, and the targets label and flag (two classes), size
 * (three) and amount. */
enum { JOB_ROWS = 100 };
extern const JobEnvironment TEST_ENVIRONMENT;

int job_setup(void **state);
/* `members` is the inside of a spec, with ' for ", less its dataset and features. Returns the resolved spec. */
json_t *job_resolve_members(const char *members);
/* A new, empty one. */
Path job_folder(void);

/* These take a resolved spec as far as its first fit, which lives in the arena. */
const EncodedChoice *job_encode(const json_t *spec, Arena *arena);
Fit *job_open_fit(const json_t *spec, Arena *arena);

/* One call of job_run, and what it reported. */
typedef struct {
    int64_t steps_left; /* until it gives `command`; negative for never */
    JobCommand command;
    JobOutcome outcome;
    Error error;
    json_t *epochs, *steps; /* without the seconds that they took */
    json_t *warnings, *result;
} JobTrace;

JobTrace job_run_steps(const json_t *spec, const char *folder, int64_t steps, JobCommand command);
JobTrace job_run_steps_in(const JobEnvironment *environment, const json_t *spec, const char *folder, int64_t steps,
                          JobCommand command);
void job_trace_free(JobTrace *trace);
