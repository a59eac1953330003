/* Lays a timeline out on its calendar. */
#include "engine/prepare/series/series.h"

#include "engine/base/memory.h"
#include "engine/prepare/reorder.h"

enum { MOST_NAMED_GROUPS = 5, COMPARED_TIMES = 5, LEFT_OUT = -1 };
/* The rows that were not sent take memory too, so there may be only so many. */
enum { MOST_STEPS_PER_ROW = 100, FREE_STEPS = 1 << 22 };
/* Months and the days on which clocks change are uneven by less than this. */
static const double LEAST_GAP_STEPS = 1.5;

/* Some rows that are worth one warning. */
typedef struct {
    int64_t count;
    const TimedRow *example;
} Oddity;

/* A group that is kept. Its steps count from its first target. */
typedef struct {
    TimelineGroup rows;
    int64_t first_step, end_step; /* those that it keeps, up to its last target; the first is negative with padding */
} PlacedGroup;

typedef struct {
    Series *series;
    const Timeline *timeline;
    const Target *target;
    SeriesExtent extent;
    bool counts_rows;
    Calendar calendar; /* if it counts rows, this only gives the times ahead */
    int32_t *steps;    /* by row of the dataset: its step in its group, or LEFT_OUT */
    LIST_OF(PlacedGroup) groups;
    Oddity closed, crowded, gaps, unknown;
    double widest_gap;
    /* By row of the series: */
    int32_t *sources;
    double *values, *times, *local_times;
} Layout;

static void note(Oddity *oddity, const TimedRow *moment) {
    if (oddity->count++ == 0) oddity->example = moment;
}

static const char *spell_duration(const Layout *layout, double duration) {
    const Timeline *timeline = layout->timeline;
    return calendar_spell_duration(duration, timeline->times->type == COLUMN_DATETIME, timeline->arena);
}

/* Rows that are closer together than the model's steps cannot be put on them. Rows with many gaps are far apart, but
 * still show the model's step. */
static void choose_calendar(Layout *layout) {
    const Timeline *timeline = layout->timeline;
    const Calendar *trained = &layout->target->calendar;
    double step = timeline->usual_step, trained_step = layout->target->time_step;
    Calendar own = timeline_find_step(timeline), step_alone = {trained->unit, trained->length};
    bool is_own = trained->unit != STEP_ROW && own.unit == trained->unit && own.length == trained->length;
    layout->counts_rows = trained->unit == STEP_ROW || (!is_own && !timeline_fit_calendar(timeline, &step_alone));
    if (layout->counts_rows) timeline_fit_calendar(timeline, &own);
    layout->calendar = layout->counts_rows ? own : *trained;
    if (!is_own && step > 0 && trained_step > 0 && fmax(step / trained_step, trained_step / step) > LEAST_GAP_STEPS)
        warning_add(timeline->warnings, "other_time_step", "the rows are %s apart, and those of training were %s apart",
                    spell_duration(layout, step), spell_duration(layout, trained_step));
}

/* The longest season in whole cycles of the shorter ones: a year of days is 52 weeks. */
static int64_t common_cycle(IntegerList seasons) {
    int64_t cycle = 1;
    for (int64_t i = 0; i < seasons.count; i++)
        cycle *= size_max(1, (seasons.items[i] + cycle / 2) / cycle);
    return cycle;
}

/* No model reads across a very long gap, so whole seasons are cut out of it. */
static int64_t shorten_gap(const Target *target, int64_t steps) {
    const SequenceSpec *sequence = &target->sequence;
    int64_t enough = size_max(sequence->window + sequence->horizon, 2 * target_longest_season(target)) + 1;
    return steps > enough ? enough + (steps - enough) % common_cycle(sequence->seasons) : steps;
}

static bool has_same_clock(const Timeline *timeline, const TimedRow *a, const TimedRow *b) {
    return timeline_local_time(timeline, a) - a->time == timeline_local_time(timeline, b) - b->time;
}

/* Gives each row its step, and returns how many there are up to the last target. The hour that comes twice when the
 * clocks go back counts once. */
static int64_t number_steps(Layout *layout, TimelineGroup group) {
    const Timeline *timeline = layout->timeline;
    const TimedRow *previous = NULL;
    int64_t step = -1, previous_step = 0, length = 0;
    for (const TimedRow *moment = group.first; moment < group.end; moment++) {
        int64_t on_calendar = layout->counts_rows
                                  ? previous_step + 1
                                  : calendar_step_at(&layout->calendar, timeline_local_time(timeline, moment));
        layout->steps[moment->row] = LEFT_OUT;
        if (on_calendar == NO_STEP) {
            note(&layout->closed, moment);
        } else if (previous && on_calendar <= previous_step) {
            if (has_same_clock(timeline, previous, moment)) note(&layout->crowded, moment);
        } else if (previous || timeline_has_target(timeline, moment)) {
            step += previous ? shorten_gap(layout->target, on_calendar - previous_step) : 1;
            layout->steps[moment->row] = (int32_t)size_min(step, INT32_MAX);
            if (timeline_has_target(timeline, moment)) length = step + 1;
            previous = moment;
            previous_step = on_calendar;
        }
    }
    return length;
}

static int64_t steps_needed(const Layout *layout) {
    const SequenceSpec *sequence = &layout->target->sequence;
    if (target_reads_history(layout->target)) return 1;
    return sequence->window + (layout->extent == SERIES_RECENT ? 0 : sequence->horizon);
}

/* A network in a blend must answer wherever the others do, so its first windows are padded. */
static int64_t first_kept_step(const Layout *layout, int64_t length) {
    const Target *target = layout->target;
    int64_t first = target->reading == READS_BOTH ? 1 - target->sequence.window : 0;
    int64_t read = target_reads_history(target) ? target_history_steps(target) : target->sequence.window;
    return layout->extent == SERIES_RECENT ? size_max(first, length - read) : first;
}

static bool report_short_groups(const Layout *layout, int64_t count, const char *names) {
    const Timeline *timeline = layout->timeline;
    if (steps_needed(layout) == 1 && layout->groups.count == 0)
        return error_set(timeline->error, ERROR_INVALID, "too_few_rows", "no row has a target to go on from");
    const char *need = arena_format(
        timeline->arena, "the %lld row(s) with a target that %s", (long long)steps_needed(layout),
        steps_needed(layout) > layout->target->sequence.window ? "a window and its horizon take" : "a forecast takes");
    if (layout->groups.count == 0)
        return error_set(timeline->error, ERROR_INVALID, "too_few_rows", "%s %s",
                         timeline->groups ? "no group has" : "the series is shorter than", need);
    if (count > 0)
        warning_add(timeline->warnings, "short_groups", "%lld group(s) have %s, and are left out: %s%s",
                    (long long)count,
                    steps_needed(layout) == 1 ? "no target yet" : arena_format(timeline->arena, "fewer than %s", need),
                    names, count > MOST_NAMED_GROUPS ? " and more" : "");
    return true;
}

static bool place_groups(Layout *layout) {
    const Timeline *timeline = layout->timeline;
    Arena *arena = timeline->arena;
    const char *names = "";
    int64_t short_count = 0;
    for (const TimelineGroup *group = timeline->items; group < timeline->items + timeline->group_count; group++) {
        int64_t length = number_steps(layout, *group);
        if (length >= steps_needed(layout))
            *ARENA_PUSH(arena, layout->groups.items, layout->groups.count) =
                (PlacedGroup){*group, first_kept_step(layout, length), length};
        else if (short_count++ < MOST_NAMED_GROUPS && timeline->groups)
            names = arena_format(arena, "%s%s\"%s\"", names, *names ? ", " : "",
                                 timeline_spell_cell(timeline, timeline->groups, group->first));
    }
    return report_short_groups(layout, short_count, names);
}

static void *make_room(const Layout *layout, int64_t count, size_t size) {
    const Timeline *timeline = layout->timeline;
    return arena_scratch(timeline->arena, timeline->scratch_folder, count, size, timeline->error);
}

static bool allocate(Layout *layout) {
    const Timeline *timeline = layout->timeline;
    Series *series = layout->series;
    int64_t *starts = make_room(layout, layout->groups.count + 1, sizeof *starts), rows = 0, longest = 0;
    for (int64_t g = 0; starts && g < layout->groups.count; g++) {
        const PlacedGroup *group = &layout->groups.items[g];
        starts[g + 1] = rows += group->end_step - group->first_step + layout->target->sequence.horizon;
        longest = size_max(longest, group->end_step);
    }
    if (size_max(rows, longest) >= INT32_MAX || rows > FREE_STEPS + MOST_STEPS_PER_ROW * timeline->dataset->rows)
        return error_set(timeline->error, ERROR_INVALID, "too_sparse",
                         "with their gaps and horizons the series have %lld steps, over %d for each row that was sent",
                         (long long)rows, MOST_STEPS_PER_ROW);
    series->ordered.rows = rows;
    series->group_count = layout->groups.count;
    series->starts = starts;
    series->sources = layout->sources = make_room(layout, rows, sizeof(int32_t));
    series->values = layout->values = make_room(layout, rows * layout->target->columns.count, sizeof(double));
    layout->times = make_room(layout, rows, sizeof(double));
    if (timeline->times->local_times) layout->local_times = make_room(layout, rows, sizeof(double));
    return !error_is_set(timeline->error);
}

/* A row may have come a day late, so each of the group's latest rows says when the step is. The commonest time
 * counts, and in a tie that of the latest row. */
static double usual_time_after(const Layout *layout, const TimedRow *first, const TimedRow *moment, int64_t steps) {
    const Calendar *calendar = &layout->calendar;
    int64_t step = calendar_step_at(calendar, timeline_local_time(layout->timeline, moment)) + steps;
    double times[COMPARED_TIMES] = {0};
    size_t count = 0;
    for (int64_t back = 0; back < COMPARED_TIMES && back <= moment - first; back++) {
        if (layout->steps[moment[-back].row] == LEFT_OUT) continue;
        double time = timeline_local_time(layout->timeline, moment - back);
        times[count++] = calendar_advance(calendar, time, step - calendar_step_at(calendar, time));
    }
    size_t usual = 0;
    for (size_t i = 0, most = 0; i < count; i++) {
        size_t votes = 0;
        for (size_t k = 0; k < count; k++)
            votes += times[k] == times[i];
        if (votes <= most) continue;
        usual = i;
        most = votes;
    }
    return times[usual];
}

static double local_time_after(const Layout *layout, const TimedRow *first, const TimedRow *moment, int64_t steps) {
    const Timeline *timeline = layout->timeline;
    double time = timeline_local_time(timeline, moment);
    if (steps == 0) return time;
    if (!layout->counts_rows) return usual_time_after(layout, first, moment, steps);
    if (layout->calendar.unit != STEP_ROW) return calendar_advance(&layout->calendar, time, steps);
    double step = timeline->usual_step > 0 ? timeline->usual_step : layout->target->time_step;
    return round_to_digits(time + (double)steps * (step > 0 ? step : 1));
}

/* The row that is so many steps after one that was sent. */
static void write_row(Layout *layout, int64_t row, const TimedRow *first, const TimedRow *moment, int64_t steps) {
    const Timeline *timeline = layout->timeline;
    int64_t width = layout->target->columns.count;
    bool has_target = steps == 0 && timeline_has_target(timeline, moment);
    double local = local_time_after(layout, first, moment, steps);
    layout->sources[row] = steps == 0 ? moment->row : ~moment->row;
    layout->times[row] = local + (moment->time - timeline_local_time(timeline, moment));
    if (layout->local_times) layout->local_times[row] = local;
    for (int64_t column = 0; column < width; column++)
        layout->values[row * width + column] = has_target ? timeline_targets(timeline, moment)[column] : NAN;
}

static void note_gap(Layout *layout, const TimedRow *before, const TimedRow *after) {
    double distance = after->time - before->time;
    bool is_gap = distance > LEAST_GAP_STEPS * layout->timeline->usual_step;
    if (!layout->counts_rows) /* the hour that the clocks skip is not missing */
        is_gap = layout->steps[after->row] > layout->steps[before->row] + 1 &&
                 (is_gap || has_same_clock(layout->timeline, before, after));
    layout->gaps.count += is_gap;
    if (!is_gap || distance <= layout->widest_gap) return;
    layout->widest_gap = distance;
    layout->gaps.example = before;
}

/* `carried` gets, by row, the dataset's latest row that has the target. */
static void write_group(Layout *layout, const PlacedGroup *group, int64_t row, int32_t *carried) {
    const Timeline *timeline = layout->timeline;
    const TimedRow *latest = group->rows.first;
    while (layout->steps[latest->row] == LEFT_OUT)
        latest++;
    const TimedRow *next = latest + 1, *with_target = latest;
    for (int64_t step = group->first_step; step < group->end_step + layout->target->sequence.horizon; step++, row++) {
        for (; next < group->rows.end && layout->steps[next->row] <= size_max(step, LEFT_OUT); next++) {
            if (layout->steps[next->row] == LEFT_OUT) continue;
            if (step > group->first_step && step < group->end_step) note_gap(layout, latest, next);
            if (timeline_has_target(timeline, next)) with_target = next;
            latest = next;
        }
        write_row(layout, row, group->rows.first, latest, step - layout->steps[latest->row]);
        carried[row] = with_target->row;
        if (layout->sources[row] >= 0 && with_target != latest && step < group->end_step)
            note(&layout->unknown, latest);
    }
}

static void report_oddities(const Layout *layout) {
    const Timeline *timeline = layout->timeline;
    json_t *warnings = timeline->warnings;
    if (layout->closed.count)
        warning_add(warnings, "off_calendar",
                    "%lld row(s), such as %s, are on a weekday or at an hour that training never had, and are left out",
                    (long long)layout->closed.count, timeline_spell_moment(timeline, layout->closed.example));
    if (layout->crowded.count)
        warning_add(warnings, "off_calendar",
                    "%lld row(s), such as %s, are on the step of an earlier one, and are left out",
                    (long long)layout->crowded.count, timeline_spell_moment(timeline, layout->crowded.example));
    if (layout->gaps.count)
        warning_add(warnings, "time_gaps",
                    "\"%.200s\" has %lld gap(s) in rows that are usually %s apart; the widest is %s, after %s. %s",
                    timeline->times->name, (long long)layout->gaps.count, spell_duration(layout, timeline->usual_step),
                    spell_duration(layout, layout->widest_gap), timeline_spell_moment(timeline, layout->gaps.example),
                    layout->counts_rows ? "Windows count rows, so they read across gaps"
                                        : "A missing step counts as unknown, not as 0");
    if (layout->unknown.count)
        warning_add(warnings, "rows_without_target", "%lld row(s), such as %s, have no target, and count as gaps",
                    (long long)layout->unknown.count, timeline_spell_moment(timeline, layout->unknown.example));
}

static bool is_among(const Dataset *dataset, Names names, const Column *column) {
    for (int64_t i = 0; i < names.count; i++)
        if (dataset_match_column(dataset, names.items[i]) == column) return true;
    return false;
}

/* A model that reads only windows has its known columns a horizon early, so that a window ends with those steps. */
static void list_known_cells(const Series *series, const Column *column, int32_t *rows) {
    int64_t horizon = series->target->sequence.horizon;
    series_find_known_cells(series, column, rows);
    for (int64_t g = 0; !target_reads_history(series->target) && g < series->group_count; g++)
        memmove(rows + series->starts[g], rows + series->starts[g] + horizon,
                (size_t)(series->starts[g + 1] - series->starts[g] - horizon) * sizeof *rows);
}

static Column order_column(const Layout *layout, const Column *column, const int32_t *carried, int32_t *room) {
    const Timeline *timeline = layout->timeline;
    const Series *series = layout->series;
    RowSet rows = {room, 0, series->ordered.rows};
    if (column == timeline->times) {
        Column times = *column;
        times.numbers = layout->times;
        times.local_times = layout->local_times;
        times.has_time_of_day |=
            layout->calendar.unit == STEP_SECONDS && fmod(layout->calendar.length, DAY_SECONDS) > 0;
        return times;
    }
    if (is_among(timeline->dataset, layout->target->columns, column))
        rows.list = carried;
    else if (is_among(timeline->dataset, layout->target->sequence.known, column))
        list_known_cells(series, column, room);
    else
        for (int64_t g = 0; g < series->group_count; g++)
            for (int64_t row = series->starts[g]; row < series->starts[g + 1]; row++)
                room[row] = series_source_of(series, size_min(row, series_last_row(series, g)));
    return column_reorder(column, rows, timeline->arena, timeline->scratch_folder, timeline->error);
}

static bool write_rows(Layout *layout) {
    const Timeline *timeline = layout->timeline;
    const Dataset *dataset = timeline->dataset;
    Series *series = layout->series;
    SCOPED int32_t *carried = memory_try_alloc(2 * series->ordered.rows, sizeof *carried, timeline->error);
    double *scales = make_room(layout, series->group_count * layout->target->columns.count, sizeof *scales);
    if (!carried || !scales) return false;
    for (int64_t g = 0; g < series->group_count; g++)
        write_group(layout, &layout->groups.items[g], series->starts[g], carried);
    series_measure_scales(series, scales);
    series->scales = scales;
    Column *columns = arena_alloc(timeline->arena, (size_t)dataset->column_count, sizeof *columns);
    for (int i = 0; i < dataset->column_count && !error_is_set(timeline->error); i++)
        columns[i] = order_column(layout, &dataset->columns[i], carried, carried + series->ordered.rows);
    series->ordered.columns = columns;
    series->times = &columns[timeline->times - dataset->columns];
    series->groups = timeline->groups ? &columns[timeline->groups - dataset->columns] : NULL;
    return !error_is_set(timeline->error);
}

Series *series_lay_out(const Timeline *timeline, SeriesExtent extent) {
    Series *series = ARENA_NEW(timeline->arena, Series);
    *series = (Series){*timeline->dataset, .target = timeline->target, .weights = timeline->given.weights};
    SCOPED int32_t *steps = memory_try_alloc(timeline->dataset->rows + 1, sizeof *steps, timeline->error);
    Layout layout = {series, timeline, timeline->target, extent, .steps = steps};
    choose_calendar(&layout);
    if (!steps || !place_groups(&layout) || !allocate(&layout) || !write_rows(&layout)) return NULL;
    report_oddities(&layout);
    if (extent == SERIES_RECENT) series_check_future(series, timeline);
    return series;
}

Series *series_open(const Dataset *dataset, const Target *target, SeriesExtent extent, Arena *arena,
                    const char *scratch_folder, json_t *warnings, Error *error) {
    Timeline timeline = {dataset, target, .arena = arena, scratch_folder, warnings, error};
    return timeline_open(&timeline, extent == SERIES_WHOLE) ? series_lay_out(&timeline, extent) : NULL;
}

int64_t series_group_of(const Series *series, int64_t row) {
    int64_t low = 0, high = series->group_count;
    while (high - low > 1) {
        int64_t middle = (low + high) / 2;
        if (series->starts[middle] <= row)
            low = middle;
        else
            high = middle;
    }
    return low;
}
