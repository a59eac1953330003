/* The elementary functions, for every device, with no branch and no call so that loops over them vectorise.
 * They are good to a few units in the last place, and a NaN goes through.
 *
 * A kernel is compiled once for each type: REAL_BITS makes `real` a float or a double. */
#pragma once

#include "engine/base/portable.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#if REAL_BITS == 32
typedef float real;
typedef uint32_t RealBits;
enum { MANTISSA_BITS = 23, EXPONENT_BIAS = 127, EXP_TERMS = 7, LOG_TERMS = 5 };
#define EXP_LIMIT 88.7f
#define real_sqrt sqrtf
#define real_abs fabsf
#define real_floor floorf
#else
typedef double real;
typedef uint64_t RealBits;
enum { MANTISSA_BITS = 52, EXPONENT_BIAS = 1023, EXP_TERMS = 13, LOG_TERMS = 11 };
#define EXP_LIMIT 709.7
#define real_sqrt sqrt
#define real_abs fabs
#define real_floor floor
#endif

/* A constant of the kernel's type, so that float arithmetic stays float. */
#define REAL(constant) ((real)(constant))

/* ln 2 in two parts, the first so short that its multiples are exact. */
#define LN2_HIGH REAL(0.693359375)
#define LN2_LOW REAL(-2.121944400546905827679e-4)

FORMULA RealBits real_to_bits(real x) {
    RealBits bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

FORMULA real real_from_bits(RealBits bits) {
    real x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

FORMULA real real_clamp(real x, real low, real high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

FORMULA real real_sign(real x) {
    return (x > 0 ? REAL(1) : 0) - (x < 0 ? REAL(1) : 0);
}

/* Splits e^x into 2·half_power·(1 + result). Half the power stays finite up to the largest x. */
FORMULA real exp_parts(real x, real *half_power) {
    static const real INVERSE_FACTORIALS[] = {
        1.0,        1.0,         1.0 / 2,      1.0 / 6,       1.0 / 24,       1.0 / 120,       1.0 / 720,
        1.0 / 5040, 1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800,
    };
    /* Adding this rounds to a whole number, and leaves that number in the low bits. */
    const real rounder = REAL(3) * (real)((RealBits)1 << (MANTISSA_BITS - 1));
    x = real_clamp(x, 2 - EXP_LIMIT, EXP_LIMIT);
    real rounded = x * REAL(M_LOG2E) + rounder, whole = rounded - rounder;
    real rest = x - whole * LN2_HIGH - whole * LN2_LOW, series = INVERSE_FACTORIALS[EXP_TERMS];
    UNROLL_SERIES
    for (int term = EXP_TERMS - 1; term > 0; term--)
        series = series * rest + INVERSE_FACTORIALS[term];
    *half_power = real_from_bits((real_to_bits(rounded) + EXPONENT_BIAS - 1) << MANTISSA_BITS);
    return series * rest;
}

FORMULA real real_exp(real x) {
    real half_power, fraction = exp_parts(x, &half_power);
    return x > EXP_LIMIT ? REAL(INFINITY) : (2 * fraction + 2) * half_power;
}

/* e^x − 1, for x up to 80. */
FORMULA real real_expm1(real x) {
    real half_power, fraction = exp_parts(x, &half_power), power = 2 * half_power;
    return fraction * power + (power - 1);
}

/* log((1 + s)/(1 − s)), for |s| up to 0.172. */
FORMULA real log_ratio(real s) {
    real series = 0;
    UNROLL_SERIES
    for (int term = LOG_TERMS - 1; term >= 0; term--)
        series = series * (s * s) + REAL(2) / (real)(2 * term + 1);
    return series * s;
}

/* For a positive, normal x. */
FORMULA real real_log(real x) {
    const real shifter = (real)((RealBits)1 << MANTISSA_BITS);
    RealBits exponent = (real_to_bits(x) + real_to_bits(1) - real_to_bits(REAL(M_SQRT1_2))) >> MANTISSA_BITS;
    real mantissa = real_from_bits(real_to_bits(x) - ((exponent - EXPONENT_BIAS) << MANTISSA_BITS));
    real whole = real_from_bits(real_to_bits(shifter) | exponent) - (shifter + EXPONENT_BIAS);
    return log_ratio((mantissa - 1) / (mantissa + 1)) + whole * REAL(M_LN2) + (x - x);
}

/* log(1 + x), for x from 0 to 1. */
FORMULA real real_log1p_unit(real x) {
    real is_large = x > REAL(M_SQRT2 - 1) ? REAL(1) : 0;
    return log_ratio((x - is_large) / (x + 2 + is_large)) + is_large * REAL(M_LN2);
}

/* The exponential needs no infinity here: its largest finite value already gives 0. */
FORMULA real real_sigmoid(real x) {
    real half_power, fraction = exp_parts(-x, &half_power);
    return 1 / ((2 * fraction + 2) * half_power + 1);
}

FORMULA real real_tanh(real x) {
    real grown = real_expm1(2 * (x > 20 ? 20 : x));
    return grown / (grown + 2);
}

FORMULA real real_softplus(real x) {
    return (x < 0 ? 0 : x) + real_log1p_unit(real_exp(-real_abs(x)));
}

/* The normal distribution function. For floats it is formula 7.1.26 of Abramowitz and Stegun, good to 1e-7. */
FORMULA real real_normal_cdf(real x) {
#if REAL_BITS == 32
    real t = 1 / (1 + 0.3275911f * REAL(M_SQRT1_2) * real_abs(x));
    real series =
        t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
    real tail = 0.5f * series * real_exp(-0.5f * x * x);
    return x < 0 ? tail : 1 - tail;
#else
    return 0.5 * erfc(-x * M_SQRT1_2);
#endif
}

FORMULA real real_normal_density(real x) {
    return REAL(M_2_SQRTPI * M_SQRT1_2 / 2) * real_exp(REAL(-0.5) * x * x);
}
