/* The seasons of a timeline. */
#include "engine/base/memory.h"
#include "engine/base/vectors.h"
#include "engine/prepare/series/timeline.h"

enum { MOST_TESTED_GROUPS = 32, MOST_TESTED_STEPS = 2000, MOST_TESTED_SEASON = 400, LEAST_CYCLES = 3 };
/* A season must correlate by so much, and by so many of the standard errors that noise would have. */
static const double LEAST_CORRELATION = 0.25, LEAST_ERRORS = 4;
/* A multiple of a season correlates about as well as the season itself. */
static const double NEARLY_AS_GOOD = 0.85;

static double longest_span(const Timeline *timeline) {
    double longest = 0;
    for (const TimelineGroup *group = timeline->items; group < timeline->items + timeline->group_count; group++)
        if (group->future > group->first) longest = fmax(longest, group->future[-1].time - group->first->time);
    return longest;
}

static void add_season(IntegerList *seasons, double length, Arena *arena) {
    int64_t steps = llround(length), last = seasons->count ? seasons->items[seasons->count - 1] : 1;
    if (steps > last && steps <= MOST_SEASON_STEPS) *ARENA_PUSH(arena, seasons->items, seasons->count) = steps;
}

/* A week is added to a day, and a year to a week, only if some series has been through one. */
static IntegerList seasons_of_dates(const Timeline *timeline, const Calendar *calendar) {
    IntegerList seasons = {0};
    Arena *arena = timeline->arena;
    double span_days = longest_span(timeline) / DAY_SECONDS;
    double day = (double)(calendar_day_steps(calendar) - calendar->closed_at_start - calendar->closed_at_end);
    double week = day * (WEEK_DAYS - __builtin_popcount((unsigned)calendar->closed_weekdays));
    double seconds = calendar->unit == STEP_ROW ? timeline->usual_step : calendar->length;
    if (calendar->unit == STEP_MONTHS) {
        if (fmod(12, calendar->length) == 0) add_season(&seasons, 12 / calendar->length, arena);
    } else if (day > 1) {
        if (span_days >= 1) add_season(&seasons, day, arena);
        if (span_days >= WEEK_DAYS && seasons.count) add_season(&seasons, week, arena);
    } else if (day == 1) {
        add_season(&seasons, week, arena);
        if (span_days >= YEAR_DAYS) add_season(&seasons, floor(week * YEAR_DAYS / WEEK_DAYS), arena);
    } else if (seconds >= (WEEK_DAYS - 1) * DAY_SECONDS && span_days >= YEAR_DAYS) {
        add_season(&seasons, YEAR_DAYS * DAY_SECONDS / seconds, arena);
    }
    return seasons;
}

/* The changes from step to step, which have no trend, oldest first and 0 at a gap. Their squares have a sum of 1.
 * Returns how many there are. */
static int64_t read_changes(const Timeline *timeline, const Calendar *calendar, TimelineGroup group, double *changes) {
    int64_t first = MOST_TESTED_STEPS, place = MOST_TESTED_STEPS;
    memset(changes, 0, MOST_TESTED_STEPS * sizeof *changes);
    for (const TimedRow *moment = group.future - 1; moment > group.first; moment--) {
        int64_t steps = calendar->unit == STEP_ROW
                            ? 1
                            : calendar_step_at(calendar, timeline_local_time(timeline, moment)) -
                                  calendar_step_at(calendar, timeline_local_time(timeline, moment - 1));
        if ((place -= size_max(1, steps)) < 0) break;
        double change = *timeline_targets(timeline, moment) - *timeline_targets(timeline, moment - 1);
        if (steps == 1 && isfinite(change)) changes[first = place] = change;
    }
    int64_t count = MOST_TESTED_STEPS - first;
    memmove(changes, changes + first, (size_t)count * sizeof *changes);
    double mean = 0;
    for (int64_t i = 0; i < count; i++)
        mean += changes[i] / (double)count;
    for (int64_t i = 0; i < count; i++)
        changes[i] -= mean;
    double norm = sqrt(vector_dot(changes, changes, count));
    if (!(norm > 0 && isfinite(norm))) return 0;
    vector_scale(changes, 1 / norm, count);
    return count;
}

/* The first peak of the changes' autocorrelation that is nearly the highest; 0 if none stands out. */
static int64_t season_of_values(const Timeline *timeline, const Calendar *calendar) {
    SCOPED double *changes = memory_alloc(MOST_TESTED_STEPS, sizeof *changes);
    double correlations[MOST_TESTED_SEASON + 2] = {0}, total = 0, highest = 0;
    int64_t groups = size_min(timeline->group_count, MOST_TESTED_GROUPS), longest = 0;
    for (int64_t i = 0; i < groups; i++) {
        int64_t count = read_changes(timeline, calendar, timeline->items[timeline->group_count * i / groups], changes);
        for (int64_t lag = 0; lag < size_min(count, MOST_TESTED_SEASON + 2); lag++)
            correlations[lag] += (double)count * vector_dot(changes, changes + lag, count - lag);
        total += (double)count;
        longest = size_max(longest, count);
    }
    bool is_peak[MOST_TESTED_SEASON + 1] = {0}, has_turned = false;
    for (int64_t lag = 2; lag <= size_min(MOST_TESTED_SEASON, (longest + 1) / LEAST_CYCLES); lag++) {
        has_turned |= correlations[lag - 1] < 0;
        is_peak[lag] = has_turned && correlations[lag] > fmax(correlations[lag - 1], correlations[lag + 1]);
        if (is_peak[lag]) highest = fmax(highest, correlations[lag]);
    }
    if (highest <= fmax(LEAST_CORRELATION * total, LEAST_ERRORS * sqrt(total))) return 0;
    int64_t season = 2;
    while (!is_peak[season] || correlations[season] < NEARLY_AS_GOOD * highest)
        season++;
    return season;
}

IntegerList timeline_find_seasons(const Timeline *timeline, const Calendar *calendar) {
    IntegerList seasons = {0};
    if (timeline->times->type == COLUMN_DATETIME) seasons = seasons_of_dates(timeline, calendar);
    if (seasons.count == 0 && !timeline->target->classes)
        add_season(&seasons, (double)season_of_values(timeline, calendar), timeline->arena);
    if (seasons.count == 0) seasons.items = ARENA_NEW(timeline->arena, int64_t);
    return seasons;
}
