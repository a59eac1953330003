#include "engine/optim/schedule.h"

#include "engine/base/memory.h"
#include "engine/spec/limits.h"

#include <math.h>

enum { MOST_MARKED_RESTARTS = 1000 };

static const Field COSINE_FIELDS[] = {
    {"total_iterations", FIELD_INTEGER, NULL, "The steps in the first period; by default all the job's.",
     BETWEEN(2, MOST_STEPS)},
    {"eta_min", FIELD_NUMBER, "0", "The rate's factor at the end of a period.", NOT_NEGATIVE},
    {"eta_max", FIELD_NUMBER, "1", "The rate's factor at the start of a period.", POSITIVE},
    {"t_cur", FIELD_INTEGER, "0", "How far into the first period the job starts.", BETWEEN(0, MOST_STEPS)},
    {"autorestart", FIELD_FLAG, "true", "After a period, jump back to eta_max; else rise again along the cosine."},
    {"period_multiplier", FIELD_INTEGER, "1", "Each period is this many times the one before.", BETWEEN(1, 1000)},
    {0},
};

const Field SCHEDULE_FIELDS[] = {
    {"decay", FIELD_NUMBER, "0", "The rate is divided by 1 + decay·n.", NOT_NEGATIVE},
    {"decay_sqrt", FIELD_FLAG, "false", "Divide by the square root of that instead."},
    {"decay_per", FIELD_CHOICE, "\"epoch\"", "What n counts, once finished.", CHOICES("epoch", "step")},
    {"warmup_steps", FIELD_INTEGER, "0", "The rate rises linearly over so many steps.", BETWEEN(0, MOST_STEPS)},
    {"cosine", FIELD_SECTION, NULL, "Cosine annealing, with warm restarts.", .fields = COSINE_FIELDS},
    {0},
};

static void read_cosine(Schedule *schedule, json_t *cosine, int64_t total_steps, json_t *mistakes, json_t *warnings) {
    if (!json_object_get(cosine, "total_iterations"))
        json_object_set_new(cosine, "total_iterations", json_integer(size_max(2, total_steps)));
    schedule->period = json_integer_at(cosine, "total_iterations");
    schedule->start = json_integer_at(cosine, "t_cur");
    schedule->period_multiplier = json_integer_at(cosine, "period_multiplier");
    schedule->eta_min = json_number_at(cosine, "eta_min");
    schedule->eta_max = json_number_at(cosine, "eta_max");
    schedule->restarts = json_flag_at(cosine, "autorestart");
    if (schedule->start >= schedule->period)
        mistake_add(mistakes, "/schedule/cosine/t_cur", "must be less than total_iterations, which is %lld",
                    (long long)schedule->period);
    if (schedule->eta_min > schedule->eta_max)
        mistake_add(mistakes, "/schedule/cosine/eta_min", "must be at most eta_max");
    if (schedule->period_multiplier > 1 && !schedule->restarts)
        mistake_add(mistakes, "/schedule/cosine/period_multiplier", "would do nothing without autorestart");
    else if (schedule->period_multiplier > 1 && schedule->start + total_steps <= schedule->period)
        warning_add(warnings, "no_restart",
                    "the job's %lld steps end within the cosine's first period, so period_multiplier never applies; "
                    "lower total_iterations",
                    (long long)total_steps);
}

Schedule schedule_read(json_t *section, int64_t total_steps, json_t *mistakes, json_t *warnings) {
    Schedule schedule = {
        .decay = json_number_at(section, "decay"),
        .decays_by_root = json_flag_at(section, "decay_sqrt"),
        .decays_per_step = text_equals(json_text_at(section, "decay_per"), "step"),
        .warmup_steps = json_integer_at(section, "warmup_steps"),
    };
    json_t *cosine = json_object_get(section, "cosine");
    if (cosine) read_cosine(&schedule, cosine, total_steps, mistakes, warnings);
    bool has_no_decay = schedule.decay == 0 && !mistakes_under(mistakes, "/schedule/decay");
    if (has_no_decay && (schedule.decays_by_root || schedule.decays_per_step))
        mistake_add(mistakes, schedule.decays_by_root ? "/schedule/decay_sqrt" : "/schedule/decay_per",
                    "would do nothing, as decay is 0");
    if (total_steps > 0 && schedule.warmup_steps > total_steps)
        warning_add(warnings, "long_warmup",
                    "the warm-up of %lld steps is longer than the job's %lld, so the full rate is never reached",
                    (long long)schedule.warmup_steps, (long long)total_steps);
    return schedule;
}

bool schedule_is_constant(const json_t *section) {
    return !(json_number_at(section, "decay") > 0) && json_integer_at(section, "warmup_steps") == 0 &&
           !json_object_get(section, "cosine");
}

Pace schedule_pace(const Schedule *schedule, int64_t step, int64_t finished_epochs) {
    double divisor = 1 + schedule->decay * (double)(schedule->decays_per_step ? step - 1 : finished_epochs);
    Pace pace = {1 / (schedule->decays_by_root ? sqrt(divisor) : divisor), 1};
    if (schedule->period) {
        int64_t place = schedule->start + step - 1, period = schedule->period;
        if (schedule->restarts && schedule->period_multiplier == 1) place %= period;
        for (; schedule->restarts && place >= period; period = size_multiply(period, schedule->period_multiplier))
            place -= period;
        double height = (1 + cos(M_PI * (double)place / (double)(period - 1))) / 2;
        pace.annealing = schedule->eta_min + (schedule->eta_max - schedule->eta_min) * height;
        pace.is_at_restart = (place == 0 || place == period - 1) && step / period < MOST_MARKED_RESTARTS;
    }
    if (step < schedule->warmup_steps) pace.annealing *= (double)step / (double)schedule->warmup_steps;
    return pace;
}
