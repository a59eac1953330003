/* What the known inputs do to a series. A value is its usual one times a factor, plus a shift in units of the series'
 * size; the factor's log and the shift are linear in the inputs, and all the series share their coefficients. And an
 * input may say that a series is closed, whereupon its value is 0. */
#pragma once

#include "engine/families/forecast/inputs.h"

/* The coefficients are [target's column, input, these]. An input closes a series when it is at CLOSED_AT, unless
 * CLOSES is 0. */
enum { EFFECT_RATE, EFFECT_SHIFT, EFFECT_CLOSES, EFFECT_CLOSED_AT, EFFECT_NUMBERS };

typedef struct {
    double factor; /* 0 if it is closed */
    double shift;
} Effect;

Effect effect_at(const Panel *panel, int64_t column, int64_t row);

/* NaN if it is closed. */
static inline double effect_remove(Effect effect, double size, double value) {
    return effect.factor > 0 ? (value - effect.shift * size) / effect.factor : NAN;
}

static inline double effect_apply(Effect effect, double size, double usual) {
    return usual * effect.factor + effect.shift * size;
}

/* Fills the coefficients, which are the panel's own and start as zeros, from the rows before the cut. */
void effects_fit(const Panel *panel, const Examples *examples, double *coefficients);
