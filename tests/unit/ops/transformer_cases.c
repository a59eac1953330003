#include "tests/unit/ops/transformer_cases.h"

#include "engine/graph/transformer_ops.h"

#define ANY(least, most) draw_between(&trial->choices, least, most)
#define ONE_OF(...) DRAW_ONE_OF(&trial->choices, __VA_ARGS__)

/* Lengths and widths lie around those of vectors, panels and blocks of queries. */
Value *attention_case(Trial *trial) {
    trial->rows = ANY(1, 4);
    Attention how = {ANY(1, 3), trial->number % 3 == 0};
    int64_t width = how.heads * ONE_OF(1, 3, 8, 16, 17, 66), queries = ONE_OF(1, 2, 7, 16, 50);
    int64_t keys = trial->number % 4 < 2 ? queries : ONE_OF(1, 3, 17, 67);
    Value *q = trial_rows(trial, SHAPE(queries, width)), *k = trial_rows(trial, SHAPE(keys, width));
    Value *v = trial_rows(trial, SHAPE(keys, width));
    return op_attention(&trial->graph, q, k, v, trial->number % 2 ? trial_integers(trial, SHAPE(keys), 0, 1) : NULL,
                        how);
}

Value *repeat_case(Trial *trial) {
    trial->rows = ONE_OF(1, 5, 40);
    int64_t steps = ANY(2, 5), width = ONE_OF(1, 7, 33), table_steps[] = {1, steps, steps + 2};
    Value *x = trial_rows(trial, SHAPE(steps, width));
    Value *table = trial_variable(trial, SHAPE(table_steps[trial->number % 3], width), 0, 1);
    return op_multiply(&trial->graph, x, op_repeat(&trial->graph, table, x, x->shape));
}

Value *unit_norm_case(Trial *trial) {
    trial->rows = ANY(1, 9);
    return op_unit_norm(&trial->graph, trial_rows(trial, SHAPE(1 + trial->number % 2, ONE_OF(3, 16, 70))));
}

static Value *dense(Trial *trial, Value *x, int64_t units) {
    Value *kernel = trial_kernel(trial, SHAPE(shape_last(x->shape), units));
    return op_matmul(&trial->graph, x, NULL, kernel, trial_bias(trial, units));
}

/* Rows of every length, some with gaps and some with nothing. */
static Value *padded_ids(Trial *trial, int64_t steps, int64_t most) {
    Value *ids = trial_integers(trial, SHAPE(steps), 0, most);
    for (int64_t row = 0; row < trial->rows; row++)
        for (int64_t step = draw_between(&trial->elements, 0, steps); step < steps; step++)
            trial->inputs[ids->slot][row * steps + step] = 0;
    return ids;
}

static Value *transformer_block(Trial *trial, Value *x, Value *mask) {
    Graph *graph = &trial->graph;
    int64_t width = shape_last(x->shape);
    Value *q = dense(trial, x, width), *k = dense(trial, x, width), *v = dense(trial, x, width);
    Value *mixed = op_attention(graph, q, k, v, mask, (Attention){2, trial->number % 5 == 4});
    x = op_add(graph, x, op_dropout(graph, op_scale(graph, mixed, 0.5), 0.2));
    Value *gamma = trial_variable(trial, SHAPE(width), 1, 0.3);
    x = op_layer_norm(graph, x, gamma, trial_variable(trial, SHAPE(width), 0, 0.5), 1e-3);
    Activation activation = trial->number % 2 ? ACTIVATION_GELU : ACTIVATION_TANH;
    Value *hidden = op_multiply(graph, x, op_activation(graph, dense(trial, x, width), activation));
    return op_add(graph, dense(trial, hidden, width), x);
}

/* The CPU packs the rows where the end ignores their padding, as the first two do, and must not where it does not. */
Value *padded_transformer_case(Trial *trial) {
    Graph *graph = &trial->graph;
    trial->rows = ANY(2, 9);
    int64_t steps = ANY(3, 20), width = ONE_OF(6, 32);
    Value *ids = padded_ids(trial, steps, 5), *x = op_embed(graph, ids, trial_variable(trial, SHAPE(6, width), 0, 1));
    x = op_add(graph, x, op_repeat(graph, trial_variable(trial, SHAPE(steps + 1, width), 0, 1), x, x->shape));
    x = transformer_block(trial, x, ids);
    WindowAxis one = {1, 1, 1, 1, 1};
    Window all_steps = {{one, one, {steps, 1, steps, 1, 1}}, 1};
    switch (trial->number % 6) {
    case 0: return op_average_pool(graph, x, ids, all_steps);
    case 1: return op_slice(graph, x, 0, 0, 1);
    case 2: return op_average_pool(graph, x, NULL, all_steps);
    case 3: return op_slice(graph, x, 0, steps - 1, 1);
    case 4: return dense(trial, op_reshape(graph, x, SHAPE(steps * width)), 2);
    default: return x;
    }
}
