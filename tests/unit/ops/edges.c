#include "tests/unit/ops/edges.h"

#include "engine/graph/executor.h"
#include "engine/graph/ops.h"
#include "engine/graph/passes.h"
#include "tests/unit/unit.h"

enum { MOST_ELEMENTS = 1024 };

/* A graph of one input and one variable, with room for its buffers. */
typedef struct Bench {
    const Device *device;
    Arena arena;
    VariableTable table;
    Graph graph;
    Value *x, *variable;
    double variables[MOST_ELEMENTS], gradient[MOST_ELEMENTS], results[MOST_ELEMENTS];
} Bench;

void check_edge_case(const EdgeCase *edge_case, const Device *device, ElementType type) {
    Bench bench = {device, .table.type = type};
    bench.graph = (Graph){&bench.arena, &bench.table};
    variables_add(&bench.table, &bench.arena,
                  (Variable){"ones", VARIABLE_WEIGHT, edge_case->variable, .is_trainable = true});
    for (int64_t i = 0; i < shape_count(edge_case->variable); i++)
        element_set(type, bench.variables, i, 1);
    bench.x = graph_input(&bench.graph, 0, edge_case->input, false);
    bench.variable = graph_variable(&bench.graph, 0);
    edge_case->check(&bench);
    arena_free(&bench.arena);
}

/* With no result, it gives the loss and its gradient. */
static double run(Bench *bench, const Value *result, Source source, int64_t rows) {
    Error error = {0};
    graph_fuse_activations(&bench->graph, result);
    if (!result) graph_differentiate(&bench->graph);
    SCOPED_ARENA arena = {0};
    Team *team = team_create_in(&arena, 1, &error);
    FlatBuffer *variables = flat_wrap(bench->device, &bench->table, bench->variables, &arena, &error);
    Executor *executor =
        executor_create(plan_create(&bench->graph, bench->device, result, rows), team, variables, &arena, &error);
    assert_no_error(&error);
    double loss =
        executor_run(executor, &(Pass){&source, {.count = rows}, 1, .results = result ? bench->results : NULL});
    if (!result)
        memcpy(bench->gradient, flat_read(executor_gradient(executor, 0)), (size_t)variables_bytes(&bench->table));
    return loss;
}

static Source doubles(const double *elements) {
    return (Source){ELEMENT_FLOAT64, elements, 1};
}

static void assert_results(const Bench *bench, const double *expected, int count) {
    for (int i = 0; i < count; i++)
        assert_near(bench->results[i], expected[i], 1e-6);
}

static void check_sources(Bench *bench) {
    run(bench, bench->x, (Source){ELEMENT_UINT8, (uint8_t[]){0, 51, 204, 255}, 1.0 / 255}, 2);
    assert_results(bench, (double[]){0, 0.2, 0.8, 1}, 4);
    run(bench, bench->x, (Source){ELEMENT_INT32, (int32_t[]){-7, 0, 1 << 24, 3}, 1}, 2);
    assert_results(bench, (double[]){-7, 0, 1 << 24, 3}, 4);
    run(bench, bench->x, (Source){ELEMENT_FLOAT32, (float[]){NAN, 1.5f, INFINITY, -INFINITY}, 1, true}, 2);
    assert_results(bench, (double[]){0, 1.5, 0, 0}, 4);
    run(bench, bench->x, (Source){ELEMENT_FLOAT64, (double[]){-2, NAN, 0.25, INFINITY}, 2, true}, 2);
    assert_results(bench, (double[]){-4, 0, 0.5, 0}, 4);
}

/* Whatever the variables' type, an op computes in that of its own operands. */
static void check_own_types(Bench *bench) {
    Source source = doubles((double[]){1 + 0x1p-40});
    run(bench, op_scale(&bench->graph, op_read_as(&bench->graph, bench->x, ELEMENT_FLOAT64), 2), source, 1);
    assert_near(bench->results[0], 2 + 0x1p-39, 0);
    run(bench, op_scale(&bench->graph, op_read_as(&bench->graph, bench->x, ELEMENT_FLOAT32), 2), source, 1);
    assert_near(bench->results[0], 2, 0);
}

static void check_ids(Bench *bench) {
    /* No float32 is 2²⁴ + 1. */
    Source large = {ELEMENT_INT32, (int32_t[]){(1 << 24) + 1}, 1};
    run(bench, op_read_as(&bench->graph, bench->x, ELEMENT_INT32), large, 1);
    assert_near(bench->results[0], (1 << 24) + 1, 0);
    Value *y = op_embed(&bench->graph, bench->x, bench->variable);
    run(bench, y, doubles((double[]){0, 2.9, 3, -0.5, 1e300, -1e300, NAN}), 7);
    assert_results(bench, (double[]){1, 1, 0, 0, 0, 0, 0}, 7);
    run(bench, y, (Source){ELEMENT_FLOAT64, (double[]){NAN, 4, 6}, 0.5, true}, 3);
    assert_results(bench, (double[]){1, 1, 0}, 3);
}

static Window over_four_cells(void) {
    WindowAxis one = {.input = 1, .output = 1, .size = 1, .stride = 1, .dilation = 1};
    return (Window){{one, one, {.input = 4, .output = 1, .size = 4, .stride = 1, .dilation = 1}}, 1};
}

/* The cells are 0 and three times 2, and the target is 0: so the loss is 2, and so is its slope. */
static void check_ties(Bench *bench) {
    Graph *graph = &bench->graph;
    element_set(bench->table.type, bench->variables, 0, 0);
    Value *cells = op_reshape(graph, op_matmul(graph, bench->x, NULL, bench->variable, NULL), SHAPE(4, 1));
    Value *top = op_reshape(graph, op_max_pool(graph, op_scale(graph, cells, 2), over_four_cells()), SHAPE(1));
    op_loss(graph, LOSS_SQUARED, top, op_scale(graph, bench->x, 0), NULL);
    assert_near(run(bench, NULL, doubles((double[]){1}), 1), 2, 0);
    for (int i = 0; i < 4; i++)
        assert_near(element_get(bench->table.type, bench->gradient, i), i == 1 ? 4 : 0, 0);
}

static void check_nan_in_relu(Bench *bench) {
    Graph *graph = &bench->graph;
    Value *y = op_activation(graph, op_matmul(graph, bench->x, NULL, bench->variable, NULL), ACTIVATION_RELU);
    y = op_activation(graph, op_add(graph, y, y), ACTIVATION_RELU);
    Normalization by = {.variance = graph_constant(graph, SHAPE(9), (double[]){4, 4, 4, 4, 4, 4, 4, 4, 4})};
    run(bench, op_activation(graph, op_normalize(graph, y, by), ACTIVATION_RELU), doubles((double[]){3, -3, NAN}), 3);
    for (int i = 0; i < 9; i++)
        assert_true(bench->results[i] == 3 && bench->results[9 + i] == 0 && isnan(bench->results[18 + i]));
}

/* Each row has its NaN in another cell, and in another channel. */
static void check_nan_in_max_pool(Bench *bench) {
    enum { CELLS = 4, CHANNELS = 19 };
    double x[CELLS][CELLS][CHANNELS] = {0};
    for (size_t row = 0; row < CELLS; row++)
        x[row][row][6 * row] = NAN;
    run(bench, op_max_pool(&bench->graph, bench->x, over_four_cells()), doubles((double *)x), CELLS);
    for (int i = 0; i < CELLS * CHANNELS; i++)
        assert_true(i % CHANNELS == 6 * (i / CHANNELS) ? isnan(bench->results[i]) : bench->results[i] == 0);
}

/* The NaN is in the middle of a row that is too wide for the kernel of narrow ones. */
static void check_nan_in_activations(Bench *bench) {
    static const Activation ALL[] = {ACTIVATION_RELU,    ACTIVATION_LEAKY_RELU, ACTIVATION_ELU,
                                     ACTIVATION_GELU,    ACTIVATION_SILU,       ACTIVATION_TANH,
                                     ACTIVATION_SIGMOID, ACTIVATION_SOFTPLUS,   ACTIVATION_SOFTMAX};
    Value *y = bench->x;
    for (size_t i = 0; i < COUNT_OF(ALL); i++)
        y = op_activation(&bench->graph, y, ALL[i]);
    run(bench, y, doubles((double[70]){[33] = NAN}), 1);
    for (int i = 0; i < 70; i++)
        assert_true(isnan(bench->results[i]));
}

static void check_softmax(Bench *bench) {
    run(bench, op_activation(&bench->graph, bench->x, ACTIVATION_SOFTMAX),
        doubles((double[]){1e30, -1e30, 1e30, -1e4, -2e4, -3e4}), 2);
    assert_results(bench, (double[]){0.5, 0, 0.5, 1, 0, 0}, 6);
}

static void check_large_mean(Bench *bench) {
    double x[100], expected[100];
    for (int i = 0; i < 100; i++) {
        x[i] = 1e5 + (i % 2 ? 0.5 : -0.5);
        expected[i] = i % 2 ? 2 : 0;
    }
    Value *ones = bench->variable;
    run(bench, op_batch_norm(&bench->graph, bench->x, (Normalization){ones, ones, ones, ones}, 0), doubles(x), 100);
    assert_results(bench, expected, 100);
}

static void check_dropout(Bench *bench) {
    double ones[MOST_ELEMENTS], mean = 0, both = 0;
    for (int i = 0; i < MOST_ELEMENTS; i++)
        ones[i] = 1;
    run(bench, op_dropout(&bench->graph, op_dropout(&bench->graph, bench->x, 0.25), 0.25), doubles(ones), 32);
    for (int i = 0; i < MOST_ELEMENTS; i++) {
        mean += bench->results[i] / MOST_ELEMENTS;
        both += bench->results[i] * bench->results[(i + 32) % MOST_ELEMENTS] / MOST_ELEMENTS;
    }
    /* One mask for both ops would give a mean of 4/3, and one for all rows a product of 16/9. */
    assert_near(mean, 1, 0.1);
    assert_near(both, 1, 0.2);
}

const EdgeCase EDGE_CASES[] = {
    {"sources are converted and scaled and their gaps are zero", {1, {2}}, {1, {1}}, check_sources},
    {"each value has its own type", {1, {1}}, {1, {1}}, check_own_types},
    {"ids are integers, and those outside the table give zeros", {1, {1}}, {2, {3, 1}}, check_ids},
    {"of equal cells the first wins a max pool", {1, {1}}, {2, {1, 4}}, check_ties},
    {"a fused relu does not hide a nan", {1, {1}}, {2, {1, 9}}, check_nan_in_relu},
    {"a max pool does not hide a nan", {2, {4, 19}}, {1, {1}}, check_nan_in_max_pool},
    {"no activation hides a nan", {1, {70}}, {1, {1}}, check_nan_in_activations},
    {"a softmax of huge logits", {1, {3}}, {1, {1}}, check_softmax},
    {"a large mean does not swamp a batch variance", {1, {1}}, {1, {1}}, check_large_mean},
    {"dropout keeps the mean with a mask for each op and row", {1, {32}}, {1, {1}}, check_dropout},
};
const size_t EDGE_CASE_COUNT = COUNT_OF(EDGE_CASES);
