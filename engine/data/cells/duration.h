/* Lengths of time as people write them, as seconds: 1:05:07, 05:07.2, 2h 15m, 3 days 01:05:07, PT1H5M. A time of day is
 * the time since midnight. */
#pragma once

#include "engine/data/column_schema.h"

/* What a duration's spelling shows. A column keeps the union of its cells' bits. */
enum {
    DURATION_SURE = 1,         /* it can be nothing else, unlike 5m and 90s, and has a unit below a day */
    DURATION_PAIR = 2,         /* 12:30, which has two values */
    DURATION_UNLIKE_CLOCK = 4, /* 45:10, 5:07.2 and 31:05:07: a pair among them is likelier to have seconds */
    DURATION_DAYTIME_PAIR = 8, /* 08:30 */
    DURATION_DAYTIME = 16,     /* 09:15:20 */
    DURATION_FEW_HOURS = 32,   /* 1:05:07 */
    DURATION_OF_DAY = 64,      /* 1:05 PM */
    DURATION_FRACTION = 128,   /* 1:02.5, beside which 58.3 is seconds too */
    DURATION_DAYS = 256,       /* 3 days and 2wk, beside which 6m may be months */
    DURATION_LONE_D = 512,     /* these four are for one amount with one letter, such as 12d */
    DURATION_LONE_H = 1024,
    DURATION_LONE_M = 2048,
    DURATION_LONE_S = 4096,
};

typedef struct {
    double seconds[2]; /* with a pair read as minutes and seconds, and as hours and minutes */
    unsigned signs;    /* DURATION_ bits */
} Duration;

/* The text must have no outer spaces. False if it is not a duration. */
bool duration_parse(Span text, Duration *duration);
/* Whether cells with all these signs among them are durations, and not metres, decades, seats or a loan's months. */
bool durations_are_likely(unsigned signs);
/* Whether they have several units of one letter, and so are durations if the user says that they are numbers. */
bool durations_mix_letters(unsigned signs);
/* How to read their pairs. */
DurationForm durations_form(unsigned signs);
