#include "engine/crypto/fixed_point.h"

#include <gmp.h>
#include <math.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && GMP_NUMB_BITS == 64, "a wide word is four of GMP's limbs");

enum { LIMBS = FIXED_WIDE / sizeof(mp_limb_t) };

/* Each limb takes leading bits off the magnitude, so every step is exact. */
static void encode_wide(double whole, mp_limb_t *word) {
    double rest = fabs(whole);
    for (int limb = LIMBS - 1; limb >= 0; limb--) {
        word[limb] = (mp_limb_t)ldexp(rest, -64 * limb);
        rest -= ldexp((double)word[limb], 64 * limb);
    }
    if (whole < 0) mpn_neg(word, word, LIMBS);
}

static double decode_wide(const mp_limb_t *word) {
    mp_limb_t magnitude[LIMBS];
    memcpy(magnitude, word, sizeof magnitude);
    bool is_negative = word[LIMBS - 1] >> 63;
    if (is_negative) mpn_neg(magnitude, magnitude, LIMBS);
    long double whole = 0;
    for (int limb = LIMBS - 1; limb >= 0; limb--)
        whole = whole * 0x1p64L + (long double)magnitude[limb];
    return (double)(is_negative ? -whole : whole);
}

bool fixed_encode(FixedFormat format, const double *values, int64_t count, int addends, void *words) {
    /* The margin covers the rounding of this quotient, and of each value. */
    double bound = ldexp(1 - 0x1p-20, 8 * format.bytes - 1) / addends - 1;
    double scale = ldexp(1, format.fraction_bits);
    for (int64_t i = 0; i < count; i++) {
        double scaled = values[i] * scale;
        if (!(fabs(scaled) < bound)) return false;
        if (format.bytes == FIXED_WIDE)
            encode_wide(rint(scaled), (mp_limb_t *)words + i * LIMBS);
        else if (format.bytes == 8)
            ((int64_t *)words)[i] = (int64_t)rint(scaled);
        else
            ((int32_t *)words)[i] = (int32_t)rint(scaled);
    }
    return true;
}

void fixed_decode(FixedFormat format, const void *words, int64_t count, double *values) {
    double unit = ldexp(1, -format.fraction_bits);
    for (int64_t i = 0; i < count; i++) {
        if (format.bytes == FIXED_WIDE)
            values[i] = unit * decode_wide((const mp_limb_t *)words + i * LIMBS);
        else if (format.bytes == 8)
            values[i] = unit * (double)((const int64_t *)words)[i];
        else
            values[i] = unit * ((const int32_t *)words)[i];
    }
}

/* to += sign·from. It is inlined, so the sign costs nothing. */
static inline __attribute__((always_inline)) void add_signed(FixedFormat format, void *to, const void *from,
                                                             int64_t count, int sign) {
    if (format.bytes == 4) { // NOLINT(bugprone-branch-clone): it does not see into the pragmas
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            ((uint32_t *)to)[i] += (uint32_t)sign * ((const uint32_t *)from)[i];
    } else if (format.bytes == 8) {
#pragma omp simd
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)to)[i] += (uint64_t)sign * ((const uint64_t *)from)[i];
    } else {
        for (int64_t at = 0; at < count * LIMBS; at += LIMBS) {
            mp_limb_t *word = (mp_limb_t *)to + at;
            if (sign > 0)
                mpn_add_n(word, word, (const mp_limb_t *)from + at, LIMBS);
            else
                mpn_sub_n(word, word, (const mp_limb_t *)from + at, LIMBS);
        }
    }
}

void fixed_add(FixedFormat format, void *sum, const void *words, int64_t count) {
    add_signed(format, sum, words, count, 1);
}

void fixed_subtract(FixedFormat format, void *difference, const void *words, int64_t count) {
    add_signed(format, difference, words, count, -1);
}
