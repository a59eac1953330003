/* Recurrent cells, on every device: where a row's step lies in the operands, and what a cell does to one unit.
 *
 * The cells are Keras's, with its order of gates, and its GRU that applies the reset gate after the product. A step's
 * gates are [gates, units], so one unit's lie `units` apart. A backward formula gives the gradient by the gates' sums,
 * before their activations. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/graph/real_math.h"

/* The sizes of OP_RECURRENT or its gradient, whose first input is [rows, steps, width]. Steps count in the order in
 * which they run. */
typedef struct {
    Recurrence how;
    int64_t rows, steps, units, width;
    const real *mask; /* [rows, steps]; may be NULL */
} Sequences;

static inline Sequences sequences_of(const Op *op, int64_t rows, const void *mask) {
    Recurrence how = op->attributes.recurrence;
    int64_t steps = op->inputs[0]->shape.sizes[0], width = shape_last(op->inputs[0]->shape);
    return (Sequences){how, rows, steps, width / cell_gate_count(how.cell), width, (const real *)mask};
}

/* In [rows, steps]. */
FORMULA int64_t step_place(const Sequences *all, int64_t row, int64_t step) {
    return row * all->steps + (all->how.runs_backwards ? all->steps - 1 - step : step);
}

FORMULA bool step_is_masked(const Sequences *all, int64_t row, int64_t step) {
    return all->mask && all->mask[step_place(all, row, step)] == 0;
}

/* Whether the output has zeros in place of the step's h. */
FORMULA bool step_is_zeroed(const Sequences *all, int64_t row, int64_t step) {
    return all->how.returns_sequences && all->how.zeroes_masked && step_is_masked(all, row, step);
}

/* Where the step's h is in the output; −1 if it is not there. */
FORMULA int64_t step_output_offset(const Sequences *all, int64_t row, int64_t step) {
    if (!all->how.returns_sequences) return step == all->steps - 1 ? row * all->units : -1;
    return (all->how.keeps_time_order ? step_place(all, row, step) : row * all->steps + step) * all->units;
}

/* h = tanh(sum) */
FORMULA real simple_backward(real h, real dh) {
    return dh * (1 - h * h);
}

typedef struct {
    real input, forget, candidate, output;
} LstmGates;

FORMULA LstmGates lstm_load(const real *gates, int64_t units) {
    return (LstmGates){gates[0], gates[units], gates[2 * units], gates[3 * units]};
}

/* Activates the gates' sums, and stores them too. */
FORMULA LstmGates lstm_activate(LstmGates sums, real *gates, int64_t units) {
    return (LstmGates){gates[0] = real_sigmoid(sums.input), gates[units] = real_sigmoid(sums.forget),
                       gates[2 * units] = real_tanh(sums.candidate), gates[3 * units] = real_sigmoid(sums.output)};
}

FORMULA real lstm_cell(LstmGates gates, real cell_before) {
    return gates.forget * cell_before + gates.input * gates.candidate;
}

FORMULA real lstm_hidden(LstmGates gates, real cell) {
    return gates.output * real_tanh(cell);
}

/* Returns the gradient by the cell state before the step, given that by the one after. `dgates` may be the gates. */
FORMULA real lstm_backward(const real *gates, int64_t units, real cell_before, real cell, real dh, real dcell,
                           real *dgates) {
    real input = gates[0], forget = gates[units], candidate = gates[2 * units], output = gates[3 * units];
    real squashed = real_tanh(cell);
    dcell += dh * output * (1 - squashed * squashed);
    dgates[0] = dcell * candidate * input * (1 - input);
    dgates[units] = dcell * cell_before * forget * (1 - forget);
    dgates[2 * units] = dcell * input * (1 - candidate * candidate);
    dgates[3 * units] = dh * squashed * output * (1 - output);
    return dcell * forget;
}

/* Given the two activated gates, and the candidate's sum as its parts from x and from h, stores the candidate and
 * returns the new h. */
FORMULA real gru_forward(real update, real reset, real from_x, real from_h, real h_before, real *candidate) {
    real value = *candidate = real_tanh(from_x + reset * from_h);
    return value + update * (h_before - value);
}

/* Returns the part of the gradient by h_before that bypasses the product h_before·kernel. `dproduct` gets the gradient
 * by that product. `dgates` may be the gates. */
FORMULA real gru_backward(const real *gates, int64_t units, real from_h, real h_before, real dh, real *dgates,
                          real *dproduct) {
    real update = gates[0], reset = gates[units], candidate = gates[2 * units];
    real dcandidate = dh * (1 - update) * (1 - candidate * candidate);
    dproduct[0] = dgates[0] = dh * (h_before - candidate) * update * (1 - update);
    dproduct[units] = dgates[units] = dcandidate * from_h * reset * (1 - reset);
    dproduct[2 * units] = dcandidate * reset;
    dgates[2 * units] = dcandidate;
    return dh * update;
}
