/* The calendar that a timeline's rows lie on. */
#include "engine/base/memory.h"
#include "engine/base/random.h"
#include "engine/base/vectors.h"
#include "engine/prepare/series/timeline.h"

enum { MOST_SAMPLED_PAIRS = 20000, MOST_COMPARED_DATES = 100, LEAST_WEEKS_TO_CLOSE = 3, LEAST_DAYS_TO_CLOSE = 5 };
/* Nearly all the rows must be within this share of a step from the calendar. */
static const double NEARLY_ALL = 0.95, MOST_OFFSET = 0.25;
/* A table of sales may lack every day on which nothing was sold. Other steps must mostly be there. */
static const double MOST_USUAL_DAYS = 20, MOST_USUAL_STEPS = 2;
/* Numbers such as 202412 and 202501 jump too far and too often for their gaps to be real. */
static const double MOST_MEAN_NUMBER_STEPS = 1.5, MOST_COUNTED_STEPS = 100;
/* Rows that are this evenly spaced, and yet on no calendar, are no sparse sample of a finer one. */
static const double EVEN_SHARE = 0.8;
static const double MONTH_SECONDS = YEAR_DAYS * DAY_SECONDS / 12;

/* A row and the one before it. */
typedef struct {
    double distance;
    double time, group_start;
} Pair;

typedef LIST_OF(Pair) Pairs;

/* By distance. */
static Pairs sample_pairs(const Timeline *timeline, Arena *arena) {
    Pairs pairs = {0};
    int64_t stride = size_divide_up(timeline->dataset->rows, MOST_SAMPLED_PAIRS), seen = 0;
    uint64_t key = random_key(0, RANDOM_SAMPLE, 0);
    for (const TimelineGroup *group = timeline->items; group < timeline->items + timeline->group_count; group++) {
        for (const TimedRow *moment = group->first + 1; moment < group->end; moment++) {
            if (random_below(key, (uint64_t)seen++, stride) > 0) continue;
            double time = timeline_local_time(timeline, moment);
            Pair pair = {time - timeline_local_time(timeline, moment - 1), time,
                         timeline_local_time(timeline, group->first)};
            if (pair.distance > 0 && isfinite(pair.distance)) *ARENA_PUSH(arena, pairs.items, pairs.count) = pair;
        }
    }
    if (pairs.count) qsort(pairs.items, (size_t)pairs.count, sizeof(Pair), compare_doubles);
    return pairs;
}

static double distance_at(Pairs pairs, double share) {
    return pairs.items[(int64_t)(share * (double)(pairs.count - 1))].distance;
}

static double steps_between(const Calendar *calendar, double from, double to) {
    return (calendar_position(calendar, to) - calendar_position(calendar, from)) / calendar->length;
}

/* The share of the rows that are a whole number of steps from their group's first. */
static double share_on(const Calendar *calendar, Pairs pairs, double most_offset) {
    double count = 0;
    for (const Pair *pair = pairs.items; pair < pairs.items + pairs.count; pair++) {
        double steps = steps_between(calendar, pair->group_start, pair->time);
        count += fabs(steps - round(steps)) <= most_offset &&
                 steps_between(calendar, pair->time - pair->distance, pair->time) > 0.5;
    }
    return count / (double)pairs.count;
}

static double share_near(Pairs pairs, double distance, double most_offset) {
    double count = 0;
    for (const Pair *pair = pairs.items; pair < pairs.items + pairs.count; pair++)
        count += fabs(pair->distance - distance) <= most_offset * distance;
    return count / (double)pairs.count;
}

/* A logger's readings are a little early or late. */
static double round_duration(double seconds) {
    static const double UNITS[] = {DAY_SECONDS, 3600, 60, 1};
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        double count = round(seconds / UNITS[i]);
        if (count >= 1 && fabs(seconds / UNITS[i] - count) < 0.05) return count * UNITS[i];
    }
    return fmax(1, round(seconds * 1e6)) / 1e6;
}

/* Numbers such as 2024.083 were rounded, so their step is taken from many of them. */
static double refine_number(Pairs pairs, double length) {
    double distance = 0, count = 0;
    for (const Pair *pair = pairs.items; pair < pairs.items + pairs.count; pair++) {
        if (round(pair->distance / length) != 1) continue;
        distance += pair->distance;
        count++;
    }
    return length == round(length) ? length : round_to_digits(distance / count);
}

static bool is_dense_enough(const Calendar *calendar, Pairs pairs) {
    double usual = distance_at(pairs, 0.5) / calendar->length, sum = 0;
    if (calendar->unit == STEP_SECONDS)
        return usual <= (calendar->length >= DAY_SECONDS ? MOST_USUAL_DAYS : MOST_USUAL_STEPS + MOST_OFFSET);
    for (const Pair *pair = pairs.items; pair < pairs.items + pairs.count; pair++)
        sum += fmin(pair->distance / calendar->length, MOST_COUNTED_STEPS);
    return sum <= MOST_MEAN_NUMBER_STEPS * (double)pairs.count;
}

static bool find_months(Pairs pairs, double distance, Calendar *calendar) {
    static const double MOST_MONTH_OFFSET = 0.3;
    *calendar = (Calendar){STEP_MONTHS, round(distance / MONTH_SECONDS)};
    if (calendar->length < 1) return false;
    bool is_whole_weeks = fmod(distance, WEEK_DAYS * DAY_SECONDS) == 0 && share_near(pairs, distance, 0) > EVEN_SHARE;
    return share_on(calendar, pairs, is_whole_weeks ? 1e-9 : MOST_MONTH_OFFSET / calendar->length) >= NEARLY_ALL;
}

/* The usual distance between rows, or with many gaps a shorter one. */
Calendar timeline_find_step(const Timeline *timeline) {
    static const double SHARES[] = {0.5, 0.25, 0.1, 0.02};
    SCOPED_ARENA arena = {0};
    Pairs pairs = sample_pairs(timeline, &arena);
    bool is_date = timeline->times->type == COLUMN_DATETIME;
    Calendar calendar, rows = {STEP_ROW, 1};
    if (pairs.count == 0) return rows;
    for (size_t i = 0; i < COUNT_OF(SHARES); i++) {
        double distance = distance_at(pairs, SHARES[i]);
        if (is_date && find_months(pairs, distance, &calendar)) return calendar;
        calendar = is_date ? (Calendar){STEP_SECONDS, round_duration(distance)}
                           : (Calendar){STEP_NUMBER, refine_number(pairs, distance)};
        if (share_on(&calendar, pairs, MOST_OFFSET) >= NEARLY_ALL && is_dense_enough(&calendar, pairs)) return calendar;
        if (i == 0 && share_near(pairs, distance, MOST_OFFSET) > EVEN_SHARE && distance > WEEK_DAYS * DAY_SECONDS / 2.0)
            return rows;
    }
    calendar = (Calendar){STEP_SECONDS, DAY_SECONDS}; /* such as Mondays, Wednesdays and Fridays */
    return is_date && share_on(&calendar, pairs, MOST_OFFSET) >= NEARLY_ALL && is_dense_enough(&calendar, pairs)
               ? calendar
               : rows;
}

/* That of the median row, between 0 and a step. */
static double find_phase(const Calendar *calendar, Pairs pairs) {
    SCOPED double *offsets = memory_alloc((size_t)pairs.count, sizeof *offsets);
    double length = calendar->length, anchor = calendar_position(calendar, pairs.items[pairs.count / 2].time);
    for (int64_t i = 0; i < pairs.count; i++)
        offsets[i] = remainder(calendar_position(calendar, pairs.items[i].time) - anchor, length);
    qsort(offsets, (size_t)pairs.count, sizeof *offsets, compare_doubles);
    double phase = fmod(anchor + offsets[pairs.count / 2], length);
    return phase < 0 ? phase + length : phase;
}

/* Holidays move a few dates further. */
static bool has_their_days(const Calendar *calendar, Pairs pairs) {
    static const double MOST_DATES = 0.85;
    int64_t count = size_min(pairs.count, MOST_COMPARED_DATES), same = 0;
    for (int64_t i = 0; i < count; i++) {
        double time = pairs.items[i * pairs.count / count].time;
        same += calendar_advance(calendar, time, 0) == time;
    }
    return (double)same >= MOST_DATES * (double)count;
}

/* A series' last date would mislead about the next ones if February or a weekend has moved it. */
static void find_day_of_month(Calendar *calendar, Pairs pairs) {
    static const int SHIFTS[] = {0, -1, 1};
    enum { FEWEST_MONTH_DAYS = 28 };
    for (size_t i = 0; i < COUNT_OF(SHIFTS); i++)
        for (int day = MOST_MONTH_DAYS; day > 0; day--) {
            Calendar tried = *calendar;
            tried.day_of_month = day;
            tried.weekend_shift = SHIFTS[i];
            if (!has_their_days(&tried, pairs)) continue;
            if (day > FEWEST_MONTH_DAYS || SHIFTS[i]) *calendar = tried;
            return;
        }
}

/* The weekdays and the hours that no row has, if the rows go on for long enough to tell. */
static void find_closed_times(const Timeline *timeline, Calendar *calendar) {
    int64_t day_steps = calendar_day_steps(calendar), first = day_steps, last = 0, longest = 0;
    int weekdays = 0;
    for (const TimelineGroup *group = timeline->items; group < timeline->items + timeline->group_count; group++) {
        int64_t start = calendar_step_at(calendar, timeline_local_time(timeline, group->first));
        for (const TimedRow *moment = group->first; moment < group->end; moment++) {
            int64_t step = calendar_step_at(calendar, timeline_local_time(timeline, moment));
            int64_t in_day = (step % day_steps + day_steps) % day_steps;
            weekdays |= 1 << calendar_weekday((double)(step - in_day) * calendar->length);
            first = size_min(first, in_day);
            last = size_max(last, in_day);
            longest = size_max(longest, (step - start) / day_steps + 1);
        }
    }
    if (longest > (LEAST_WEEKS_TO_CLOSE - 1) * WEEK_DAYS) calendar->closed_weekdays = (1 << WEEK_DAYS) - 1 - weekdays;
    if (longest < LEAST_DAYS_TO_CLOSE) return;
    calendar->closed_at_start = (int)first;
    calendar->closed_at_end = (int)(day_steps - 1 - last);
}

bool timeline_fit_calendar(const Timeline *timeline, Calendar *calendar) {
    SCOPED_ARENA arena = {0};
    Pairs pairs = sample_pairs(timeline, &arena);
    if (calendar->unit == STEP_ROW || pairs.count == 0) return true;
    calendar->phase = find_phase(calendar, pairs);
    if (calendar->unit == STEP_MONTHS) find_day_of_month(calendar, pairs);
    if (calendar_day_steps(calendar)) find_closed_times(timeline, calendar);
    return share_on(calendar, pairs, 1) >= NEARLY_ALL;
}
