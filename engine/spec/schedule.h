/* How the learning rate changes over a job. It is a function of the step, so a checkpoint holds nothing of it. */
#pragma once

#include "engine/spec/fields.h"

typedef struct {
    OptionalInteger total_iterations;
    double eta_min, eta_max;
    int64_t t_cur, period_multiplier;
    bool autorestart;
} CosineSpec;

typedef struct {
    double decay;
    bool decay_sqrt;
    enum { DECAY_PER_EPOCH, DECAY_PER_STEP } decay_per;
    int64_t warmup_steps;
    const CosineSpec *cosine;
} ScheduleSpec;

extern const Field SCHEDULE_FIELDS[], COSINE_FIELDS[];

/* Checks a schedule for a job of so many steps, and returns it with the cosine's period settled. */
const ScheduleSpec *schedule_resolve(const ScheduleSpec *given, int64_t total_steps, Arena *arena, Findings findings);
/* NULL is constant too. */
bool schedule_is_constant(const ScheduleSpec *schedule);

/* What a schedule multiplies the rate by. */
typedef struct {
    double decay;
    double annealing;   /* the cosine's η, with the warm-up */
    bool is_at_restart; /* the last or the first step of a period, which the job's history should keep */
} RateFactors;

/* Of a resolved schedule. Steps count from 1. */
RateFactors schedule_factors(const ScheduleSpec *schedule, int64_t step, int64_t finished_epochs);
