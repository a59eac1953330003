/* A series' origins, their labels, and the scales that errors are measured in. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/prepare/series/series.h"

enum { MOST_SEASONS_BACK = 8, RECENT_SEASONS = 8, LEAST_RECENT_STEPS = 48 };

/* Known columns with a few values, such as a promotion. A step's change counts only if these have not changed. */
typedef struct {
    const Column *items[MOST_KNOWN_COLUMNS];
    int count;
} Flags;

static const Flags NO_FLAGS;

/* A model that reads only windows has them in other rows. */
static Flags find_flags(const Series *series) {
    Names known = series->target->sequence.known;
    Flags flags = {0};
    for (int64_t i = 0; target_reads_history(series->target) && i < known.count; i++) {
        const Column *column = dataset_match_column(&series->ordered, known.items[i]);
        if (column && (column->codes || (column->is_whole && column->maximum - column->minimum <= 1)))
            flags.items[flags.count++] = column;
    }
    return flags;
}

/* NaN if no two values are so far apart. With a lag of 0 it is the mean size. */
static double mean_change(const Series *series, int64_t first, int64_t end, int64_t column, int64_t lag,
                          const Flags *flags) {
    double sum = 0, count = 0;
    for (int64_t row = first + lag; row < end; row++) {
        double change = fabs(series_value(series, row, column) - (lag ? series_value(series, row - lag, column) : 0));
        bool counts = !isnan(change);
        for (int i = 0; counts && i < flags->count; i++)
            counts = column_has_same_cells(flags->items[i], row, row - lag);
        if (!counts) continue;
        sum += change;
        count++;
    }
    return sum / count;
}

/* Values that never change over a season go by their change in a step. 0 if they have none. */
static double measure_change(const Series *series, int64_t first, int64_t end, int64_t column, const Flags *flags) {
    const int64_t lags[] = {target_season(series->target), 1};
    for (size_t i = 0; i < COUNT_OF(lags); i++) {
        double change = mean_change(series, first, end, column, lags[i], flags);
        if (isnan(change) && flags->count > 0) change = mean_change(series, first, end, column, lags[i], &NO_FLAGS);
        if (change > 0 && isfinite(change)) return change;
    }
    return 0;
}

static double measure_size(const Series *series, int64_t first, int64_t end, int64_t column) {
    double size = mean_change(series, first, end, column, 0, &NO_FLAGS);
    return isfinite(size) ? size : 0;
}

void series_measure_scales(const Series *series, double *scales) {
    for (const int64_t *start = series->starts; start < series->starts + series->group_count; start++) {
        for (int64_t column = 0; column < series->target->columns.count; column++) {
            double scale = measure_change(series, start[0], start[1], column, &NO_FLAGS);
            if (scale == 0) scale = measure_size(series, start[0], start[1], column);
            *scales++ = scale > 0 ? scale : 1;
        }
    }
}

/* Values that show no change are taken to change by their size once in as many steps, and zeros by `size_of_zeros`. */
static double expect_change(const Series *series, int64_t first, int64_t end, int64_t column, double size_of_zeros) {
    Flags flags = find_flags(series);
    double change = measure_change(series, first, end, column, &flags), count = 0;
    if (change > 0) return change;
    for (int64_t row = first; row < end; row++)
        count += series_has_target(series, row);
    double size = measure_size(series, first, end, column);
    return (size > 0 ? size : size_of_zeros) / fmax(1, count);
}

/* A quiet spell need not last, so a longer past has a say too. */
RecentSizes series_recent_sizes(const Series *series, int64_t origin, int64_t column) {
    static const double PAST_SHARE = 0.2;
    enum { PAST_FACTOR = 8 };
    int64_t start = series->starts[series_group_of(series, origin)], end = origin + 1;
    int64_t steps = size_max(LEAST_RECENT_STEPS, RECENT_SEASONS * target_season(series->target));
    int64_t first = size_max(start, end - steps);
    double past = expect_change(series, size_max(start, end - PAST_FACTOR * steps), end, column, 1);
    double change = (1 - PAST_SHARE) * expect_change(series, first, end, column, 0) + PAST_SHARE * past;
    double magnitude = series->target->task == TASK_COUNT ? 1 : measure_size(series, first, end, column);
    return (RecentSizes){change, magnitude > 0 ? magnitude : change};
}

/* Where windows count rows, a missing target is no gap, and nothing stands in for it. */
static bool can_be_scored(const Series *series, int64_t origin) {
    const Target *target = series->target;
    bool needs_all = target->calendar.unit == STEP_ROW && !target_reads_history(target);
    for (int64_t row = origin + 1; row <= origin + target->sequence.horizon; row++)
        if (series_has_target(series, row) != needs_all) return !needs_all && series_was_sent(series, origin);
    return needs_all;
}

bool series_list_origins(const Series *series, double least_share, RowSet *origins, Arena *arena,
                         const char *scratch_folder, Error *error) {
    const SequenceSpec *sequence = &series->target->sequence;
    int32_t *list = arena_scratch(arena, scratch_folder, series->ordered.rows, sizeof *list, error);
    *origins = (RowSet){list};
    for (int64_t g = 0; list && g < series->group_count; g++) {
        int64_t start = series->starts[g], end = series_last_row(series, g);
        while (!series_has_target(series, start))
            start++;
        int64_t first = start + sequence->window - 1, last = end - sequence->horizon;
        if (target_reads_history(series->target)) {
            last = size_max(last, (start + end - 1) / 2);
            first = size_min(first, last - (int64_t)(least_share * (double)(last - start)));
        }
        for (int64_t row = size_max(start, first); row <= last; row++)
            if (can_be_scored(series, row)) list[origins->count++] = (int32_t)row;
    }
    return list != NULL;
}

/* At random within even stretches, since a fixed stride could meet only one weekday. */
RowSet series_sample_origins(RowSet origins, int64_t most, Arena *arena) {
    if (origins.count <= most) return origins;
    int32_t *list = arena_alloc(arena, (size_t)most, sizeof *list);
    for (int64_t i = 0; i < most; i++)
        list[i] =
            (int32_t)row_set_at(origins, random_of_stretch(random_key(0, RANDOM_SAMPLE, 0), i, most, origins.count));
    return (RowSet){list, 0, most};
}

bool series_open_labels(const Series *series, Labels *labels, Arena *arena, const char *scratch_folder, Error *error) {
    int64_t rows = series->ordered.rows, width = series->target->width;
    const char *folder = target_reads_windows(series->target) ? scratch_folder : NULL;
    int64_t count = size_multiply(rows, width + (series->weights != NULL));
    *labels = (Labels){arena_scratch(arena, folder, count, sizeof(double), error), .series = series};
    labels->weights = labels->values && series->weights ? labels->values + rows * width : NULL;
    return labels->values != NULL;
}

/* The latest value up to an origin that is whole seasons before a later row, or else simply the latest. */
static double value_seasons_before(const Series *series, int64_t origin, int64_t row, int64_t column, int64_t season) {
    int64_t start = series->starts[series_group_of(series, origin)];
    int64_t before = row - size_round_up(row - origin, season);
    for (int tries = 0; tries < MOST_SEASONS_BACK && before >= start; tries++, before -= season)
        if (series_has_target(series, before)) return series_value(series, before, column);
    while (!series_has_target(series, origin))
        origin--;
    return series_value(series, origin, column);
}

static double as_label(const Target *target, int64_t index, double value) {
    return (value - target->centers[index]) / target->spreads[index];
}

void series_write_labels(const Series *series, RowSet origins, Labels *labels) {
    const Target *target = series->target;
    int64_t horizon = target->sequence.horizon;
    for (int64_t i = 0; i < origins.count; i++) {
        int64_t origin = row_set_at(origins, i), first = origin + 1;
        for (int64_t index = 0; index < target->width; index++) {
            int64_t row = origin + 1 + index % horizon, column = index / horizon;
            double value = series_value(series, row, column);
            if (isnan(value)) value = value_seasons_before(series, origin, row, column, target_season(target));
            labels->values[origin * target->width + index] = as_label(target, index, value);
        }
        while (!series_has_target(series, first))
            first++;
        if (labels->weights) labels->weights[origin] = series_weight(series, first);
    }
}

void series_repeat_season(const Series *series, int64_t origin, int64_t season, double *label) {
    const Target *target = series->target;
    int64_t horizon = target->sequence.horizon;
    for (int64_t index = 0; index < target->width; index++)
        label[index] = as_label(
            target, index, value_seasons_before(series, origin, origin + 1 + index % horizon, index / horizon, season));
}
