/* Lengths of time as people write them, as seconds: 1:05:07, 05:07.2, 2h 15m, 3 days 01:05:07, PT1H5M. A time of day is
 * the time since midnight. */
#pragma once

#include "engine/data/column_schema.h"

/* What a duration's spelling shows. A column keeps the union of its cells' bits. */
enum {
    DURATION_SURE = 1,          /* it can be nothing else, unlike 5m and 90s */
    DURATION_PAIR = 2,          /* 12:30, which has two values */
    DURATION_UNLIKE_CLOCK = 4,  /* 45:10, 5:07.2 and 1:05:07: a pair among them is likelier to have seconds */
    DURATION_MORNING = 8,       /* 08:30 */
    DURATION_LATER = 16,        /* 12:30 */
    DURATION_OF_DAY = 32,       /* 1:05 PM */
    DURATION_FRACTION = 64,     /* 1:02.5, beside which 58.3 is seconds too */
    DURATION_FIRST_LETTER = 128 /* this bit and the next three stand for d, h, m and s, each alone in its cell */
};

typedef struct {
    double seconds[2]; /* with a pair read as minutes and seconds, and as hours and minutes */
    unsigned signs;    /* DURATION_ bits */
} Duration;

/* The text must have no outer spaces. False if it is not a duration. */
bool duration_parse(Span text, Duration *duration);
/* Whether cells with all these signs among them are durations, and not metres or decades. */
bool durations_are_sure(unsigned signs);
/* How to read their pairs. */
DurationForm durations_form(unsigned signs);
