/* Recurrent cells over whole sequences. The inputs come already projected, so a step is one product and the gates. */
#include "engine/devices/cpu/kernels/product.h"

#include "engine/graph/cell_formulas.h"

/* The operands of either direction. What is `saved` is an LSTM's cell state, or the part of a GRU's candidate that
 * comes from h. */
typedef struct {
    Sequences all;
    real *gates, *before, *saved; /* [rows, steps, width], and [rows, steps, units] for h before each step */
    real *state, *zeros, *room;   /* h or dh, [rows, units]; one row of zeros; the packed kernel */
} Layer;

static Layer take_layer(Call *call, const void *mask, bool is_gradient) {
    Sequences all = sequences_of(call->op, tensors_of(call, call->op->inputs[0]), mask);
    Layer layer = {all};
    layer.state = take_scratch(call, all.rows * all.units, sizeof(real));
    layer.zeros = take_scratch(call, all.units, sizeof(real));
    int64_t packed = is_gradient ? packed_count(all.width, all.units) : packed_count(all.units, all.width);
    layer.room = take_scratch(call, packed, sizeof(real));
    if (is_sizing(call)) return layer;
    zero_reals(layer.state, all.rows * all.units);
    zero_reals(layer.zeros, all.units);
    return layer;
}

/* Zeros before the first step, and for a cell that saves nothing. */
static real *saved_at(const Layer *layer, int64_t row, int64_t step) {
    if (!layer->saved || step < 0) return layer->zeros;
    return layer->saved + step_place(&layer->all, row, step) * layer->all.units;
}

/* The gates hold their sums, but for a GRU, whose product h·kernel is apart. */
static void step_forward(const Layer *layer, int64_t row, int64_t step, const real *gru_product, real *y) {
    const Sequences *all = &layer->all;
    int64_t n = all->units, place = step_place(all, row, step), offset = step_output_offset(all, row, step);
    real *gates = layer->gates + place * all->width, *h = layer->state + row * n;
    real *saved = saved_at(layer, row, step), *saved_before = saved_at(layer, row, step - 1);
    copy_reals(layer->before + place * n, h, n);
    if (step_is_masked(all, row, step)) {
        if (layer->saved) copy_reals(saved, saved_before, n);
    } else if (all->how.cell == CELL_LSTM) {
        VECTORISE
        for (int64_t u = 0; u < n; u++) {
            lstm_activate(lstm_load(gates + u, n), gates + u, n);
            saved[u] = lstm_cell(lstm_load(gates + u, n), saved_before[u]);
        }
        /* Apart, since it waits on all of the above. */
        VECTORISE
        for (int64_t u = 0; u < n; u++)
            h[u] = lstm_hidden(lstm_load(gates + u, n), saved[u]);
    } else if (all->how.cell == CELL_GRU) {
        const real *product = gru_product + row * all->width;
        add_scaled(gates, product, 1, 2 * n);
        activate(ACTIVATION_SIGMOID, gates, gates, 2, n);
        VECTORISE
        for (int64_t u = 0; u < n; u++) {
            saved[u] = product[2 * n + u];
            h[u] = gru_forward(gates[u], gates[n + u], gates[2 * n + u], saved[u], h[u], gates + 2 * n + u);
        }
    } else {
        VECTORISE
        for (int64_t u = 0; u < n; u++)
            h[u] = gates[u] = real_tanh(gates[u]);
    }
    if (offset >= 0) copy_reals(y + offset, step_is_zeroed(all, row, step) ? layer->zeros : h, n);
}

KERNEL(recurrent) {
    Layer layer = take_layer(call, call->inputs[3], false);
    Sequences all = layer.all;
    bool is_gru = all.how.cell == CELL_GRU;
    real *gru_product = take_scratch(call, is_gru ? all.rows * all.width : 0, sizeof *gru_product);
    if (is_sizing(call)) return;
    layer.gates = call->outputs[1];
    layer.before = call->outputs[2];
    layer.saved = call->outputs[3];
    if (layer.gates != call->inputs[0]) copy_reals(layer.gates, call->inputs[0], all.rows * all.steps * all.width);
    Packed kernel = product_pack(operand_of(call, call->inputs[1], all.width, 1), all.units, all.width, layer.room);
    for (int64_t step = 0; step < all.steps; step++) {
        /* The first h is zero, so its product needs no depth. */
        Product product =
            product_of((Matrix){layer.state, all.units, 1}, all.rows, step ? all.units : 0, all.width, gru_product);
        product.epilogue.bias = call->inputs[2];
        if (!is_gru) {
            product.c = layer.gates + step_place(&all, 0, step) * all.width;
            product.c_row_stride = all.steps * all.width;
            product.adds = true;
        }
        product_run_packed(&product, kernel);
        for (int64_t row = 0; row < all.rows; row++)
            step_forward(&layer, row, step, gru_product, call->outputs[0]);
    }
}

/* It leaves in the state the part of dh that bypasses the product. Only a GRU's `dproduct` is not its `dgates`. */
static void step_backward(const Layer *layer, int64_t row, int64_t step, const real *dy, real *dcell, real *dgates,
                          real *dproduct) {
    const Sequences *all = &layer->all;
    int64_t n = all->units, place = step_place(all, row, step), offset = step_output_offset(all, row, step);
    const real *gates = layer->gates + place * all->width, *before = layer->before + place * n;
    const real *saved = saved_at(layer, row, step), *saved_before = saved_at(layer, row, step - 1);
    real *dh = layer->state + row * n;
    dgates += place * all->width;
    dproduct += place * all->width;
    if (offset >= 0 && !step_is_zeroed(all, row, step)) add_scaled(dh, dy + offset, 1, n);
    if (step_is_masked(all, row, step)) {
        zero_reals(dgates, all->width);
        zero_reals(dproduct, all->width);
    } else if (all->how.cell == CELL_LSTM) {
        VECTORISE
        for (int64_t u = 0; u < n; u++) {
            dcell[u] = lstm_backward(gates + u, n, saved_before[u], saved[u], dh[u], dcell[u], dgates + u);
            dh[u] = 0;
        }
    } else if (all->how.cell == CELL_GRU) {
        VECTORISE
        for (int64_t u = 0; u < n; u++)
            dh[u] = gru_backward(gates + u, n, saved[u], before[u], dh[u], dgates + u, dproduct + u);
    } else {
        VECTORISE
        for (int64_t u = 0; u < n; u++) {
            dgates[u] = simple_backward(gates[u], dh[u]);
            dh[u] = 0;
        }
    }
}

KERNEL(recurrent_grad) {
    Layer layer = take_layer(call, call->inputs[5], true);
    Sequences all = layer.all;
    real *dcells = take_scratch(call, all.rows * all.units, sizeof *dcells);
    if (is_sizing(call)) return;
    layer.gates = (real *)call->inputs[0];
    layer.before = (real *)call->inputs[3];
    layer.saved = (real *)call->inputs[4];
    zero_reals(dcells, all.rows * all.units);
    real *dgates = call->outputs[0], *dproduct = call->outputs[1] ? call->outputs[1] : dgates;
    Packed kernel = product_pack(operand_of(call, call->inputs[1], 1, all.width), all.width, all.units, layer.room);
    for (int64_t step = all.steps - 1; step >= 0; step--) {
        for (int64_t row = 0; row < all.rows; row++)
            step_backward(&layer, row, step, call->inputs[2], dcells + row * all.units, dgates, dproduct);
        Matrix rows = {dproduct + step_place(&all, 0, step) * all.width, all.steps * all.width, 1};
        Product product = product_of(rows, all.rows, all.width, all.units, layer.state);
        product.adds = true;
        if (step > 0) product_run_packed(&product, kernel);
    }
}
