#include "engine/prepare/series/calendar.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <assert.h>
#include <math.h>
#include <time.h>

enum { YEAR_MONTHS = 12, EVERY_WEEKDAY = (1 << WEEK_DAYS) - 1, WEEKDAY_OF_1970 = 3, SATURDAY = 5 };
/* Keeps a step's number, and a date's year, within an integer. */
static const double MOST_MAGNITUDE = 1e15;

/* The longest first. */
static const struct {
    const char *name;
    StepUnit unit;
    double length;
} UNITS[] = {
    {"year", STEP_MONTHS, YEAR_MONTHS},
    {"quarter", STEP_MONTHS, 3},
    {"month", STEP_MONTHS, 1},
    {"week", STEP_SECONDS, WEEK_DAYS *DAY_SECONDS},
    {"day", STEP_SECONDS, DAY_SECONDS},
    {"hour", STEP_SECONDS, 3600},
    {"minute", STEP_SECONDS, 60},
    {"second", STEP_SECONDS, 1},
    {"row", STEP_ROW, 1},
};

static bool names_unit(const char *text, const char *name) {
    return text_starts_with(text, name) && (!text[strlen(name)] || text_equals(text + strlen(name), "s"));
}

bool calendar_parse_step(Calendar *calendar, const char *text) {
    char *end;
    double count = strtod(text, &end);
    if (!(count > 1 / MOST_MAGNITUDE && count < MOST_MAGNITUDE)) return false;
    *calendar = (Calendar){STEP_NUMBER, count};
    if (!*end) return true;
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        if (!names_unit(end + strspn(end, " "), UNITS[i].name)) continue;
        *calendar = (Calendar){UNITS[i].unit, count * UNITS[i].length};
        if (calendar->unit == STEP_ROW) return count == 1;
        return calendar->unit == STEP_SECONDS || calendar->length == round(calendar->length);
    }
    return false;
}

const char *calendar_spell_step(const Calendar *calendar, Arena *arena) {
    if (calendar->unit == STEP_ROW) return "1 row";
    for (size_t i = 0; i < COUNT_OF(UNITS); i++) {
        double count = calendar->length / UNITS[i].length;
        if (UNITS[i].unit == calendar->unit && (count == round(count) || UNITS[i].length == 1))
            return arena_format(arena, "%s %s%s", text_from_double(count).text, UNITS[i].name, count == 1 ? "" : "s");
    }
    return arena_format(arena, "%s", text_from_double(calendar->length).text);
}

const char *calendar_spell_duration(double duration, bool is_seconds, Arena *arena) {
    for (size_t i = 0; is_seconds && i < COUNT_OF(UNITS); i++) {
        double length = UNITS[i].length, count = duration / length;
        if (UNITS[i].unit == STEP_SECONDS && length <= DAY_SECONDS && (count >= 1 || length == 1))
            return arena_format(arena, "%.4g %s%s", count, UNITS[i].name, count == 1 ? "" : "s");
    }
    return arena_format(arena, "%g", duration);
}

static int64_t whole_below(double number) {
    return (int64_t)floor(fmax(-MOST_MAGNITUDE, fmin(number, MOST_MAGNITUDE)));
}

static int64_t divide_down(int64_t number, int64_t divisor) {
    assert(divisor > 0);
    return number / divisor - (number % divisor < 0);
}

static struct tm date_of(double time) {
    struct tm date = {0};
    gmtime_r(&(time_t){whole_below(time)}, &date);
    return date;
}

/* Months count from January 1900. */
static int64_t month_of(struct tm date) {
    return (int64_t)date.tm_year * YEAR_MONTHS + date.tm_mon;
}

static double start_of_month(int64_t month) {
    int64_t year = size_max(INT32_MIN / 2, size_min(divide_down(month, YEAR_MONTHS), INT32_MAX / 2));
    struct tm date = {.tm_year = (int)year, .tm_mon = (int)((month % YEAR_MONTHS + YEAR_MONTHS) % YEAR_MONTHS)};
    date.tm_mday = 1;
    return (double)timegm(&date);
}

double calendar_position(const Calendar *calendar, double time) {
    if (calendar->unit != STEP_MONTHS) return time;
    struct tm date = date_of(time);
    return (double)month_of(date) + (date.tm_mday - 1) / 31.0;
}

double calendar_step_duration(const Calendar *calendar) {
    return calendar->length * (calendar->unit == STEP_MONTHS ? YEAR_DAYS * DAY_SECONDS / YEAR_MONTHS : 1);
}

bool seasons_ascend(IntegerList seasons) {
    for (int64_t i = 1; i < seasons.count; i++)
        if (seasons.items[i] <= seasons.items[i - 1]) return false;
    return true;
}

int64_t calendar_day_steps(const Calendar *calendar) {
    double count = DAY_SECONDS / calendar->length;
    return calendar->unit == STEP_SECONDS && calendar->length >= 1 && count == round(count) ? (int64_t)count : 0;
}

double round_to_digits(double number) {
    NumberText digits;
    snprintf(digits.text, sizeof digits.text, "%.15g", number);
    return number == round(number) ? number : strtod(digits.text, NULL);
}

int calendar_weekday(double time) {
    int64_t day = whole_below(time / DAY_SECONDS) + WEEKDAY_OF_1970;
    return (int)(day - divide_down(day, WEEK_DAYS) * WEEK_DAYS);
}

/* A tick is a step of the calendar as it would be if it never closed. */
static int64_t tick_at(const Calendar *calendar, double time) {
    return whole_below((calendar_position(calendar, time) - calendar->phase) / calendar->length + 0.5);
}

static bool ever_closes(const Calendar *calendar) {
    return calendar->closed_weekdays || calendar->closed_at_start || calendar->closed_at_end;
}

static int open_days_before(const Calendar *calendar, int weekday) {
    return __builtin_popcount(~(unsigned)calendar->closed_weekdays & ((1u << weekday) - 1));
}

static int64_t open_day_steps(const Calendar *calendar) {
    return calendar_day_steps(calendar) - calendar->closed_at_start - calendar->closed_at_end;
}

int64_t calendar_step_at(const Calendar *calendar, double time) {
    int64_t tick = tick_at(calendar, time);
    if (!ever_closes(calendar)) return tick;
    int64_t day = divide_down(tick, calendar_day_steps(calendar));
    int64_t in_day = tick - day * calendar_day_steps(calendar) - calendar->closed_at_start;
    int64_t week = divide_down(day + WEEKDAY_OF_1970, WEEK_DAYS);
    int weekday = (int)(day + WEEKDAY_OF_1970 - week * WEEK_DAYS);
    if (in_day < 0 || in_day >= open_day_steps(calendar) || calendar->closed_weekdays >> weekday & 1) return NO_STEP;
    int64_t open_day = week * open_days_before(calendar, WEEK_DAYS) + open_days_before(calendar, weekday);
    return open_day * open_day_steps(calendar) + in_day;
}

static int64_t tick_of_step(const Calendar *calendar, int64_t step) {
    if (!ever_closes(calendar)) return step;
    int64_t open_day = divide_down(step, open_day_steps(calendar)), open_days = open_days_before(calendar, WEEK_DAYS);
    int64_t week = divide_down(open_day, open_days);
    int weekday = 0;
    while (open_days_before(calendar, weekday + 1) <= open_day - week * open_days)
        weekday++;
    int64_t day = week * WEEK_DAYS + weekday - WEEKDAY_OF_1970;
    return day * calendar_day_steps(calendar) + calendar->closed_at_start + step - open_day * open_day_steps(calendar);
}

/* The same day of a later month, or its last. No shift leaves that month. */
static double add_months(const Calendar *calendar, double time, int64_t months) {
    int64_t month = month_of(date_of(time));
    double since_start = time - start_of_month(month), time_of_day = fmod(since_start, DAY_SECONDS);
    double last = start_of_month(month + months + 1) - DAY_SECONDS + time_of_day;
    double first = start_of_month(month + months);
    if (calendar->day_of_month) since_start = (calendar->day_of_month - 1) * DAY_SECONDS + time_of_day;
    double later = fmin(first + since_start, last), shifted = later;
    while (calendar->weekend_shift && calendar_weekday(shifted) >= SATURDAY)
        shifted += calendar->weekend_shift * DAY_SECONDS;
    return shifted >= first && shifted <= last ? shifted : later;
}

double calendar_advance(const Calendar *calendar, double time, int64_t steps) {
    if (calendar->unit == STEP_MONTHS) return add_months(calendar, time, whole_below((double)steps * calendar->length));
    int64_t ticks = tick_of_step(calendar, calendar_step_at(calendar, time) + steps) - tick_at(calendar, time);
    double later = time + (double)ticks * calendar->length;
    return calendar->unit == STEP_NUMBER ? round_to_digits(later) : later;
}

json_t *calendar_to_record(const Calendar *calendar) {
    if (calendar->unit == STEP_ROW) return NULL;
    return json_pack("{s:f, s:i, s:i, s:i, s:i, s:i}", "phase", calendar->phase, "closed_weekdays",
                     calendar->closed_weekdays, "closed_at_start", calendar->closed_at_start, "closed_at_end",
                     calendar->closed_at_end, "day_of_month", calendar->day_of_month, "weekend_shift",
                     calendar->weekend_shift);
}

bool calendar_from_record(Calendar *calendar, const char *step, const json_t *record) {
    if (!calendar_parse_step(calendar, step ? step : "1 row")) return false;
    calendar->phase = json_number_value(json_object_get(record, "phase"));
    calendar->closed_weekdays = (int)(json_integer_at(record, "closed_weekdays") & EVERY_WEEKDAY);
    calendar->closed_at_start = (int)size_max(0, size_min(json_integer_at(record, "closed_at_start"), DAY_SECONDS));
    calendar->closed_at_end = (int)size_max(0, size_min(json_integer_at(record, "closed_at_end"), DAY_SECONDS));
    calendar->day_of_month = (int)size_max(0, size_min(json_integer_at(record, "day_of_month"), MOST_MONTH_DAYS));
    calendar->weekend_shift = (int)size_max(-1, size_min(json_integer_at(record, "weekend_shift"), 1));
    return !ever_closes(calendar) || (calendar->closed_weekdays != EVERY_WEEKDAY && open_day_steps(calendar) > 0);
}
