/* A date as its trend, its place in each of some cycles, and its parts, all on its own clock: 08:00+09:00 is 08:00.
 *
 * The dense inputs are the trend's and then a sine and a cosine for each cycle. The sparse ones are the trend's and
 * then one for each month, day of the month, weekday or hour. A missing date has only its flag.
 *
 * For trees, `date_parts` gives plain numbers: the time, and for each cycle its part and any finer phase. */
#pragma once

#include "engine/prepare/encoders/robust.h"

typedef enum { CYCLE_YEAR, CYCLE_MONTH, CYCLE_WEEK, CYCLE_DAY, CYCLE_COUNT } Cycle;

/* Days are counted from 1 March of the year 0, which puts leap days last. */
enum { DAYS_BEFORE_1970 = 719468, DAYS_IN_400_YEARS = 146097, FIRST_WEEKDAY = 2 };

typedef struct {
    double period; /* in days; for the day, in seconds */
    int64_t parts;
    const char *part_name, *phase_name; /* the second is NULL where a phase is no finer than a part */
    double least_span;                  /* in days: a shorter run of dates cannot tell the cycle from a trend */
} CycleTraits;

extern const CycleTraits CYCLE_TRAITS[CYCLE_COUNT];

typedef struct {
    bool has_trend, has_parts;
    Robust trend; /* zeroed if there is none */
    Cycle cycles[CYCLE_COUNT];
    int cycle_count;
} Calendar;
