/* Recurrent cells over whole sequences. The inputs come already projected, so a step is one product and the gates. */
#include "engine/devices/cpu/kernels/product.h"

/* One row at one step. An LSTM's memo is its cell state; a GRU's is the recurrent half of its candidate. */
typedef struct {
    int64_t units;
    real *gates, *memo;
    const real *before;
    const real *memo_before; /* zeros at the first step */
} Cell;

static void simple_forward(Cell cell, real *h) {
    VECTORISE
    for (int64_t u = 0; u < cell.units; u++)
        h[u] = cell.gates[u] = real_tanh(cell.gates[u]);
}

static void lstm_forward(Cell cell, real *h) {
    real *in = cell.gates, *forget = in + cell.units, *candidate = forget + cell.units, *out = candidate + cell.units;
    VECTORISE
    for (int64_t u = 0; u < cell.units; u++) {
        in[u] = real_sigmoid(in[u]);
        forget[u] = real_sigmoid(forget[u]);
        candidate[u] = real_tanh(candidate[u]);
        out[u] = real_sigmoid(out[u]);
        cell.memo[u] = forget[u] * cell.memo_before[u] + in[u] * candidate[u];
    }
    /* Apart, since it waits on all of the above. */
    VECTORISE
    for (int64_t u = 0; u < cell.units; u++)
        h[u] = out[u] * real_tanh(cell.memo[u]);
}

static void gru_forward(Cell cell, const real *product, real *h) {
    real *update = cell.gates, *reset = update + cell.units, *candidate = reset + cell.units;
    add_scaled(update, product, 1, 2 * cell.units);
    activate(ACTIVATION_SIGMOID, update, update, 2, cell.units);
    VECTORISE
    for (int64_t u = 0; u < cell.units; u++) {
        cell.memo[u] = product[2 * cell.units + u];
        candidate[u] = real_tanh(candidate[u] + reset[u] * cell.memo[u]);
        h[u] = candidate[u] + update[u] * (h[u] - candidate[u]);
    }
}

/* Each backward step leaves in `dh` the part of the gradient that bypasses the product. `dgates` may be the gates. */
static void simple_backward(Cell cell, real *dh, real *dgates) {
    VECTORISE
    for (int64_t u = 0; u < cell.units; u++) {
        dgates[u] = dh[u] * (1 - cell.gates[u] * cell.gates[u]);
        dh[u] = 0;
    }
}

static void lstm_backward(Cell cell, real *dh, real *dmemo, real *dgates) {
    int64_t n = cell.units;
    VECTORISE
    for (int64_t u = 0; u < n; u++) {
        real in = cell.gates[u], forget = cell.gates[n + u], candidate = cell.gates[2 * n + u],
             out = cell.gates[3 * n + u];
        real squashed = real_tanh(cell.memo[u]), dcell = dmemo[u] + dh[u] * out * (1 - squashed * squashed);
        dgates[u] = dcell * candidate * in * (1 - in);
        dgates[n + u] = dcell * cell.memo_before[u] * forget * (1 - forget);
        dgates[2 * n + u] = dcell * in * (1 - candidate * candidate);
        dgates[3 * n + u] = dh[u] * squashed * out * (1 - out);
        dmemo[u] = dcell * forget;
        dh[u] = 0;
    }
}

static void gru_backward(Cell cell, real *dh, real *dgates, real *dproduct) {
    int64_t n = cell.units;
    VECTORISE
    for (int64_t u = 0; u < n; u++) {
        real update = cell.gates[u], reset = cell.gates[n + u], candidate = cell.gates[2 * n + u];
        real dcandidate = dh[u] * (1 - update) * (1 - candidate * candidate);
        dproduct[u] = dgates[u] = dh[u] * (cell.before[u] - candidate) * update * (1 - update);
        dproduct[n + u] = dgates[n + u] = dcandidate * cell.memo[u] * reset * (1 - reset);
        dproduct[2 * n + u] = dcandidate * reset;
        dgates[2 * n + u] = dcandidate;
        dh[u] *= update;
    }
}

typedef struct {
    Recurrence how;
    int64_t rows, steps, units, width;
    real *gates, *before, *memo;
    const real *mask;
    real *state, *zeros, *room; /* h or dh for each row; one row of zeros; the packed kernel */
} Sequences;

static Sequences take_sequences(Call *call, bool is_gradient) {
    const Value *gates = call->op->inputs[0];
    Sequences all = {.how = call->op->attributes.recurrence,
                     .rows = tensors_of(call, gates),
                     .steps = gates->shape.sizes[0],
                     .width = width_of(gates)};
    all.units = all.width / cell_gate_count(all.how.cell);
    all.state = take_scratch(call, all.rows * all.units, sizeof(real));
    all.zeros = take_scratch(call, all.units, sizeof(real));
    all.room = take_scratch(call, is_gradient ? packed_count(all.width, all.units) : packed_count(all.units, all.width),
                            sizeof(real));
    if (is_sizing(call)) return all;
    zero_reals(all.state, all.rows * all.units);
    zero_reals(all.zeros, all.units);
    return all;
}

static int64_t time_of(const Sequences *all, int64_t step) {
    return all->how.runs_backwards ? all->steps - 1 - step : step;
}

static int64_t place_of(const Sequences *all, int64_t row, int64_t step) {
    return row * all->steps + time_of(all, step);
}

static bool is_masked(const Sequences *all, int64_t row, int64_t step) {
    return all->mask && all->mask[place_of(all, row, step)] == 0;
}

static Cell cell_at(const Sequences *all, int64_t row, int64_t step) {
    int64_t place = place_of(all, row, step);
    Cell cell = {all->units, all->gates + place * all->width, all->zeros, all->before + place * all->units, all->zeros};
    if (all->memo) cell.memo = all->memo + place * all->units;
    if (all->memo && step > 0) cell.memo_before = all->memo + place_of(all, row, step - 1) * all->units;
    return cell;
}

/* Where a step's h is in the output; -1 if it is not there. */
static int64_t output_offset(const Sequences *all, int64_t row, int64_t step) {
    if (!all->how.returns_sequences) return step == all->steps - 1 ? row * all->units : -1;
    if (all->how.zeroes_masked && is_masked(all, row, step)) return -1;
    return (all->how.keeps_time_order ? place_of(all, row, step) : row * all->steps + step) * all->units;
}

static void step_forward(const Sequences *all, int64_t row, int64_t step, const real *gru_product, real *y) {
    Cell cell = cell_at(all, row, step);
    real *h = all->state + row * all->units;
    copy_reals(all->before + place_of(all, row, step) * all->units, h, all->units);
    if (is_masked(all, row, step)) {
        if (all->memo) copy_reals(cell.memo, cell.memo_before, all->units);
    } else if (all->how.cell == CELL_LSTM) {
        lstm_forward(cell, h);
    } else if (all->how.cell == CELL_GRU) {
        gru_forward(cell, gru_product + row * all->width, h);
    } else {
        simple_forward(cell, h);
    }
    int64_t offset = output_offset(all, row, step);
    if (offset >= 0) copy_reals(y + offset, h, all->units);
}

KERNEL(recurrent) {
    Sequences all = take_sequences(call, false);
    bool is_gru = all.how.cell == CELL_GRU;
    real *gru_product = take_scratch(call, is_gru ? all.rows * all.width : 0, sizeof *gru_product);
    if (is_sizing(call)) return;
    all.mask = call->inputs[3];
    all.gates = call->outputs[1];
    all.before = call->outputs[2];
    all.memo = call->outputs[3];
    if (all.gates != call->inputs[0]) copy_reals(all.gates, call->inputs[0], all.rows * all.steps * all.width);
    real *y = all.mask ? begin_sum(call, 0) : call->outputs[0];
    const real *kernel = product_pack((Matrix){call->inputs[1], all.width, 1}, all.units, all.width, all.room);
    for (int64_t step = 0; step < all.steps; step++) {
        /* The first h is zero, so its product needs no depth. */
        Product product =
            product_of((Matrix){all.state, all.units, 1}, all.rows, step ? all.units : 0, all.width, gru_product);
        product.bias = call->inputs[2];
        if (!is_gru) {
            product.c = all.gates + time_of(&all, step) * all.width;
            product.c_row_stride = all.steps * all.width;
            product.adds = true;
        }
        product_run_packed(&product, kernel);
        for (int64_t row = 0; row < all.rows; row++)
            step_forward(&all, row, step, gru_product, y);
    }
}

typedef struct {
    const real *dy;
    real *dgates, *dproduct, *dmemo;
} Gradients;

static void step_backward(const Sequences *all, int64_t row, int64_t step, const Gradients *gradients) {
    Cell cell = cell_at(all, row, step);
    int64_t offset = output_offset(all, row, step), at = place_of(all, row, step) * all->width;
    real *dh = all->state + row * all->units, *dgates = gradients->dgates + at;
    if (offset >= 0) add_scaled(dh, gradients->dy + offset, 1, all->units);
    if (is_masked(all, row, step)) {
        zero_reals(dgates, all->width);
        zero_reals(gradients->dproduct + at, all->width);
    } else if (all->how.cell == CELL_LSTM) {
        lstm_backward(cell, dh, gradients->dmemo + row * all->units, dgates);
    } else if (all->how.cell == CELL_GRU) {
        gru_backward(cell, dh, dgates, gradients->dproduct + at);
    } else {
        simple_backward(cell, dh, dgates);
    }
}

KERNEL(recurrent_grad) {
    Sequences all = take_sequences(call, true);
    real *dmemo = take_scratch(call, all.rows * all.units, sizeof *dmemo);
    if (is_sizing(call)) return;
    all.gates = (real *)call->inputs[0];
    all.before = (real *)call->inputs[3];
    all.memo = (real *)call->inputs[4];
    all.mask = call->inputs[5];
    zero_reals(dmemo, all.rows * all.units);
    Gradients gradients = {call->inputs[2], call->outputs[0], call->outputs[call->outputs[1] ? 1 : 0], dmemo};
    const real *kernel = product_pack((Matrix){call->inputs[1], 1, all.width}, all.width, all.units, all.room);
    for (int64_t step = all.steps - 1; step >= 0; step--) {
        for (int64_t row = 0; row < all.rows; row++)
            step_backward(&all, row, step, &gradients);
        Matrix dproduct = {gradients.dproduct + time_of(&all, step) * all.width, all.steps * all.width, 1};
        Product product = product_of(dproduct, all.rows, all.width, all.units, all.state);
        product.adds = true;
        if (step > 0) product_run_packed(&product, kernel);
    }
}
