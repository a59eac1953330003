/* Dates and times as people write them, as seconds since 1970 in UTC. A time with no zone is taken as UTC. */
#pragma once

#include "engine/data/column_schema.h"

enum { SECONDS_PER_DAY = 86400, SPREADSHEET_DAY_OF_1970 = 25569 };

typedef struct {
    double seconds[2]; /* by DateOrder; NaN where that order does not fit. 01/02/2024 has two different values. */
    int offsets[2];    /* the seconds by which its clock was ahead of UTC */
    bool has_zone;
    bool has_points;                       /* like 01.02.2024, which suggests that the day is first */
    bool may_start_with_year;              /* like 24-01-31, which `seconds` takes to be in 2031 */
    bool has_guessed_zone;                 /* CST, BST or IST, which each have several meanings */
    unsigned char short_month, short_year; /* for Jan-19, 1 and 19; otherwise 0 */
} Date;

/* The text must have no outer spaces. False if it is not a date. */
bool date_parse(Span text, Date *date);
/* Parses 24/03/15, with or without a time, as a day of 2024. For any other text it leaves `date` as it was. */
bool date_parse_year_first(Span text, Date *date);
/* The first day of the first year of 2010-11 or 2010/2011, in which the second year follows the first; otherwise NaN.
 */
double date_parse_fiscal_year(Span text);
/* Whether a text that date_parse() refuses still looks like a date: a year, a day or a time, and little else. */
bool date_is_suspected(Span text);
/* The fast path for 2024-01-31 and 2024-01-31T13:05:07. NaN for any other form. */
double date_parse_iso(Span text);
/* For a column that is known to hold dates. The size of the number tells what it is: a year, a spreadsheet's count of
 * days, 202401, 20240131, or seconds or milliseconds since 1970. NaN for other sizes. */
double date_from_number(double number);

typedef struct {
    char text[48];
} DateText;

/* RFC 3339, to the microsecond. */
DateText date_text(double seconds, bool with_time);
