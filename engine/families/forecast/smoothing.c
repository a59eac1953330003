/* The family of exponential smoothing, which is fitted to each series when it is forecast.
 *
 * All that it keeps are the seasonal factors that the training series have in common. A series that has seen too little
 * of a season is divided by those first, so a new store starts with the week of the others. */
#include "engine/base/vectors.h"
#include "engine/families/forecast/forecaster.h"
#include "engine/families/smoothing/seasons.h"

/* [target's column, the steps of each season in turn], as logarithms. */
static const char SHARED_SEASONS[] = "shared_seasons";
enum { CYCLES_TO_STAND_ALONE = 3, MOST_COMPARED_SERIES = 200 };

static int64_t count_phases(const Target *target) {
    int64_t count = 0;
    for (int64_t i = 0; i < target->sequence.seasons.count; i++)
        count += target->sequence.seasons.items[i];
    return count;
}

/* Without a calendar, nothing says where in its season a series is. */
static void declare(Design *design, Arena *arena) {
    const Target *target = design->target;
    if (!target->sequence.group || target->calendar.unit == STEP_ROW || count_phases(target) == 0) return;
    Shape shape = SHAPE(target->columns.count, count_phases(target));
    variables_add(&design->variables, arena,
                  (Variable){SHARED_SEASONS, VARIABLE_PARAMETER, shape, .is_trainable = true});
}

/* The place in a season of the first step after a history; −1 if that is off the calendar. */
static int64_t next_phase(const History *history, int64_t period) {
    const Series *series = history->panel->series;
    double time = series_local_time(series, history->first_row + history->count - 1);
    int64_t step = calendar_step_at(&series->target->calendar, time);
    return step == NO_STEP ? -1 : ((step + 1) % period + period) % period;
}

static bool takes_factors(const History *history) {
    for (int64_t step = 0; step < history->count; step++)
        if (history->values[step] < 0) return false;
    return history->count > 0 && next_phase(history, 1) >= 0;
}

/* The patterns of several series in one season. */
typedef struct {
    double series, squares;
} PatternTally;

static void add_patterns(const History *history, double *sums, PatternTally *tallies) {
    IntegerList seasons = history->panel->design->target->sequence.seasons;
    SCOPED double *logs = memory_alloc((size_t)history->count, sizeof *logs);
    for (int64_t step = 0; step < history->count; step++)
        logs[step] = history->values[step] > 0 ? log(history->values[step]) : NAN;
    for (int64_t i = 0; i < seasons.count && seasons_are_seen(history->count, seasons.items[i]);
         sums += seasons.items[i++]) {
        int period = (int)seasons.items[i];
        SCOPED double *pattern = memory_alloc((size_t)period, sizeof *pattern);
        seasons_remove(logs, (int)history->count, period, pattern, period);
        for (int64_t step = 0, first = next_phase(history, period); step < period; step++)
            sums[(first + step) % period] += pattern[step];
        tallies[i].series++;
        tallies[i].squares += vector_dot(pattern, pattern, period);
    }
}

/* Makes the sums a mean, shrunk by how well the others' mean predicts each series' pattern. */
static void shrink(double *sums, int64_t period, PatternTally tally) {
    double count = tally.series, square = vector_dot(sums, sums, period), share = 0;
    if (count > 1 && square > tally.squares)
        share = (count - 1) * (square - tally.squares) / ((count - 2) * square + tally.squares) / count;
    vector_scale(sums, share, period);
}

static double advance(ForecasterFit *fit) {
    const Examples *examples = fit->fit->fold.examples;
    const Series *series = examples->series;
    const Target *target = series->target;
    double *sums = forecaster_variable(fit->panel.design, fit->weights, SHARED_SEASONS);
    int64_t compared = size_min(series->group_count, MOST_COMPARED_SERIES);
    for (int64_t column = 0; sums && column < target->columns.count; column++) {
        PatternTally tallies[MOST_SEASONS] = {0};
        memset(sums, 0, (size_t)count_phases(target) * sizeof *sums);
        for (int64_t i = 0; i < compared; i++) {
            int64_t group = i * series->group_count / compared, end = history_training_end(examples, group);
            int64_t first = size_max(series->starts[group], end - target_history_steps(target));
            SCOPED_HISTORY history = history_read(&fit->panel, column, first, end);
            if (takes_factors(&history) && !history_is_intermittent(&history, 0, history.count))
                add_patterns(&history, sums, tallies);
        }
        for (int64_t i = 0; i < target->sequence.seasons.count; sums += target->sequence.seasons.items[i++])
            shrink(sums, target->sequence.seasons.items[i], tallies[i]);
    }
    return NAN;
}

/* For the history's steps and the horizon's. */
static void find_shared_factors(const ForecasterWeights *weights, const History *history, double *factors) {
    const Target *target = history->panel->design->target;
    const double *logs = forecaster_variable(history->panel->design, weights, SHARED_SEASONS);
    int64_t steps = history->count + target->sequence.horizon;
    for (int64_t step = 0; step < steps; step++)
        factors[step] = 1;
    if (!logs || !takes_factors(history)) return;
    logs += history->column * count_phases(target);
    for (int64_t i = 0; i < target->sequence.seasons.count; logs += target->sequence.seasons.items[i++]) {
        int64_t period = target->sequence.seasons.items[i];
        if (history->count >= CYCLES_TO_STAND_ALONE * period) continue;
        int64_t first = next_phase(history, period) + period - history->count % period;
        for (int64_t step = 0; step < steps; step++)
            factors[step] *= exp(logs[(first + step) % period]);
    }
}

static void forecast(const ForecasterWeights *weights, const History *history, double *values) {
    const SequenceSpec *sequence = &history->panel->design->target->sequence;
    SCOPED double *factors = memory_alloc((size_t)(history->count + sequence->horizon), sizeof *factors);
    SCOPED double *past = memory_alloc((size_t)history->count, sizeof *past);
    find_shared_factors(weights, history, factors);
    for (int64_t step = 0; step < history->count; step++)
        past[step] = history->values[step] / factors[step];
    history_smooth(history->panel->design->target, past, history->count, values);
    for (int64_t step = 0; step < sequence->horizon; step++)
        values[step] *= factors[history->count + step];
}

const Family SMOOTHING_FAMILY = {
    {"smoothing", (const Field[]){{0}}, "Forecasts each series by automatic exponential smoothing.", sizeof(ModelSpec)},
    FORECASTER_FUNCTIONS,
    .traits = &(const ForecastMethod){forecast, declare, .advance = advance},
};
