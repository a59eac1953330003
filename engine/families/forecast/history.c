#include "engine/families/forecast/history.h"

#include "engine/families/smoothing/smoothing.h"

enum { ARRAYS = 7 };
static const double LEAST_SCALE_SHARE = 1e-3, MOST_REPEATED_SHARE = 0.7;

static double mean_magnitude(const Series *series, int64_t column, int64_t first_row, int64_t end_row) {
    double sum = 0, count = 0;
    for (int64_t row = first_row; row < end_row; row++) {
        if (!series_has_target(series, row)) continue;
        sum += fabs(series_value(series, row, column));
        count++;
    }
    return count > 0 ? sum / count : 0;
}

static void append(History *history, double value, int64_t season) {
    int64_t step = history->count++, before = step >= season ? step - season : size_max(0, step - 1);
    double filled = isnan(value) ? history->filled[before] : value;
    history->values[step] = value;
    history->filled[step] = filled;
    history->sums[step + 1] = history->sums[step] + filled;
    history->magnitudes[step + 1] = history->magnitudes[step] + fabs(filled);
    history->changes[step + 1] = history->changes[step] + fabs(filled - history->filled[before]);
    history->nonzeros[step + 1] = history->nonzeros[step] + (filled != 0);
    history->repeats[step + 1] = history->repeats[step] + (filled != 0 && history->filled[before] != 0);
}

History history_read(const Panel *panel, int64_t column, int64_t first_row, int64_t end_row) {
    const Series *series = panel->series;
    size_t room = (size_t)(end_row - first_row + 1);
    double *memory = memory_alloc(ARRAYS * room, sizeof *memory);
    History history = {panel,
                       column,
                       first_row,
                       .size = mean_magnitude(series, column, first_row, end_row),
                       memory,
                       memory + room,
                       memory + 2 * room,
                       memory + 3 * room,
                       memory + 4 * room,
                       memory + 5 * room,
                       memory + 6 * room};
    for (int64_t row = first_row; row < end_row; row++) {
        double value = series_value(series, row, column);
        if (!isnan(value)) value = effect_remove(effect_at(panel, column, row), history.size, value);
        if (history.count == 0 && isnan(value))
            history.first_row++;
        else
            append(&history, value, target_season(series->target));
    }
    return history;
}

void history_release(History *history) {
    free(history->values);
}

/* Returns how many there are. */
static int list_seasons(const Target *target, int *seasons) {
    for (int64_t i = 0; i < target->sequence.seasons.count; i++)
        seasons[i] = (int)target->sequence.seasons.items[i];
    return (int)target->sequence.seasons.count;
}

void history_smooth(const Target *target, const double *values, int64_t count, double *forecast) {
    int seasons[MOST_SEASONS], season_count = list_seasons(target, seasons);
    smoothing_forecast(&(SmoothingInput){values, count, seasons, season_count}, (int)target->sequence.horizon,
                       forecast);
}

int64_t history_smoothed_steps(const Target *target) {
    int seasons[MOST_SEASONS], season_count = list_seasons(target, seasons);
    return smoothing_history(seasons, season_count);
}

int64_t history_training_end(const Examples *examples, int64_t group) {
    const Series *series = examples->series;
    int64_t end = series_last_row(series, group) + 1;
    while (end > series->starts[group] && series->times->numbers[end - 1] >= examples->cut)
        end--;
    return end;
}

double history_scale(const History *history, int64_t first, int64_t end) {
    double change = (history->changes[end] - history->changes[first]) / (double)size_max(1, end - size_max(1, first));
    double magnitude = history_magnitude(history, first, end);
    double scale = change + LEAST_SCALE_SHARE * (magnitude > 0 ? magnitude : history_magnitude(history, 0, end));
    return scale > 0 ? scale : 1;
}

bool history_is_intermittent(const History *history, int64_t first, int64_t end) {
    double nonzeros = history->nonzeros[end] - history->nonzeros[first];
    return 2 * nonzeros < (double)(end - first) &&
           history->repeats[end] - history->repeats[first] <= MOST_REPEATED_SHARE * nonzeros;
}
