#include "engine/spec/schedule.h"

#include "engine/base/memory.h"
#include "engine/spec/limits.h"

#include <math.h>

enum { MOST_MARKED_RESTARTS = 1000 };

const Field COSINE_FIELDS[] = {
    {FIELD(CosineSpec, total_iterations), NULL, "The steps in the first period; by default all the job's.",
     BETWEEN(2, MOST_STEPS)},
    {FIELD(CosineSpec, eta_min), "0", "The rate's factor at the end of a period.", NOT_NEGATIVE},
    {FIELD(CosineSpec, eta_max), "1", "The rate's factor at the start of a period.", POSITIVE},
    {FIELD(CosineSpec, t_cur), "0", "How far into the first period the job starts.", BETWEEN(0, MOST_STEPS)},
    {FIELD(CosineSpec, autorestart), "true", "After a period, jump back to eta_max; else rise again along the cosine."},
    {FIELD(CosineSpec, period_multiplier), "1", "Each period is this many times the one before.", BETWEEN(1, 1000)},
    {0},
};

const Field SCHEDULE_FIELDS[] = {
    {FIELD(ScheduleSpec, decay), "0", "The rate is divided by 1 + decay·n.", NOT_NEGATIVE},
    {FIELD(ScheduleSpec, decay_sqrt), "false", "Divide by the square root of that instead."},
    {FIELD(ScheduleSpec, decay_per), "\"epoch\"", "What n counts, once finished.", CHOICES("epoch", "step")},
    {FIELD(ScheduleSpec, warmup_steps), "0", "The rate rises linearly over so many steps.", BETWEEN(0, MOST_STEPS)},
    {SECTION(ScheduleSpec, cosine), NULL, "Cosine annealing, with warm restarts.", .fields = COSINE_FIELDS},
    {0},
};

static void check_cosine(const CosineSpec *cosine, int64_t total_steps, Findings findings) {
    int64_t period = cosine->total_iterations.value;
    if (cosine->t_cur >= period)
        mistake_add(findings.mistakes, "/schedule/cosine/t_cur", "must be less than total_iterations, which is %lld",
                    (long long)period);
    if (cosine->eta_min > cosine->eta_max)
        mistake_add(findings.mistakes, "/schedule/cosine/eta_min", "must be at most eta_max");
    if (cosine->period_multiplier > 1 && !cosine->autorestart)
        mistake_add(findings.mistakes, "/schedule/cosine/period_multiplier", "would do nothing without autorestart");
    else if (cosine->period_multiplier > 1 && cosine->t_cur + total_steps <= period)
        warning_add(findings.warnings, "no_restart",
                    "the job's %lld steps end within the cosine's first period, so period_multiplier never applies; "
                    "lower total_iterations",
                    (long long)total_steps);
}

const ScheduleSpec *schedule_resolve(const ScheduleSpec *given, int64_t total_steps, Arena *arena, Findings findings) {
    ScheduleSpec *schedule = ARENA_COPY(arena, given);
    if (given->cosine) {
        CosineSpec *cosine = ARENA_COPY(arena, given->cosine);
        if (!cosine->total_iterations.is_set) cosine->total_iterations = some_integer(size_max(2, total_steps));
        check_cosine(cosine, total_steps, findings);
        schedule->cosine = cosine;
    }
    bool has_no_decay = schedule->decay == 0 && !mistakes_under(findings.mistakes, "/schedule/decay");
    if (has_no_decay && (schedule->decay_sqrt || schedule->decay_per == DECAY_PER_STEP))
        mistake_add(findings.mistakes, schedule->decay_sqrt ? "/schedule/decay_sqrt" : "/schedule/decay_per",
                    "would do nothing, as decay is 0");
    if (total_steps > 0 && schedule->warmup_steps > total_steps)
        warning_add(findings.warnings, "long_warmup",
                    "the warm-up of %lld steps is longer than the job's %lld, so the full rate is never reached",
                    (long long)schedule->warmup_steps, (long long)total_steps);
    return schedule;
}

bool schedule_is_constant(const ScheduleSpec *schedule) {
    return !schedule || (schedule->decay == 0 && schedule->warmup_steps == 0 && !schedule->cosine);
}

/* SGDR (Loshchilov and Hutter, 2017). */
static void anneal(const CosineSpec *cosine, int64_t step, RateFactors *factors) {
    int64_t place = cosine->t_cur + step - 1, period = cosine->total_iterations.value;
    if (cosine->autorestart && cosine->period_multiplier == 1) place %= period;
    for (; cosine->autorestart && place >= period; period = size_multiply(period, cosine->period_multiplier))
        place -= period;
    double height = (1 + cos(M_PI * (double)place / (double)(period - 1))) / 2;
    factors->annealing = cosine->eta_min + (cosine->eta_max - cosine->eta_min) * height;
    factors->is_at_restart = (place == 0 || place == period - 1) && step / period < MOST_MARKED_RESTARTS;
}

RateFactors schedule_factors(const ScheduleSpec *schedule, int64_t step, int64_t finished_epochs) {
    int64_t finished = schedule->decay_per == DECAY_PER_STEP ? step - 1 : finished_epochs;
    double divisor = 1 + schedule->decay * (double)finished;
    RateFactors factors = {1 / (schedule->decay_sqrt ? sqrt(divisor) : divisor), 1};
    if (schedule->cosine) anneal(schedule->cosine, step, &factors);
    if (step < schedule->warmup_steps) factors.annealing *= (double)step / (double)schedule->warmup_steps;
    return factors;
}
