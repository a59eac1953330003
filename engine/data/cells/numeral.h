/* Numbers as people write them: 1234.5, 1.234,5, 1 234,5, $1,234.50, (12), 12 %, 1.2e3. */
#pragma once

#include "engine/data/reading.h"

typedef struct {
    double values[2]; /* by DecimalMark; NaN where that mark does not fit. 1,234 has two different values. */
    bool is_digits;   /* nothing but digits */
    bool is_code;     /* digits that a number would not keep: 007, or more than a double holds */
    bool is_percent;  /* 12% is 0.12 */
    uint8_t currency; /* 0, or a number from 1 that tells the signs apart */
} Numeral;

/* The text is trimmed. A value may be infinite. */
bool numeral_parse(Span text, Numeral *numeral);
/* A number as programs write it, with a point and no ornament; NaN if it is not one. */
double numeral_parse_plain(Span text);
