/* Known inputs: columns whose values come in rows after a group's last target. */
#include "engine/base/buffer.h"
#include "engine/base/memory.h"
#include "engine/prepare/series/series.h"

/* A cell that was not sent is the commonest of so many seasons before it. */
enum { COMPARED_SEASONS = 5, MOST_NAMES_BYTES = 500 };

static bool tells_of_future(const Timeline *timeline, const Column *column) {
    const TimelineGroup *end = timeline->items + timeline->group_count;
    bool has_future = false;
    for (const TimelineGroup *group = timeline->items; group < end && !has_future; group++)
        for (const TimedRow *moment = group->future; moment < group->end; moment++)
            has_future |= group->future > group->first && !column_lacks_cell(column, moment->row);
    for (const TimelineGroup *group = timeline->items; group < end && has_future; group++)
        for (const TimedRow *moment = group->first; moment < group->end; moment++)
            if (!column_has_same_cells(column, group->first->row, moment->row)) return true;
    return false;
}

Names timeline_find_future_columns(const Timeline *timeline) {
    const Dataset *dataset = timeline->dataset;
    Names names = {0};
    for (const Column *column = dataset->columns; column < dataset->columns + dataset->column_count; column++)
        if (column != timeline->times && column != timeline->groups && tells_of_future(timeline, column))
            names_add(&names, timeline->arena, column->name);
    return names;
}

/* A column of holidays' names is blank on other days, and then a blank is a value like any other. A price that is blank
 * now and then is only missing. */
static bool is_often_blank(const Series *series, const Column *column) {
    static const double MOST_MISSING_SHARE = 0.1;
    double rows = 0, blanks = 0;
    for (int64_t row = 0; column->missing > 0 && row < series->ordered.rows; row++) {
        if (!series_has_target(series, row)) continue;
        rows++;
        blanks += column_lacks_cell(column, series->sources[row]);
    }
    return blanks > MOST_MISSING_SHARE * rows;
}

static bool has_own_cell(const Series *series, const Column *column, int64_t row, bool counts_blanks) {
    return series_was_sent(series, row) && (counts_blanks || !column_lacks_cell(column, series->sources[row]));
}

/* Of equally common cells, the latest. */
static int32_t usual_cell(const Series *series, const Column *column, const int32_t *sources, int64_t start,
                          int64_t row) {
    int64_t season = target_season(series->target), seasons = size_min(COMPARED_SEASONS, (row - start) / season);
    int32_t usual = row > start ? sources[row - 1] : series_source_of(series, row);
    for (int64_t i = 1, most = 0; i <= seasons; i++) {
        int64_t count = 0;
        for (int64_t k = 1; k <= seasons; k++)
            count += column_has_same_cells(column, sources[row - i * season], sources[row - k * season]);
        if (count > most) usual = sources[row - i * season];
        most = size_max(most, count);
    }
    return usual;
}

void series_find_known_cells(const Series *series, const Column *column, int32_t *sources) {
    bool counts_blanks = is_often_blank(series, column);
    for (const int64_t *start = series->starts; start < series->starts + series->group_count; start++)
        for (int64_t row = start[0]; row < start[1]; row++)
            sources[row] = has_own_cell(series, column, row, counts_blanks)
                               ? series->sources[row]
                               : usual_cell(series, column, sources, start[0], row);
}

static double latest_origin(const Series *series) {
    double latest = -INFINITY;
    for (int64_t g = 0; g < series->group_count; g++)
        latest = fmax(latest, series->times->numbers[series_last_row(series, g)]);
    return latest;
}

/* Whether all of a group's forecast is for times that others have already seen, as a store's is after it has shut. */
static bool has_ended(const Series *series, int64_t group, double latest) {
    return series->times->numbers[series->starts[group + 1] - 1] <= latest;
}

static int64_t warn_of_ended(const Series *series, const Timeline *timeline, double latest) {
    int64_t count = 0, example = 0;
    for (int64_t g = 0; g < series->group_count; g++)
        if (has_ended(series, g, latest) && count++ == 0) example = series_last_row(series, g);
    if (count)
        warning_add(timeline->warnings, "ended_groups",
                    "%lld group(s) end so long before the others that their forecasts are for times already past; the "
                    "first has its last target at %s",
                    (long long)count,
                    timeline_spell_moment(timeline, &(TimedRow){.row = series_source_of(series, example)}));
    return count;
}

/* The column is the dataset's own, or NULL. */
static int64_t count_missing_cells(const Series *series, const Column *column, double latest) {
    bool counts_blanks = column && is_often_blank(series, column);
    int64_t count = 0;
    for (int64_t g = 0; g < series->group_count; g++)
        for (int64_t row = series_last_row(series, g) + 1; row < series->starts[g + 1]; row++)
            count += !has_ended(series, g, latest) && (!column || !has_own_cell(series, column, row, counts_blanks));
    return count;
}

static void warn_of_missing(const Series *series, const Timeline *timeline, int64_t live_groups, double latest) {
    const SequenceSpec *sequence = &series->target->sequence;
    SCOPED_BUFFER names = {.limit = MOST_NAMES_BYTES};
    for (int64_t i = 0; i < sequence->known.count; i++) {
        int64_t count =
            count_missing_cells(series, dataset_match_column(timeline->dataset, sequence->known.items[i]), latest);
        if (count)
            buffer_format(&names, "%s\"%.100s\" at %lld", names.length ? ", " : "", sequence->known.items[i],
                          (long long)count);
    }
    if (names.length)
        warning_add(timeline->warnings, "future_rows_missing",
                    "of the %lld step(s) ahead, the rows lack %s%s, so the usual values are assumed; send them in rows "
                    "after the last target, with the target empty",
                    (long long)live_groups * sequence->horizon, buffer_text(&names),
                    names.overflowed ? " and more" : "");
}

static void warn_of_unused(const Series *series, const Timeline *timeline) {
    Names known = series->target->sequence.known, future = timeline_find_future_columns(timeline);
    SCOPED_BUFFER names = {.limit = MOST_NAMES_BYTES};
    int64_t rows = 0;
    for (const TimelineGroup *group = timeline->items; group < timeline->items + timeline->group_count; group++)
        rows += group->future > group->first ? group->end - group->future : 0;
    for (int64_t i = 0; i < future.count; i++) {
        bool is_known = false;
        for (int64_t k = 0; k < known.count; k++)
            is_known |= dataset_match_column(timeline->dataset, known.items[k]) ==
                        dataset_column(timeline->dataset, future.items[i]);
        if (!is_known) buffer_format(&names, "%s\"%.100s\"", names.length ? ", " : "", future.items[i]);
    }
    if (names.length)
        warning_add(timeline->warnings, "future_rows_unused",
                    "the %lld row(s) after the last target have %s%s, which the model reads only from the past, if at "
                    "all; to use their future, train with them in sequence.known",
                    (long long)rows, buffer_text(&names), names.overflowed ? " and more" : "");
    else if (rows > 0 && known.count == 0)
        warning_add(timeline->warnings, "future_rows_unused",
                    "the %lld row(s) after the last target are not read, since the model has no sequence.known",
                    (long long)rows);
}

void series_check_future(const Series *series, const Timeline *timeline) {
    double latest = latest_origin(series);
    warn_of_missing(series, timeline, series->group_count - warn_of_ended(series, timeline, latest), latest);
    warn_of_unused(series, timeline);
}
