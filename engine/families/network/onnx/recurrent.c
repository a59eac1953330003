/* The recurrent cells, as ONNX's RNN, LSTM and GRU.
 *
 * Those know only of padding at the end of a sequence, while a mask may skip any step. So the steps that count are
 * moved to the front, and afterwards each step looks up the state after as many as had counted by then. */
#include "engine/families/network/onnx/translation.h"

#include <assert.h>

enum { TIME_AXIS = 1 };

static const struct {
    const char *op_type;
    Integers gates; /* ours, in ONNX's order */
} CELLS[] = {
    [CELL_SIMPLE] = {"RNN", {1, {0}}},
    [CELL_LSTM] = {"LSTM", {4, {0, 3, 1, 2}}},
    [CELL_GRU] = {"GRU", {3, {0, 1, 2}}},
};

typedef struct {
    Translation *translation;
    const Op *op;
    const Op *projection; /* the product that feeds the op, which ONNX's operators include */
    CellKind cell;
    int64_t steps, units;
} Sequence;

/* From our [rows, gates·units] to ONNX's [1, gates·units, rows]. A bias is one row. */
static OnnxValue *by_gate(const Sequence *sequence, const Value *weights) {
    Integers gates = CELLS[sequence->cell].gates;
    OnnxValue *x =
        onnx_reshape(onnx_value_of(sequence->translation, weights), INTEGERS(-1, gates.count, sequence->units));
    x = onnx_transpose(x, INTEGERS(1, 2, 0));
    x = ONNX("Gather", x, onnx_integers(x->graph, gates));
    return onnx_reshape(x, INTEGERS(1, gates.count * sequence->units, -1));
}

/* The input's bias and then the state's, which only a GRU has. */
static OnnxValue *biases(const Sequence *sequence) {
    const Value *of_input = sequence->projection->inputs[2], *of_state = sequence->op->inputs[2];
    if (!of_input) return NULL;
    OnnxValue *first = by_gate(sequence, of_input);
    OnnxValue *second = of_state ? by_gate(sequence, of_state) : onnx_scale(first, 0);
    return onnx_reshape(onnx_concatenate((OnnxValue *[]){first, second}, 2, 1), INTEGERS(1, -1));
}

/* From [N, steps, features] to the state after each step, [N, steps, units]. */
static OnnxValue *run_cell(const Sequence *sequence, OnnxValue *x) {
    OnnxValue *by_time = onnx_transpose(x, INTEGERS(1, 0, 2));
    OnnxValue *kernel = by_gate(sequence, sequence->projection->inputs[1]);
    OnnxValue *state_kernel = by_gate(sequence, sequence->op->inputs[1]);
    OnnxValue *states = ONNX(CELLS[sequence->cell].op_type, by_time, kernel, state_kernel, biases(sequence));
    onnx_with_integer(states, "hidden_size", sequence->units);
    if (sequence->cell == CELL_GRU) onnx_with_integer(states, "linear_before_reset", 1);
    return onnx_transpose(onnx_reshape(states, INTEGERS(sequence->steps, -1, sequence->units)), INTEGERS(1, 0, 2));
}

/* Each row's steps at its own indices, [N, steps, 1]. */
static OnnxValue *pick_steps(OnnxValue *x, OnnxValue *indices) {
    return onnx_with_integer(ONNX("GatherND", x, indices), "batch_dims", 1);
}

/* TopK keeps equals in their order, so on a mask of ones and zeros it is a stable partition. */
static OnnxValue *run_masked(const Sequence *sequence, OnnxValue *x, OnnxValue *mask) {
    OnnxValue *order = ONNX("TopK", mask, onnx_integers(x->graph, INTEGERS(sequence->steps)));
    onnx_with_integer(order, "axis", TIME_AXIS)->is_second_result = true;
    OnnxValue *from_zero = onnx_pad(run_cell(sequence, pick_steps(x, order)), INTEGERS(0, 1, 0, 0, 0, 0));
    OnnxValue *axis = onnx_integers(x->graph, INTEGERS(TIME_AXIS));
    axis->shape = (Shape){0};
    return pick_steps(from_zero, ONNX("CumSum", onnx_cast(mask, ONNX_INT64), axis));
}

static OnnxValue *reverse_time(OnnxValue *x) {
    OnnxValue *minus_one = onnx_integers(x->graph, INTEGERS(-1));
    OnnxValue *before_first = onnx_integers(x->graph, INTEGERS(INT64_MIN));
    return ONNX("Slice", x, minus_one, before_first, onnx_integers(x->graph, INTEGERS(TIME_AXIS)), minus_one);
}

OnnxValue *onnx_recurrent(Translation *translation, const Op *op) {
    Recurrence how = op->attributes.recurrence;
    Sequence sequence = {translation,
                         op,
                         op->inputs[0]->producer,
                         how.cell,
                         .steps = op->inputs[0]->shape.sizes[0],
                         .units = op->inputs[1]->shape.sizes[0]};
    assert(sequence.projection->kind == OP_MATMUL);
    OnnxValue *x = onnx_value_of(translation, sequence.projection->inputs[0]), *mask = NULL;
    if (op->inputs[3]) mask = onnx_reshape_rows(onnx_mask_of(translation, op->inputs[3]), SHAPE(sequence.steps, 1));
    if (how.runs_backwards) x = reverse_time(x);
    if (how.runs_backwards && mask) mask = reverse_time(mask);
    OnnxValue *y = mask ? run_masked(&sequence, x, mask) : run_cell(&sequence, x);
    if (!how.returns_sequences)
        return onnx_reshape_rows(onnx_slice(y, TIME_AXIS, sequence.steps - 1, 1), SHAPE(sequence.units));
    if (mask && how.zeroes_masked) y = ONNX("Mul", y, mask);
    return how.runs_backwards && how.keeps_time_order ? reverse_time(y) : y;
}
