/* Plans: which ops they keep, where their values lie, and how they cut rows into chunks. */
#include "engine/devices/cpu/cpu.h"
#include "engine/graph/epilogues.h"
#include "engine/graph/op_traits.h"
#include "engine/graph/passes.h"
#include "engine/graph/plan.h"
#include "engine/graph/transformer_ops.h"
#include "tests/unit/ops/check.h"
#include "tests/unit/unit.h"

#include <limits.h>

enum { RANDOM_VALUES = 60, WIDTHS = 4 };

/* Values of a few widths, each made from earlier ones, so that lives nest and cross and gaps get split and joined. */
static Value *random_graph(Trial *trial) {
    Graph *graph = &trial->graph;
    Draws *draws = &trial->choices;
    trial->rows = draw_between(draws, 1, 40);
    Value *kernels[WIDTHS][WIDTHS], *values[RANDOM_VALUES];
    for (int from = 0; from < WIDTHS; from++)
        for (int to = 0; to < WIDTHS; to++)
            kernels[from][to] = trial_kernel(trial, SHAPE(1 + 10 * from, 1 + 10 * to));
    Value *ones = trial_variable(trial, SHAPE(31), 1, 0), *statistic = trial_statistic(trial, SHAPE(31), 1, 0);
    values[0] = trial_input(trial, SHAPE(11));
    for (int count = 1; count < RANDOM_VALUES; count++) {
        Value *a = values[draw_between(draws, size_max(0, count - 3), count - 1)],
              *b = values[draw_between(draws, 0, count - 1)];
        int64_t width = shape_last(a->shape), choice = draw_between(draws, 0, 5);
        Value *fitted = op_matmul(graph, b, NULL, kernels[shape_last(b->shape) / 10][width / 10], NULL);
        if (choice == 0)
            values[count] = op_activation(graph, a, DRAW_ONE_OF(draws, ACTIVATION_RELU, ACTIVATION_GELU));
        else if (choice == 1 && width == 31 && trial->number % 2)
            values[count] = op_batch_norm(graph, a, (Normalization){statistic, statistic, ones, ones}, 0.9);
        else if (choice <= 2)
            values[count] = op_matmul(graph, a, NULL, kernels[width / 10][draw_between(draws, 0, WIDTHS - 1)], NULL);
        else if (choice == 3)
            values[count] = op_reshape(graph, op_dropout(graph, op_reshape(graph, a, SHAPE(1, width)), 0.5), a->shape);
        else
            values[count] =
                (choice == 4 ? op_add : op_multiply)(graph, a, shape_equals(a->shape, b->shape) ? b : fitted);
    }
    return values[RANDOM_VALUES - 1];
}

/* From the op that writes a value to the last that needs it; and its bytes in the workspace. */
typedef struct {
    int first, last;
    int64_t begin, end;
} Life;

static bool is_in_workspace(const Value *value) {
    return value->role == VALUE_COMPUTED || value->role == VALUE_CONSTANT ||
           (value->role == VALUE_INPUT && !value->is_sparse);
}

static Life life_of(const Plan *plan, const Value *value) {
    Life life = {-1, -1, plan->offsets[value->id],
                 plan->offsets[value->id] + value_count(value, plan->capacity) * element_bytes(value->type)};
    bool lasts = value->role == VALUE_CONSTANT || (plan->result && plan->values[plan->result->id] == value);
    for (int position = 0; position < plan->op_count; position++) {
        const Op *op = plan->ops[position];
        for (int i = 0; i < OP_MAX_OUTPUTS; i++)
            if (op->outputs[i] == value) life.first = life.last = position;
        for (int i = 0; i < OP_MAX_INPUTS; i++) {
            if (!op->inputs[i] || plan->values[op->inputs[i]->id] != value) continue;
            life.last = position;
            lasts |= OP_TRAITS[op->kind].joins_lanes; /* a slower lane may still read it */
        }
    }
    if (lasts) life.last = INT_MAX;
    return life;
}

static bool hands_over(const Plan *plan, const Life *lives, int from, int to) {
    if (lives[from].last != lives[to].first || lives[from].begin != lives[to].begin) return false;
    const Op *op = plan->ops[lives[to].first];
    int output = OP_TRAITS[op->kind].in_place_output - 1;
    return output >= 0 && op->outputs[output]->id == to && plan->values[op->inputs[0]->id]->id == from;
}

static void check_places(const Plan *plan) {
    Life *lives = memory_alloc((size_t)plan->value_count, sizeof *lives);
    for (int id = 0; id < plan->value_count; id++) {
        const Value *value = plan->values[id];
        if (!value || value->id != id || !is_in_workspace(value)) continue;
        Life life = lives[id] = life_of(plan, value);
        assert_true(life.begin >= 0 && life.begin % CACHE_LINE == 0 && life.end <= plan->scratch_offset);
        assert_int_equal(life.first >= 0, value->role == VALUE_COMPUTED);
        for (int other = 0; other < id; other++) {
            bool share_time = life.first <= lives[other].last && lives[other].first <= life.last;
            bool share_bytes = life.begin < lives[other].end && lives[other].begin < life.end;
            if (share_time && share_bytes)
                assert_true(hands_over(plan, lives, other, id) || hands_over(plan, lives, id, other));
        }
    }
    for (int i = 0; i < plan->op_count; i++)
        assert_true(plan->scratch_offset + plan->device->scratch_bytes(plan->device, plan->ops[i], plan->capacity) <=
                    plan->workspace_bytes);
    free(lives);
}

static Plan *plan_of(Trial *trial, const Value *result, int64_t rows) {
    graph_fuse_activations(&trial->graph, result);
    if (!result) graph_differentiate(&trial->graph);
    return plan_create(&trial->graph, cpu_device(), result, rows);
}

static void check_plans_of(const OpCase *op_case) {
    for (int number = 0; number < op_case->trials; number++) {
        for (int is_forward = 0; is_forward < 2; is_forward++) {
            Trial trial;
            trial_build(&trial, op_case, (TrialSeed){number}, ELEMENT_FLOAT32);
            check_places(plan_of(&trial, is_forward ? trial.result : NULL, trial.rows));
            trial_free(&trial);
        }
    }
}

static void test_no_two_live_values_overlap(void **state) {
    (void)state;
    check_plans_of(&(OpCase){"random", random_graph, 100});
    for (size_t i = 0; i < OP_CASE_COUNT; i++)
        check_plans_of(&OP_CASES[i]);
}

static int count_ops(const Plan *plan, OpKind kind) {
    int count = 0;
    for (int i = 0; i < plan->op_count; i++)
        count += plan->ops[i]->kind == kind;
    return count;
}

/* Layers that share a kernel. The trial's number is how many. */
static Value *chain(Trial *trial) {
    trial->rows = 1;
    Value *x = trial_input(trial, SHAPE(16)), *kernel = trial_kernel(trial, SHAPE(16, 16));
    for (int layer = 0; layer < trial->number; layer++)
        x = op_activation(&trial->graph, op_matmul(&trial->graph, x, NULL, kernel, NULL), ACTIVATION_RELU);
    return x;
}

static void test_a_prediction_reuses_its_memory_and_needs_no_target(void **state) {
    (void)state;
    Trial trial;
    trial_build(&trial, &(OpCase){"chain", chain}, (TrialSeed){2000}, ELEMENT_FLOAT32);
    const Plan *plan = plan_of(&trial, trial.result, 10);
    assert_int_equal(plan->op_count, 2000);
    assert_in_range(plan->scratch_offset, 1, sizeof(float[3][10][16]));
    assert_true(feed_needs_slot(plan->needs, 0));
    assert_false(feed_needs_slot(plan->needs, 1));
    trial_free(&trial);
}

static void test_no_gradient_is_made_that_nothing_needs(void **state) {
    (void)state;
    for (int is_trainable = 0; is_trainable < 2; is_trainable++) {
        Trial trial;
        trial_build(&trial, &(OpCase){"chain", chain}, (TrialSeed){3}, ELEMENT_FLOAT32);
        trial.table.items[0].is_trainable = is_trainable;
        const Plan *plan = plan_of(&trial, NULL, 10);
        assert_int_equal(count_ops(plan, OP_MATMUL_KERNEL_GRAD), is_trainable ? 3 : 0);
        assert_int_equal(count_ops(plan, OP_MATMUL_INPUT_GRAD), is_trainable ? 2 : 0);
        assert_int_equal(count_ops(plan, OP_COLUMN_SUM), 0);
        trial_free(&trial);
    }
}

/* A ResNet's unit and then a transformer's, each with its residual. */
static Value *residual_units(Trial *trial) {
    Graph *graph = &trial->graph;
    trial->rows = 1;
    WindowAxis one = {1, 1, 1, 1, 1};
    Value *x = trial_input(trial, SHAPE(1, 16)), *vector = trial_statistic(trial, SHAPE(16), 1, 0);
    Value *y = op_convolve(graph, x, trial_kernel(trial, SHAPE(1, 16, 16)), NULL, (Window){{one, one, one}, 1});
    y = op_normalize(graph, y, (Normalization){vector, vector, vector, vector});
    x = op_activation(graph, op_add(graph, x, y), ACTIVATION_GELU);
    y = op_matmul(graph, x, NULL, trial_kernel(trial, SHAPE(16, 16)), vector);
    return op_add(graph, op_multiply(graph, y, op_repeat(graph, vector, y, y->shape)), x);
}

static void test_only_the_products_of_fused_units_touch_the_rows(void **state) {
    (void)state;
    Trial trial;
    trial_build(&trial, &(OpCase){"units", residual_units}, (TrialSeed){0}, ELEMENT_FLOAT32);
    graph_fuse_epilogues(&trial.graph, trial.result);
    const Plan *plan = plan_create(&trial.graph, cpu_device(), trial.result, 10);
    assert_int_equal(count_ops(plan, OP_CONVOLVE), 1);
    assert_int_equal(count_ops(plan, OP_MATMUL), 1);
    for (int i = 0; i < plan->op_count; i++)
        assert_int_equal(plan->ops[i]->outputs[0]->per_row,
                         plan->ops[i]->kind == OP_CONVOLVE || plan->ops[i]->kind == OP_MATMUL);
    trial_free(&trial);
}

/* Rows of 2^power elements that hold no data, and with `spans_rows` an op that looks across them. */
static Plan *plan_wide_rows(Trial *trial, int power, bool spans_rows, int64_t rows) {
    trial_build(trial, &(OpCase){"chain", chain}, (TrialSeed){1}, ELEMENT_FLOAT32);
    Value *x = op_scale(&trial->graph, graph_input(&trial->graph, 2, SHAPE(INT64_C(1) << (power - 4), 16), false), 2);
    Value *some = trial_statistic(trial, SHAPE(16), 1, 0);
    return plan_of(trial, spans_rows ? op_batch_norm(&trial->graph, x, (Normalization){some, some, some, some}, 0) : x,
                   rows);
}

static void test_chunks_bound_the_memory_unless_an_op_spans_the_rows(void **state) {
    (void)state;
    for (int power = 4; power <= 30; power++) {
        Trial trial;
        const Plan *plan = plan_wide_rows(&trial, power, false, 1000000);
        assert_false(plan->spans_rows);
        assert_in_range(plan->capacity, 1, 10000);
        assert_true(plan->capacity == 1 || plan->workspace_bytes <= 32 << 20);
        trial_free(&trial);
        plan = plan_wide_rows(&trial, power, true, 1000000);
        assert_true(plan->spans_rows);
        assert_int_equal(plan->capacity, 1000000);
        trial_free(&trial);
    }
}

static void test_a_size_past_all_memory_does_not_wrap(void **state) {
    (void)state;
    Trial trial;
    assert_int_equal(plan_wide_rows(&trial, 40, true, INT32_MAX)->workspace_bytes, SIZE_HUGE);
    trial_free(&trial);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_no_two_live_values_overlap),
        cmocka_unit_test(test_a_prediction_reuses_its_memory_and_needs_no_target),
        cmocka_unit_test(test_no_gradient_is_made_that_nothing_needs),
        cmocka_unit_test(test_only_the_products_of_fused_units_touch_the_rows),
        cmocka_unit_test(test_chunks_bound_the_memory_unless_an_op_spans_the_rows),
        cmocka_unit_test(test_a_size_past_all_memory_does_not_wrap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
