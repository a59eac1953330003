/* Numbers as whole multiples of 2^−fraction_bits, in little-endian two's complement. Their sums are exact and do not
 * depend on the order, and they wrap around, which lets a mask hide them completely. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { FIXED_WIDE = 32 };

typedef struct {
    int bytes;         /* of a word: 4, 8 or FIXED_WIDE */
    int fraction_bits; /* may be negative */
} FixedFormat;

/* Words are aligned to their size, or to 8 bytes. */

/* Rounds each value to a word. False if one is not finite, or so large that a sum of `addends` like it could wrap. */
bool fixed_encode(FixedFormat format, const double *values, int64_t count, int addends, void *words);
void fixed_decode(FixedFormat format, const void *words, int64_t count, double *values);
void fixed_add(FixedFormat format, void *sum, const void *words, int64_t count);
void fixed_subtract(FixedFormat format, void *difference, const void *words, int64_t count);
