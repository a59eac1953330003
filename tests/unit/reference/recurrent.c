/* Keras's cells: LSTM gates in the order i, f, c, o, and GRU gates in the order z, r, h with `reset_after`. */
#include "tests/unit/reference/reference.h"

#include <string.h>

typedef struct {
    int64_t units;
    double *h, *c;
    double *r; /* the recurrent half of each gate: h·kernel + bias */
} CellState;

static void advance(const Operands *operands, CellState state, const double *x) {
    CellKind cell = operands->op->attributes.recurrence.cell;
    const double *kernel = operands->inputs[1], *bias = operands->inputs[2];
    double *h = state.h, *c = state.c, *r = state.r;
    int64_t n = state.units, width = last_axis(operands->op->inputs[1]);
    for (int64_t gate = 0; gate < width; gate++) {
        r[gate] = bias ? bias[gate] : 0;
        for (int64_t unit = 0; unit < n; unit++)
            r[gate] += h[unit] * kernel[unit * width + gate];
    }
    for (int64_t u = 0; u < n; u++) {
        if (cell == CELL_LSTM) {
            c[u] = logistic(x[n + u] + r[n + u]) * c[u] + logistic(x[u] + r[u]) * tanh(x[2 * n + u] + r[2 * n + u]);
            h[u] = logistic(x[3 * n + u] + r[3 * n + u]) * tanh(c[u]);
        } else if (cell == CELL_GRU) {
            double update = logistic(x[u] + r[u]), reset = logistic(x[n + u] + r[n + u]);
            h[u] = update * h[u] + (1 - update) * tanh(x[2 * n + u] + reset * r[2 * n + u]);
        } else {
            h[u] = tanh(x[u] + r[u]);
        }
    }
}

void reference_recurrent(const Operands *operands) {
    const Value *projected = operands->op->inputs[0];
    Recurrence how = operands->op->attributes.recurrence;
    const double *mask = operands->inputs[3];
    int64_t steps = projected->shape.sizes[0], width = last_axis(projected), n = last_axis(operands->op->outputs[0]);
    for (int64_t row = 0; row < tensors_in(operands, projected); row++) {
        double *zeros = arena_alloc(&operands->evaluation->arena, (size_t)(2 * n + width), sizeof *zeros);
        CellState state = {n, zeros, zeros + n, zeros + 2 * n};
        for (int64_t step = 0; step < steps; step++) {
            int64_t time = how.runs_backwards ? steps - 1 - step : step;
            bool is_masked = mask && mask[row * steps + time] == 0;
            if (!is_masked) advance(operands, state, operands->inputs[0] + (row * steps + time) * width);
            int64_t place = how.returns_sequences ? row * steps + (how.keeps_time_order ? time : step) : row;
            if (!(is_masked && how.zeroes_masked)) memcpy(operands->y + place * n, state.h, (size_t)n * sizeof(double));
        }
    }
}
