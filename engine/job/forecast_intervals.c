/* A forecast's intervals. Its origins are few, so all the steps of a target share one calibration. That works because
 * each error is first put in units of its series' recent changes, and of how errors grow with the step. */
#include "engine/base/random.h"
#include "engine/job/bootstrap.h"
#include "engine/job/decisions.h"
#include "engine/model/intervals.h"

/* For each target. More would hardly change an interval. */
enum { MOST_RESIDUALS = 20000 };
enum { POWERS = 20, IDLE_STEPS = 48 };
/* No error counts for more than so many times the mean, when their growth is fitted. */
static const double MOST_MEANS = 5;

typedef struct {
    int32_t *rows;  /* of the step that was forecast */
    int32_t *steps; /* from 0 */
    Residual *items;
    int64_t count;
    bool has_active; /* an origin that is not idle */
} Sample;

/* Whether the latest values are all the same, as those of a product that is no longer sold. */
static bool is_idle(const Series *series, int64_t origin, int64_t column) {
    int64_t first = series->starts[series_group_of(series, origin)];
    double low = NAN, high = NAN;
    for (int64_t row = size_max(first, origin + 1 - size_max(IDLE_STEPS, target_season(series->target))); row <= origin;
         row++) {
        low = fmin(low, series_value(series, row, column));
        high = fmax(high, series_value(series, row, column));
    }
    return low == high;
}

/* An idle series is forecast exactly, which would narrow the others' intervals. So idle origins count only while there
 * is no other. */
static bool admit_origin(Sample *sample, bool is_active) {
    if (is_active && !sample->has_active) sample->count = 0;
    sample->has_active |= is_active;
    return is_active == sample->has_active;
}

/* Each of the held-out origins gives some of its steps. Gaps give none. */
static void add_origin(Sample *samples, const HeldOut *held, int64_t index, int64_t steps, uint64_t unit,
                       double *outputs) {
    const Series *series = held->examples->series;
    int64_t origin = row_set_at(held->rows, index), horizon = series->target->sequence.horizon;
    double *values = outputs + held->link->width, weight = labels_weight(&held->examples->labels, origin);
    held_out_predict(held, index, outputs, values);
    for (int64_t column = 0; column < series->target->columns.count; column++) {
        Sample *sample = &samples[column];
        if (!admit_origin(sample, !is_idle(series, origin, column))) continue;
        RecentSizes recent = series_recent_sizes(series, origin, column);
        for (int64_t i = 0; i < steps; i++) {
            int64_t step = random_of_stretch((uint64_t)origin, i, steps, horizon), row = origin + 1 + step;
            double value = values[column * horizon + step], error = series_value(series, row, column) - value;
            if (weight < 1e-100 || !(fabs(error / recent.change) < 1e100)) continue;
            sample->rows[sample->count] = (int32_t)row;
            sample->steps[sample->count] = (int32_t)step;
            sample->items[sample->count++] = (Residual){value / recent.magnitude, error, recent.change, weight, unit};
        }
    }
}

static Sample *draw_samples(const HeldOut *held, Arena *arena) {
    const Target *target = held->link->target;
    int64_t origins = size_min(held->rows.count, MOST_RESIDUALS);
    int64_t steps = size_min(target->sequence.horizon, MOST_RESIDUALS / origins);
    size_t room = (size_t)(origins * steps);
    Sample *samples = arena_alloc(arena, (size_t)target->columns.count, sizeof *samples);
    for (int64_t column = 0; column < target->columns.count; column++)
        samples[column] = (Sample){arena_alloc(arena, room, sizeof(int32_t)), arena_alloc(arena, room, sizeof(int32_t)),
                                   arena_alloc(arena, room, sizeof(Residual))};
    double *outputs = arena_alloc(arena, (size_t)(held->link->width + target->width), sizeof *outputs);
    for (int64_t i = 0; i < origins; i++) {
        int64_t index = random_of_stretch(0, i, origins, held->rows.count);
        uint64_t unit = 0;
        bootstrap_find_units(ensemble_choice(held->ensemble)->prepared, row_set_part(held->rows, index, 1), &unit);
        add_origin(samples, held, index, steps, unit, outputs);
    }
    return samples;
}

typedef struct {
    double count, sum;
} StepErrors;

static void sum_errors(const Sample *sample, StepErrors *by_step) {
    double mean = 0;
    for (const Residual *item = sample->items; item < sample->items + sample->count; item++)
        mean += fabs(item->error) / item->scale / (double)sample->count;
    for (int64_t i = 0; mean > 0 && i < sample->count; i++) {
        by_step[sample->steps[i]].count++;
        by_step[sample->steps[i]].sum += fmin(fabs(sample->items[i].error) / sample->items[i].scale / mean, MOST_MEANS);
    }
}

/* A random walk's errors grow with a power of ½. Those of a series that returns to its usual level stop growing. */
static double growth_at(int64_t step, double power, double plateau) {
    return pow((double)(step + 1) / (1 + (double)step / plateau), power);
}

/* The likeliest such curve, for errors of Laplace's distribution. */
static NumberList fit_growth(const StepErrors *by_step, int64_t horizon, Arena *arena) {
    static const double PLATEAUS[] = {INFINITY, 64, 32, 16, 8, 4, 2};
    NumberList growth = {arena_alloc(arena, (size_t)horizon, sizeof(double)), horizon};
    double least = INFINITY;
    for (size_t i = 0; i < POWERS * COUNT_OF(PLATEAUS); i++) {
        double power = 1.25 * (double)(i % POWERS) / POWERS, plateau = PLATEAUS[i / POWERS], count = 0, sum = 0,
               logs = 0;
        for (int64_t step = 0; step < horizon; step++) {
            count += by_step[step].count;
            sum += by_step[step].sum / growth_at(step, power, plateau);
            logs += by_step[step].count * log(growth_at(step, power, plateau));
        }
        double loss = logs + count * log(sum);
        if (i > 0 && !(loss < least)) continue;
        least = loss;
        for (int64_t step = 0; step < horizon; step++)
            growth.items[step] = round(1000 * growth_at(step, power, plateau)) / 1000;
    }
    return growth;
}

json_t *forecast_calibrate(const HeldOut *held) {
    const Target *target = held->link->target;
    if (target->columns.count > MOST_CALIBRATED_TARGETS) return NULL;
    SCOPED_ARENA arena = {0};
    const Sample *samples = draw_samples(held, &arena), *end = samples + target->columns.count;
    StepErrors *by_step = arena_alloc(&arena, (size_t)target->sequence.horizon, sizeof *by_step);
    for (const Sample *sample = samples; sample < end; sample++) {
        if (sample->count == 0) return NULL;
        sum_errors(sample, by_step);
    }
    Intervals intervals = {samples->count, .growth = fit_growth(by_step, target->sequence.horizon, &arena)};
    /* A model that reads only windows has its known columns in other rows. */
    Names known = target_reads_history(target) ? target->sequence.known : (Names){0};
    for (const Sample *sample = samples; sample < end; sample++) {
        for (int64_t i = 0; i < sample->count; i++)
            sample->items[i].scale *= intervals.growth.items[sample->steps[i]];
        Calibration *calibration = calibration_fit((Residuals){held->examples->dataset,
                                                               known,
                                                               {sample->rows, 0, sample->count},
                                                               sample->items,
                                                               target->task == TASK_COUNT},
                                                   &arena);
        calibration->is_never_negative = target->floors[(sample - samples) * target->sequence.horizon] == 0;
        *ARENA_PUSH(&arena, intervals.targets.items, intervals.targets.count) = calibration;
    }
    return intervals_to_record(&intervals);
}
