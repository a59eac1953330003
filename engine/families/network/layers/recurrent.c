/* The recurrent layers, and the two wrappers that work along time. */
#include "engine/families/network/layers/registry.h"

static const Field FIELDS[] = {
    INCLUDE(LAYER_FIELDS),
    {FIELD(LayerSpec, units), REQUIRED, "The width of its state.", BETWEEN(1, MOST_UNITS)},
    {FIELD(LayerSpec, return_sequences), "false", "Gives the state after every step, not just the last."},
    {FIELD(LayerSpec, go_backwards), "false", "Starts at the last step; a sequence comes out in that order too."},
    INCLUDE(KERNEL_FIELDS),
    INITIALIZER_FIELD(recurrent, "orthogonal"),
    REGULARIZER_FIELD(recurrent),
    {0},
};

static Recurrence recurrence_of(const LayerCall *call) {
    return (Recurrence){
        .cell = (CellKind)call->type->form,
        .returns_sequences = call->config->return_sequences,
        .runs_backwards = call->config->go_backwards,
    };
}

/* Row 0 of a GRU's bias goes with the input, and row 1 with the state. */
static Value *bias_row(Graph *graph, Value *bias, int row) {
    return op_reshape(graph, op_slice(graph, bias, 0, row, 1), SHAPE(shape_last(bias->shape)));
}

static Signal build_sequence(const LayerCall *call, Recurrence recurrence) {
    if (!layer_expects_rank(call, 2, "[steps, features]")) return (Signal){0};
    Graph *graph = call->graph;
    Signal x = call->inputs[0];
    int64_t units = call->config->units, width = cell_gate_count(recurrence.cell) * units;
    bool is_gru = recurrence.cell == CELL_GRU;
    Value *kernel, *bias, *state_bias = NULL;
    if (!layer_kernel_and_bias(call, SHAPE(shape_last(x.value->shape), width), is_gru ? SHAPE(2, width) : SHAPE(width),
                               &kernel, &bias))
        return (Signal){0};
    Value *state_kernel = layer_variable(call, "recurrent_kernel", VARIABLE_WEIGHT, SHAPE(units, width),
                                         call->config->recurrent_initializer, call->config->recurrent_regularizer);
    if (bias && recurrence.cell == CELL_LSTM && call->declared) {
        /* The forget gate starts open. */
        call->declared->items[bias->slot].ones_first = units;
        call->declared->items[bias->slot].ones_count = units;
    }
    if (bias && is_gru) {
        state_bias = bias_row(graph, bias, 1);
        bias = bias_row(graph, bias, 0);
    }
    Value *mask = x.mask && shape_equals(x.mask->shape, SHAPE(x.value->shape.sizes[0])) ? x.mask : NULL;
    Value *y =
        op_recurrent(graph, op_matmul(graph, x.value, NULL, kernel, bias), state_kernel, state_bias, mask, recurrence);
    return (Signal){y, .mask = recurrence.returns_sequences ? mask : NULL};
}

static Signal build_recurrent(const LayerCall *call) {
    return build_sequence(call, recurrence_of(call));
}

const LayerType SIMPLE_RNN_LAYER = {
    {"simple_rnn", FIELDS, "h = tanh(x·kernel + h·recurrent_kernel + bias)."},
    "SimpleRNN",
    build_recurrent,
    .form = CELL_SIMPLE,
    .is_recurrent = true,
};
const LayerType LSTM_LAYER = {
    {"lstm", FIELDS, "Long short-term memory, with its gates in the order i, f, c, o."},
    "LSTM",
    build_recurrent,
    .form = CELL_LSTM,
    .is_recurrent = true,
};
const LayerType GRU_LAYER = {
    {"gru", FIELDS, "A gated recurrent unit, in the order z, r, h, that resets after the product."},
    "GRU",
    build_recurrent,
    .form = CELL_GRU,
    .is_recurrent = true,
};

static Signal build_direction(const LayerCall *wrapper, bool is_backward) {
    const char *name =
        arena_format(wrapper->graph->arena, "%s/%s", wrapper->name, is_backward ? "backward" : "forward");
    LayerCall call = layer_wrapped_call(wrapper, name, wrapper->inputs);
    Recurrence recurrence = recurrence_of(&call);
    recurrence.runs_backwards ^= is_backward;
    recurrence.keeps_time_order = recurrence.zeroes_masked = true;
    return build_sequence(&call, recurrence);
}

static Value *merge_directions(const LayerCall *call, Value *forward, Value *backward) {
    switch (call->config->merge_mode) {
    case MERGE_CONCAT: return op_concatenate(call->graph, forward, backward, forward->shape.rank - 1);
    case MERGE_PRODUCT: return op_multiply(call->graph, forward, backward);
    case MERGE_SUM: return op_add(call->graph, forward, backward);
    default: return op_scale(call->graph, op_add(call->graph, forward, backward), 0.5);
    }
}

static Signal build_bidirectional(const LayerCall *call) {
    Signal forward = build_direction(call, false);
    if (!forward.value) return forward;
    return (Signal){merge_directions(call, forward.value, build_direction(call, true).value), .mask = forward.mask};
}

const LayerType BIDIRECTIONAL_LAYER = {
    {"bidirectional",
     TABLE(INCLUDE(LAYER_FIELDS),
           {VARIANT(LayerSpec, layer), REQUIRED, "The recurrent layer.", .variants = recurrent_layer_type_at,
            .tag = "type"},
           {FIELD(LayerSpec, merge_mode), "\"concat\"", "How the two outputs become one.",
            CHOICES("concat", "sum", "mul", "ave")}),
     "A recurrent layer in both directions, each with its own variables."},
    "Bidirectional",
    build_bidirectional,
    .is_wrapper = true,
};

/* The steps are folded into the rows, so the layer inside needs to know nothing of them. */
static Signal build_time_distributed(const LayerCall *wrapper) {
    Value *x = wrapper->inputs[0].value;
    if (x->shape.rank < 2) return layer_refuse(wrapper, "takes [steps, …], but gets %s", shape_text(x->shape).text);
    Shape step = {.rank = x->shape.rank - 1};
    memcpy(step.sizes, x->shape.sizes + 1, (size_t)step.rank * sizeof(int64_t));
    Signal folded = {op_view(wrapper->graph, x, x->shape.sizes[0], step)};
    LayerCall call = layer_wrapped_call(wrapper, wrapper->name, &folded);
    Value *y = call.type->build(&call).value;
    if (!y) return (Signal){0};
    if (y->shape.rank == SHAPE_MAX_RANK) return layer_refuse(wrapper, "would give more than %d axes", SHAPE_MAX_RANK);
    Shape sequence = {y->shape.rank + 1, {x->shape.sizes[0]}};
    memcpy(sequence.sizes + 1, y->shape.sizes, (size_t)y->shape.rank * sizeof(int64_t));
    return (Signal){op_view(wrapper->graph, y, 1, sequence), .mask = wrapper->inputs[0].mask};
}

const LayerType TIME_DISTRIBUTED_LAYER = {
    {"time_distributed",
     TABLE(INCLUDE(LAYER_FIELDS), {VARIANT(LayerSpec, layer), REQUIRED, "The layer for one step.",
                                   .variants = plain_layer_type_at, .tag = "type"}),
     "One layer, with the same variables, on every step."},
    "TimeDistributed",
    build_time_distributed,
    .is_wrapper = true,
};
