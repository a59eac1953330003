/* The optimizer's pass over all the variables, in one launch, or two when it clips by norm. It ends the step. */
#pragma once

#include "engine/devices/cuda/module/kernels/sums.cuh"
#include "engine/graph/update_formulas.h"

namespace {

__device__ Step step_for(const GpuLedger *ledger, const GpuPiece &piece) {
    StepCoefficients coefficients = treated_coefficients(&ledger->ticket->order, &piece.treatment);
    return step_in_real(&coefficients);
}

__global__ void __launch_bounds__(THREADS)
    clip_kernel(GpuUpdate of, GpuLedger *ledger, Tiling tiling, Meeting meeting) {
    Pair<double> squares = {0, 0};
    for (const GpuPiece *piece = of.pieces + blockIdx.y; piece < of.pieces + of.piece_count; piece += gridDim.y) {
        Step step = step_for(ledger, *piece);
        for (int64_t at = piece->offset + threadIdx.x; at < piece->offset + piece->count; at += THREADS) {
            double gradient = step_gradient(step, ((const real *)of.gradient)[at], ((const real *)of.weights)[at]);
            squares.first += gradient * gradient;
        }
    }
    if (add_in_grid(tiling, meeting, squares))
        ledger->gradient_scale = sqrt(squares.first) > of.clip_norm ? of.clip_norm / sqrt(squares.first) : 1;
}

/* Returns this thread's share of the penalty, and how many of its elements end beyond the limit. */
__device__ Pair<double> update_piece(const GpuUpdate &of, const GpuPiece piece, RuleFormula formula, Step step) {
    real *weights = (real *)of.weights, *first = (real *)of.states[0], *second = (real *)of.states[1],
         *third = (real *)of.states[2];
    real magnitudes = 0, squares = 0, anchor_squares = 0, largest = 0;
    for (int64_t at = piece.offset + threadIdx.x; at < piece.offset + piece.count; at += THREADS) {
        real weight = weights[at], anchor = of.anchor ? ((const real *)of.anchor)[at] : weight;
        real states[] = {first ? first[at] : 0, second ? second[at] : 0, third ? third[at] : 0};
        real gradient = step_gradient(step, ((const real *)of.gradient)[at], weight);
        real delta = rule_delta(formula, step, gradient, &states[0], &states[1], &states[2]);
        if (first) first[at] = states[0];
        if (second) second[at] = states[1];
        if (third) third[at] = states[2];
        magnitudes += real_abs(weight);
        squares += weight * weight;
        anchor_squares += (weight - anchor) * (weight - anchor);
        weights[at] = weight = step_weight(step, weight, delta, anchor);
        if (real_abs(weight) > largest || weight != weight) largest = real_abs(weight);
    }
    UpdateSums sums = {};
    sums.magnitudes = magnitudes;
    sums.squares = squares;
    sums.anchor_squares = anchor_squares;
    return {treatment_has_penalty(&piece.treatment) ? treatment_penalty(&piece.treatment, &sums) : 0,
            (double)largest <= piece.limit ? 0.0 : 1.0};
}

/* The ledger changes only in the last block to finish, when all the others have read it. */
__global__ void __launch_bounds__(THREADS)
    update_kernel(GpuUpdate of, bool is_clipped, GpuLedger *ledger, Tiling tiling, Meeting meeting) {
    const GpuTicket *ticket = ledger->ticket;
    bool moves = !ledger->has_diverged && fabs(ledger->loss) < INFINITY;
    Pair<double> sums = {0, 0};
    for (int number = blockIdx.y; moves && number < of.piece_count; number += gridDim.y) {
        Step step = step_for(ledger, of.pieces[number]);
        if (is_clipped) step.gradient_scale = (real)ledger->gradient_scale;
        sums += update_piece(of, of.pieces[number], ticket->order.formula, step);
    }
    if (!add_in_grid(tiling, meeting, sums)) return;
    *ticket->outcome = {ledger->loss, sums.first, ledger->raised_jitter, sums.second > 0};
    ledger->has_diverged = !moves || sums.second > 0;
    ledger->loss = 0;
    ledger->ticket = ticket->next;
}

void update(GpuContext *context, const GpuUpdate *of) {
    scratch_reset(*context);
    Tiling tiling((int64_t)of->piece_count * THREADS, 1, 1, BLOCKS_TO_FILL_A_GPU);
    Meeting meeting(*context, tiling);
    bool is_clipped = of->clip_norm < INFINITY;
    if (is_clipped) launch(*context, clip_kernel, tiling.grid(), THREADS, *of, context->ledger, tiling, meeting);
    launch(*context, update_kernel, tiling.grid(), THREADS, *of, is_clipped, context->ledger, tiling, meeting);
}

void pass_on(GpuContext *context) {
    GpuLedger *ledger = context->ledger;
    for_each(*context, 1, [=] __device__(int64_t) { ledger->ticket = ledger->ticket->next; });
}

} // namespace
