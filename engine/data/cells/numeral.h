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

double numeral_scale_widely(uint64_t mantissa, int64_t power);

/* The mantissa times ten to the power, correctly rounded; NaN where that takes more than one operation. */
static inline double numeral_scale(uint64_t mantissa, int64_t power) {
    static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    bool are_both_exact = mantissa <= UINT64_C(1) << 53 && power >= -22 && power <= 22;
    if (!are_both_exact) return numeral_scale_widely(mantissa, power);
    return power <= 0 ? (double)(int64_t)mantissa / POWERS[-power] : (double)(int64_t)mantissa * POWERS[power];
}

/* The text is trimmed. A value may be infinite. */
bool numeral_parse(Span text, Numeral *numeral);
/* A number as programs write it, with a point and no ornament; NaN if it is not one. */
double numeral_parse_plain(Span text);
