/* A spreadsheet stores dates, times and padded codes as plain numbers. Only a cell's number format tells them apart. */
#pragma once

#include <stdbool.h>

typedef enum { SHOWN_AS_NUMBER, SHOWN_AS_DATE, SHOWN_AS_TIME } NumberFormatKind;

typedef struct {
    NumberFormatKind kind;
    int digits;         /* a format of only zeros, such as 00000, pads a code to so many */
    bool has_fractions; /* of a second */
} NumberFormat;

/* One of those that ECMA-376 gives by number alone. */
NumberFormat number_format_built_in(int id);
/* `is_legacy` takes any letter of a date for one, as release 1.0.0 did. */
NumberFormat number_format_parse(const char *code, bool is_legacy);

typedef struct {
    char text[48];
} ShownNumber;

/* The number as the text of a date, a time or a code. Empty if it is just a number. */
ShownNumber number_format_apply(NumberFormat format, double number, bool counts_from_1904);
