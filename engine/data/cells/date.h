/* Dates and times as people write them, as seconds since 1970 in UTC. A time with no zone is taken as UTC. */
#pragma once

#include "engine/data/reading.h"

enum { SECONDS_PER_DAY = 86400, SPREADSHEET_DAY_OF_1970 = 25569 };

typedef struct {
    double seconds[2]; /* by DateOrder; NaN where that order does not fit. 01/02/2024 has two different values. */
    bool has_points;   /* 01.02.2024, as is written where the day comes first */
    bool may_start_with_year; /* 24-01-31, which is read that way only on request */
    bool has_guessed_zone;    /* CST, BST or IST */
} Date;

/* The text is trimmed. */
bool date_parse(Span text, Date *date);
/* For 24/03/15, and perhaps a time, as a day of 2024. If it is not one, the date is left as it was. */
bool date_parse_year_first(Span text, Date *date);
/* Whether a text that date_parse() refuses has a year with a day or a clock, and little else. */
bool date_is_suspected(Span text);
/* For 2024-01-31 and 2024-01-31T13:05:07, which are by far the commonest forms; otherwise NaN. */
double date_parse_iso(Span text);
/* For a column that is known to hold dates. The size of the number tells what it is: a year, a spreadsheet's count of
 * days, 202401, 20240131, or seconds or milliseconds since 1970. NaN for other sizes. */
double date_from_number(double number);

typedef struct {
    char text[48];
} DateText;

/* RFC 3339, to the microsecond. */
DateText date_text(double seconds, bool with_time);
