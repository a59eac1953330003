/* Numbers as people write them: 1234.5, 1.234,5, 1 234,5, $1,234.50, (12), 12 %, 1.2e3. */
#pragma once

#include "engine/data/column_schema.h"

typedef struct {
    double values[2]; /* by DecimalMark; NaN where that mark does not fit. 1,234 has two different values. */
    bool is_digits;   /* nothing but digits */
    bool is_code;     /* digits that a double would lose: 007, 007.2, or a very long id */
    uint8_t ending;   /* numeral_ending() of a plain number with a decimal mark; otherwise 0 */
    bool is_percent;  /* 12% is 0.12 */
    uint8_t currency; /* 0 if it has no currency sign; otherwise a number for that sign */
} Numeral;

/* How a number ends, as a place in a mask of 64 bits: the digits after its mark, and whether the last is 0. */
static inline int numeral_ending(int64_t fraction_digits, bool ends_in_zero) {
    return 2 * (int)(fraction_digits < 31 ? fraction_digits : 31) + ends_in_zero;
}

/* The slow path of numeral_scale(), in long double. */
double numeral_scale_widely(uint64_t mantissa, int64_t power);

/* The mantissa times ten to the power, correctly rounded; NaN if one multiplication or division cannot give that, and
 * the caller then uses text_to_double(). Since the digits are known by now, this is faster than that alone. */
static inline double numeral_scale(uint64_t mantissa, int64_t power) {
    static const double POWERS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                                    1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    bool are_both_exact = mantissa <= UINT64_C(1) << 53 && power >= -22 && power <= 22;
    if (!are_both_exact) return numeral_scale_widely(mantissa, power);
    return power <= 0 ? (double)(int64_t)mantissa / POWERS[-power] : (double)(int64_t)mantissa * POWERS[power];
}

/* The text must have no outer spaces. False if it is not a number. A value may be infinite. */
bool numeral_parse(Span text, Numeral *numeral);
/* A number as programs write it, with a decimal point and no separators or signs of units; NaN if it is not one. */
double numeral_parse_plain(Span text);
