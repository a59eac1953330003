/* The optimizer's pass over all the variables, in one launch, or two when it clips by norm. It ends the step. */
#pragma once

#include "engine/devices/cuda/module/kernels/sums.cuh"
#include "engine/graph/update_formulas.h"

namespace {

__device__ Step step_for(const StreamState *state, const UpdateSpan &span) {
    StepCoefficients coefficients = variable_coefficients(&state->arguments->settings, &span.options);
    return step_in_real(&coefficients);
}

/* Measures the gradient's norm. If it `settles`, it also stores the gradient that it has measured. */
__global__ void __launch_bounds__(THREADS)
    clip_kernel(GpuUpdate of, bool settles, StreamState *state, Tiling tiling, PartialSums partials) {
    Pair<double> squares = {0, 0};
    for (const UpdateSpan *span = of.spans + blockIdx.y; span < of.spans + of.span_count; span += gridDim.y) {
        Step step = step_for(state, *span);
        for (int64_t at = span->offset + threadIdx.x; at < span->offset + span->count; at += THREADS) {
            double gradient = step_gradient(step, ((const real *)of.gradient)[at], ((const real *)of.weights)[at]);
            if (settles) ((real *)of.gradient)[at] = (real)gradient;
            squares.first += gradient * gradient;
        }
    }
    if (add_in_grid(tiling, partials, squares)) state->gradient_scale = clipping_scale(squares.first, of.clip_norm);
}

__device__ Tensor flat(const void *buffer) {
    return (const real *)buffer;
}

/* Returns this thread's share of the penalty, and how many of its elements end beyond the limit. */
template <int N>
__device__ Pair<double> update_span(const GpuUpdate &of, const UpdateSpan span, RuleFormula formula, Step step) {
    real magnitudes = 0, squares = 0, anchor_squares = 0, largest = 0;
    for (int64_t at = span.offset + threadIdx.x * N; at < span.offset + span.count; at += THREADS * N) {
        Vector<N> weights = flat(of.weights).load<N>(at), gradients = flat(of.gradient).load<N>(at);
        Vector<N> anchors = of.anchor ? flat(of.anchor).load<N>(at) : weights, states[RULE_MAX_STATES];
#pragma unroll
        for (int state = 0; state < RULE_MAX_STATES; state++)
            states[state] = flat(of.states[state]).load_or<N>(at, 0);
#pragma unroll
        for (int i = 0; i < N; i++) {
            real weight = weights[i], gradient = step_gradient(step, gradients[i], weight);
            real delta = rule_delta(formula, step, gradient, &states[0][i], &states[1][i], &states[2][i]);
            magnitudes += real_abs(weight);
            squares += weight * weight;
            anchor_squares += (weight - anchors[i]) * (weight - anchors[i]);
            weights[i] = weight = step_weight(step, weight, delta, anchors[i]);
            if (real_abs(weight) > largest || weight != weight) largest = real_abs(weight);
        }
        flat(of.weights).store(at, weights);
#pragma unroll
        for (int state = 0; state < RULE_MAX_STATES; state++)
            if (of.states[state]) flat(of.states[state]).store(at, states[state]);
    }
    WeightSums sums = {magnitudes, squares, anchor_squares};
    return {options_have_penalty(&span.options) ? options_penalty(&span.options, sums) : 0,
            (double)largest <= span.limit ? 0.0 : 1.0};
}

/* The state changes only in the last block to finish, when all the others have read it. */
__global__ void __launch_bounds__(THREADS)
    update_kernel(GpuUpdate of, bool is_clipped, StreamState *state, Tiling tiling, PartialSums partials) {
    const ChunkArguments *arguments = state->arguments;
    bool moves = !state->has_diverged && fabs(state->loss) < INFINITY;
    Pair<double> sums = {0, 0};
    for (int number = blockIdx.y; moves && number < of.span_count; number += gridDim.y) {
        Step step = step_for(state, of.spans[number]);
        if (is_clipped) step.gradient_scale = (real)state->gradient_scale;
        /* A short span is better shared among all the threads. */
        int64_t count = of.spans[number].count;
        sums += BY_VECTORS(count < THREADS * VECTOR ? 1 : count, update_span, of, of.spans[number],
                           arguments->settings.formula, step);
    }
    if (!add_in_grid(tiling, partials, sums)) return;
    *arguments->outcome = {arguments->settings.coefficients.rate, arguments->settings.is_at_restart, state->loss,
                           sums.first, sums.second > 0};
    state->has_diverged = !moves || sums.second > 0;
    state->loss = 0;
    state->arguments = arguments->next;
}

Tiling tile_spans(const GpuUpdate &of) {
    return Tiling((int64_t)of.span_count * THREADS, 1, 1, BLOCKS_TO_FILL_A_GPU);
}

void settle(GpuContext &context, const GpuUpdate &of) {
    scratch_reset(context);
    Tiling tiling = tile_spans(of);
    launch(context, clip_kernel, tiling.grid(), THREADS, of, true, context.state, tiling, PartialSums(context, tiling));
}

void update(GpuContext &context, const GpuUpdate &of, bool is_settled) {
    scratch_reset(context);
    Tiling tiling = tile_spans(of);
    PartialSums partials(context, tiling);
    bool is_clipped = of.clip_norm < INFINITY;
    if (is_clipped && !is_settled)
        launch(context, clip_kernel, tiling.grid(), THREADS, of, false, context.state, tiling, partials);
    launch(context, update_kernel, tiling.grid(), THREADS, of, is_clipped, context.state, tiling, partials);
}

void next_chunk(GpuContext &context) {
    StreamState *state = context.state;
    for_each(context, 1, [=] __device__(int64_t) { state->arguments = state->arguments->next; });
}

} // namespace
