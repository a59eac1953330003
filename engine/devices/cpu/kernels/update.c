/* The optimizer's pass: it sums the lanes' gradients and does every elementwise stage while a block is in cache. */
#include "engine/devices/cpu/kernels/kernels.h"

#include "engine/base/team.h"
#include "engine/graph/update_formulas.h"

#include <stdalign.h>

enum { BLOCK = 384 };

/* The gradient of a block is first[i] + second[i], so that two lanes need no pass of their own. */
typedef struct {
    const real *first, *second;
} BlockGradient;

static BlockGradient gather_gradient(const UpdateSpan *span, int64_t offset, int64_t count, real *room) {
    static const real ZEROS[BLOCK];
    const real *first = (const real *)span->gradients[0] + offset;
    if (span->gradient_count == 1) return (BlockGradient){first, ZEROS};
    for (int lane = 0; lane < span->gradient_count; lane++)
        team_claim((const real *)span->gradients[lane] + offset, count * (int64_t)sizeof(real));
    for (int lane = 1; lane < span->gradient_count - 1; lane++, first = room) {
        const real *next = (const real *)span->gradients[lane] + offset;
        VECTORISE
        for (int64_t i = 0; i < count; i++)
            room[i] = first[i] + next[i];
    }
    return (BlockGradient){first, (const real *)span->gradients[span->gradient_count - 1] + offset};
}

void settle_gradients(const UpdateSpan *span, UpdateSums *sums) {
    alignas(CACHE_LINE) real room[BLOCK];
    Step step = step_in_real(&span->coefficients);
    sums->gradient_squares = 0;
    for (int64_t offset = span->offset, end = offset + span->count; offset < end; offset += BLOCK) {
        int64_t count = size_min(BLOCK, end - offset);
        BlockGradient gradient = gather_gradient(span, offset, count, room);
        const real *weights = (const real *)span->weights + offset;
        real *settled = (real *)span->gradients[0] + offset;
        double squares = 0; /* a gradient that needs clipping may be too large to square as a float */
#pragma omp simd reduction(+ : squares)
        for (int64_t i = 0; i < count; i++) {
            settled[i] = step_gradient(step, gradient.first[i] + gradient.second[i], weights[i]);
            squares += (double)settled[i] * (double)settled[i];
        }
        sums->gradient_squares += squares;
    }
}

/* Returns the bits of the largest magnitude, which order as it does, with NaN above all. */
INLINE RealBits update_block(RuleFormula formula, int states, bool is_plain, const UpdateSpan *span, int64_t offset,
                             int64_t count, BlockGradient gradient, UpdateSums *sums) {
    Step step = step_in_real(&span->coefficients);
    real *weights = (real *)span->weights + offset;
    real *moments = states > 0 ? (real *)span->states[0] + offset : NULL;
    real *variances = states > 1 ? (real *)span->states[1] + offset : NULL;
    real *maxima = states > 2 ? (real *)span->states[2] + offset : NULL;
    const real *anchors = span->anchor ? (const real *)span->anchor + offset : weights;
    real magnitudes = 0, squares = 0, anchor_squares = 0;
    RealBits largest = 0;
#pragma omp simd reduction(+ : magnitudes, squares, anchor_squares) reduction(max : largest)
    for (int64_t i = 0; i < count; i++) {
        real weight = weights[i], total = gradient.first[i] + gradient.second[i];
        real moment = states > 0 ? moments[i] : 0, variance = states > 1 ? variances[i] : 0;
        real maximum = states > 2 ? maxima[i] : 0;
        real delta = rule_delta(formula, step, is_plain ? total : step_gradient(step, total, weight), &moment,
                                &variance, &maximum);
        if (states > 0) moments[i] = moment;
        if (states > 1) variances[i] = variance;
        if (states > 2) maxima[i] = maximum;
        if (!is_plain) {
            magnitudes += real_abs(weight);
            squares += weight * weight;
            anchor_squares += (weight - anchors[i]) * (weight - anchors[i]);
        }
        weight = is_plain ? step_weight_plain(step, weight, delta) : step_weight(step, weight, delta, anchors[i]);
        weights[i] = weight;
        RealBits bits = real_to_bits(real_abs(weight));
        largest = bits > largest ? bits : largest;
    }
    sums->before.magnitudes += magnitudes;
    sums->before.squares += squares;
    sums->before.anchor_squares += anchor_squares;
    return largest;
}

void update_weights(const UpdateSpan *span, UpdateSums *sums) {
    alignas(CACHE_LINE) real room[BLOCK];
    RealBits largest = 0;
    sums->before = (WeightSums){0};
    for (int64_t offset = span->offset, end = offset + span->count; offset < end; offset += BLOCK) {
        int64_t count = size_min(BLOCK, end - offset);
        BlockGradient gradient = gather_gradient(span, offset, count, room);
        RealBits bits = 0;
        switch (span->formula) {
#define AS_CASE(formula, states)                                                                           \
    case formula:                                                                                          \
        bits = span->is_plain ? update_block(formula, states, true, span, offset, count, gradient, sums)   \
                              : update_block(formula, states, false, span, offset, count, gradient, sums); \
        break;
            EACH_RULE_FORMULA(AS_CASE)
#undef AS_CASE
        }
        largest = bits > largest ? bits : largest;
        for (int i = 0; i < span->replica_count; i++)
            if (span->replicas[i] != span->weights)
                copy_reals((real *)span->replicas[i] + offset, (const real *)span->weights + offset, count);
    }
    sums->largest = real_from_bits(largest);
}
