/* How the rate changes over a job. It is a function of the step, so a checkpoint holds nothing of it. */
#pragma once

#include "engine/spec/fields.h"

#include <stdint.h>

typedef struct {
    double decay;
    bool decays_by_root, decays_per_step;
    int64_t warmup_steps;
    int64_t period; /* of the cosine; 0 for none */
    int64_t start, period_multiplier;
    double eta_min, eta_max;
    bool restarts;
} Schedule;

typedef struct {
    double decay;       /* the learning rate's factor */
    double annealing;   /* η, with the warm-up */
    bool is_at_restart; /* the last or the first step of a period that is worth seeing among so many steps */
} Pace;

extern const Field SCHEDULE_FIELDS[];

/* Writes the cosine's default period into the section. */
Schedule schedule_read(json_t *section, int64_t total_steps, json_t *mistakes, json_t *warnings);
bool schedule_is_constant(const json_t *section);
/* Steps count from 1. */
Pace schedule_pace(const Schedule *schedule, int64_t step, int64_t finished_epochs);
