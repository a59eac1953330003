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

/* The commonest cell of all: a sign perhaps, and at most 15 digits with one mark or none among them. */
typedef struct {
    double value; /* with the mark as the decimal mark */
    int whole_digits, fraction_digits;
    bool is_signed, is_padded; /* 007 is padded, and 0.5 is not */
    bool may_be_grouped;       /* 1.234 */
} ShortNumeral;

/* Inline, as reading a large file is mostly this. False leaves it open whether the text is a number. */
static inline bool numeral_parse_short(Span text, char mark, ShortNumeral *numeral) {
    static const double POWERS[] = {1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
    static const double SIGNS[] = {1, -1};
    if (text.length < 1 || text.length > 15) return false;
    bool is_negative = text.bytes[0] == '-';
    const char *first = text.bytes + is_negative, *end = span_end(text), *whole_end = end;
    int64_t mantissa = 0;
    for (const char *at = first; at < end; at++) {
        if (byte_is_digit(*at))
            mantissa = mantissa * 10 + (*at - '0');
        else if (*at == mark && whole_end == end && at + 1 < end)
            whole_end = at;
        else
            return false;
    }
    int whole = (int)(whole_end - first), fraction = (int)(end - whole_end) - (whole_end < end);
    if (whole == 0) return false;
    *numeral = (ShortNumeral){(double)mantissa / POWERS[fraction] * SIGNS[is_negative],
                              whole,
                              fraction,
                              is_negative,
                              .is_padded = (*first == '0') & (whole > 1),
                              .may_be_grouped = (fraction == 3) & (whole <= 3) & (*first != '0')};
    return true;
}

/* The text is trimmed. A value may be infinite. */
bool numeral_parse(Span text, Numeral *numeral);
/* A number as programs write it, with a point and no ornament; NaN if it is not one. */
double numeral_parse_plain(Span text);
