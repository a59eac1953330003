/* A column's type, and the conventions by which its cells were parsed.
 *
 * It is stored with the column, and as JSON in every model that is trained on it. So the few rows of a prediction are
 * parsed as all the training rows were, although they are too few to show the conventions themselves. */
#pragma once

#include "engine/data/dataset.h"
#include "engine/data/span.h"

/* "1,234" and "01/02/2024" can each be parsed in two ways. These index the array of both results. */
typedef enum { MARK_UNKNOWN = -1, MARK_POINT, MARK_COMMA } DecimalMark;
typedef enum { ORDER_UNKNOWN = -1, ORDER_MONTH_FIRST, ORDER_DAY_FIRST } DateOrder;

/* Whether a number column reads durations and, if so, what 12:30 starts with. */
typedef enum { DURATIONS_NONE, DURATIONS_MINUTES_FIRST, DURATIONS_HOURS_FIRST } DurationForm;

/* Which clock tells the hour and the day of a column's times. */
typedef enum {
    CLOCK_UTC,   /* they were given in UTC, or were read by release 1.0.0 */
    CLOCK_PLAIN, /* each one's own; they were given with no zone */
    CLOCK_LOCAL, /* each one's own; some were given with an offset */
} Clock;

/* How a picture is brought to its column's size. Zeroed, it is stretched to fit with a triangle filter. */
typedef struct {
    int shorter_side; /* if not 0, it keeps its proportions with that side at this length, and its middle is cut out */
    bool is_bicubic;
    bool is_prescaled; /* the decoder of a JPEG shrinks it as far as it can towards that size, and that of a WebP too */
} Framing;

/* NULL for a zeroed one. */
json_t *framing_to_json(Framing framing);
Framing framing_from_json(const json_t *object);

typedef struct {
    ColumnType type;
    const char *missing;   /* the spellings of a missing value, between commas; borrowed; NULL for the usual ones */
    const char *encoding;  /* of its file, if that was detected and is neither Unicode nor Windows-1252; borrowed */
    int position, width;   /* in a file with no header, it was column `position`, from 1, of `width`; otherwise 0 */
    bool keeps_all_rows;   /* its file was read with all_rows=true */
    bool counts_from_zero; /* its LIBSVM file numbered the features from 0, not from 1 */
    bool is_legacy;        /* release 1.0.0 read it, which saw less in a workbook and labelled pictures otherwise */

    /* number and datetime */
    DecimalMark decimal;
    DateOrder date_order;
    bool is_year_first; /* 24/03/15 is in 2024; `date_order` still holds for dates that end in a four-digit year */
    bool is_percent;    /* cells had a percent sign, and were divided by 100 */
    bool is_guessed;    /* nothing decided between two conventions that give different values */
    DurationForm durations;
    Clock clock;
    int utc_offset;        /* of the latest time, if all are of one place; it is assumed where a prediction has none */
    bool has_short_months; /* Jan-19 is a month */
    bool has_fiscal_years; /* 2010-11 is the start of 2010 */

    /* number and boolean */
    bool is_quoted;      /* JSON gave the values as texts, so as classes they go back as texts */
    int quoted_decimals; /* each had so many digits after the point; 0 if they differed */

    /* category: how training spelled its levels, so that the JSON values 2134, 2 and true can be matched to them */
    char booleans[2][8];     /* the levels for false and true, such as "No" and "Yes"; empty in other columns */
    int digits;              /* whole numbers are padded with zeros to this length: 02134 */
    bool ends_in_point_zero; /* whole numbers are written 2.0 */
    bool keeps_numerals;     /* there are levels like 7 and like 8.0, so no spelling is changed */
    bool keeps_na;           /* NA is a level, as among EU and APAC */

    /* tensor */
    Shape shape;
    ElementType element;
    bool is_sparse;
    int white_level; /* of pictures with more than 8 bits: the sample that became 255; 0 if there were none */
    Framing framing;
} ColumnSchema;

static inline ColumnSchema column_schema_of_type(ColumnType type) {
    return (ColumnSchema){.type = type, .decimal = MARK_UNKNOWN, .date_order = ORDER_UNKNOWN};
}

json_t *column_schema_to_json(const ColumnSchema *schema, const char *name);
/* False if the entry is NULL or is no column's schema. The result borrows texts from the JSON. */
bool column_schema_from_json(const json_t *entry, ColumnSchema *schema);
/* Whether a column that was parsed as `stored` already holds what parsing it as `wanted` would give. */
bool column_schema_agrees(const ColumnSchema *stored, const ColumnSchema *wanted);

bool column_type_from_name(Span name, ColumnType *type);
