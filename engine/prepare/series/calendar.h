/* The calendar of a forecast: the times at which its series have a value, numbered so that neighbours differ by 1.
 *
 * A date is in seconds since 1970 on its own row's clock, so 08:00 is the same step of the day all the year round. */
#pragma once

#include "engine/base/arena.h"
#include "engine/spec/values.h"

typedef enum {
    STEP_ROW, /* there is no calendar: each row is one step */
    STEP_NUMBER,
    STEP_SECONDS,
    STEP_MONTHS,
} StepUnit;

typedef struct {
    StepUnit unit;
    double length; /* of a step, in that unit */
    double phase;  /* where step 0 lies, in that unit */
    /* For steps that divide a day. What never occurs is no step. */
    int closed_weekdays;                /* a bit for each, from Monday */
    int closed_at_start, closed_at_end; /* the steps of each day before the first that occurs, and after the last */
    /* For steps of months. A month that is too short for the day has its last. */
    int day_of_month;  /* 0 where each series keeps its own */
    int weekend_shift; /* −1 or 1 where a Saturday or a Sunday gives way to the working day before or after */
} Calendar;

enum { DAY_SECONDS = 86400, WEEK_DAYS = 7, MOST_MONTH_DAYS = 31 };
#define YEAR_DAYS 365.2425
#define NO_STEP INT64_MIN

/* "1 day", "15 minutes", "3 months", "1 row", or a plain number. False for any other text. */
bool calendar_parse_step(Calendar *calendar, const char *text);
const char *calendar_spell_step(const Calendar *calendar, Arena *arena);
/* A length of time, as near as people say it. */
const char *calendar_spell_duration(double duration, bool is_seconds, Arena *arena);

/* A time in the calendar's unit. */
double calendar_position(const Calendar *calendar, double time);
/* A step in seconds, or in the time's own unit. A month counts as the mean one. */
double calendar_step_duration(const Calendar *calendar);
/* The steps that a whole day has room for; 0 unless they divide it. */
int64_t calendar_day_steps(const Calendar *calendar);
/* The nearest step, or NO_STEP if the calendar is closed then. This and the next are not for STEP_ROW. */
int64_t calendar_step_at(const Calendar *calendar, double time);
/* The time so many steps after one at which the calendar is open. */
double calendar_advance(const Calendar *calendar, double time, int64_t steps);

/* To 15 digits, so that three steps of 0.1 are 0.3. */
double round_to_digits(double number);
bool seasons_ascend(IntegerList seasons);
/* Monday is 0. */
int calendar_weekday(double time);

/* What a model file keeps beside the step. Reading is false for a record that makes no sense. */
json_t *calendar_to_record(const Calendar *calendar);
bool calendar_from_record(Calendar *calendar, const char *step, const json_t *record);
