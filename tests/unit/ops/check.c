#include "tests/unit/ops/check.h"

#include "engine/graph/epilogues.h"
#include "engine/graph/executor.h"
#include "engine/graph/op_traits.h"
#include "engine/graph/passes.h"
#include "engine/graph/split.h"
#include "tests/unit/reference/reference.h"
#include "tests/unit/unit.h"

enum { MOST_LANES = 3, MOST_ATTEMPTS = 200, RANDOM_KEY = 77 };

/* A trial stays so far from every kink that neither a difference's step nor float32's rounding crosses one. */
static const double LEAST_MARGIN = 2e-5, DIFFERENCE_STEP = 1e-6;
/* What a device that rounds is allowed. */
static const double ROUNDINGS_IN_A_VALUE = 16, ROUNDINGS_IN_A_SLOPE = 32, CROSSINGS = 8;

typedef struct {
    const char *name;
    int lanes;
    int64_t chunks;
    bool is_listed; /* the rows are stored backwards, and named by a list */
    bool is_split;
} Layout;

static const Layout LAYOUTS[] = {
    {"one lane", 1, 1}, {"three lanes", MOST_LANES, 1, true}, {"chunks", 1, 3}, {"split", MOST_LANES, 1, true, true}};

/* What the reference gives. A slope is the loss's, along one random direction in one variable. */
typedef struct {
    TrialSeed seed;
    Trial trial;
    Evaluation evaluation;
    double *directions[TRIAL_MOST_OPERANDS], slopes[TRIAL_MOST_OPERANDS];
} Expectation;

static Evaluation evaluate(const Trial *trial, double *const *variables) {
    Evaluation evaluation = {.rows = trial->rows,
                             .random_key = RANDOM_KEY,
                             .loss_scale = 1 / (double)trial->rows,
                             .inputs = trial->inputs,
                             .variables = variables};
    reference_evaluate(&evaluation, &trial->graph);
    return evaluation;
}

static double loss_at(Trial *trial, int index, const double *direction, double distance) {
    double *variables[TRIAL_MOST_OPERANDS];
    memcpy(variables, trial->variables, sizeof variables);
    variables[index] = arena_alloc(&trial->arena, (size_t)trial->table.items[index].count, sizeof(double));
    for (int64_t i = 0; i < trial->table.items[index].count; i++)
        variables[index][i] = trial->variables[index][i] + distance * direction[i];
    Evaluation evaluation = evaluate(trial, variables);
    arena_free(&evaluation.arena);
    return evaluation.loss;
}

/* The direction is as large as the variable, and leaves out no element. */
static void measure_slope(Expectation *expected, int index) {
    Trial *trial = &expected->trial;
    int64_t count = trial->table.items[index].count;
    double *direction = arena_alloc(&trial->arena, (size_t)count, sizeof *direction), size = 0;
    for (int64_t i = 0; i < count; i++)
        size = fmax(size, fabs(trial->variables[index][i]) / 2);
    for (int64_t i = 0; i < count; i++)
        direction[i] = (draw_chance(&trial->elements, 0.5) ? size : -size) * (1 + draw_number(&trial->elements, 0.25));
    double rise =
        loss_at(trial, index, direction, DIFFERENCE_STEP) - loss_at(trial, index, direction, -DIFFERENCE_STEP);
    expected->directions[index] = direction;
    expected->slopes[index] = rise / (2 * DIFFERENCE_STEP);
}

static void expectation_free(Expectation *expected) {
    arena_free(&expected->evaluation.arena);
    trial_free(&expected->trial);
}

static void expect(Expectation *expected, const OpCase *op_case, int number) {
    for (expected->seed = (TrialSeed){number};; expected->seed.attempt++) {
        assert_in_range(expected->seed.attempt, 0, MOST_ATTEMPTS);
        trial_build(&expected->trial, op_case, expected->seed, ELEMENT_FLOAT64);
        expected->evaluation = evaluate(&expected->trial, expected->trial.variables);
        if (expected->evaluation.margin > LEAST_MARGIN) break;
        expectation_free(expected);
    }
    for (int index = 0; index < expected->trial.table.count; index++)
        if (expected->trial.table.items[index].is_trainable) measure_slope(expected, index);
}

/* One trial on one device in one layout. */
typedef struct {
    const Expectation *expected;
    const Device *device;
    ElementType type;
    const Layout *layout;
    Team *team;
    double rounding; /* beyond the type's own */
    Trial trial;
    Source feed[TRIAL_MOST_OPERANDS];
    RowSet rows;
    void *variables, *gradients[MOST_LANES]; /* on the host */
} Run;

/* It starts as NaNs, so that an element that nothing wrote shows. */
static void *allocate(Run *run, int64_t count, int64_t size) {
    size_t bytes = (size_t)(size_max(count, 1) * size);
    return memset(arena_alloc(&run->trial.arena, bytes, 1), 0xFF, bytes);
}

static Source store_input(Run *run, const Value *input) {
    ElementType type = run->type;
    int64_t rows = run->trial.rows, width = shape_count(input->shape), stored = 0;
    void *elements = allocate(run, rows * width, element_bytes(type));
    int64_t *starts = input->is_sparse ? allocate(run, rows + 1, sizeof *starts) : NULL;
    int32_t *indices = input->is_sparse ? allocate(run, rows * width, sizeof *indices) : NULL;
    for (int64_t row = 0; row < rows; row++) {
        const double *from = run->trial.inputs[input->slot] + row_set_at(run->rows, row) * width;
        if (starts) starts[row] = stored;
        for (int32_t i = 0; i < width; i++) {
            if (indices && from[i] == 0) continue;
            if (indices) indices[stored] = i;
            element_set(type, elements, stored++, from[i]);
        }
    }
    if (starts) starts[rows] = stored;
    return (Source){type, elements, 1, .starts = starts, .indices = indices};
}

static void store_operands(Run *run) {
    const Trial *trial = &run->trial;
    int32_t *list = run->layout->is_listed ? allocate(run, trial->rows, sizeof *list) : NULL;
    for (int64_t row = 0; list && row < trial->rows; row++)
        list[row] = (int32_t)(trial->rows - 1 - row);
    run->rows = (RowSet){list, 0, trial->rows};
    for (int slot = 0; slot < trial->input_count; slot++)
        run->feed[slot] = store_input(run, trial->input_values[slot]);
    run->variables = allocate(run, variables_bytes(&trial->table), 1);
    for (int index = 0; index < trial->table.count; index++)
        for (int64_t i = 0; i < trial->table.items[index].count; i++)
            element_set(trial->table.type, run->variables, trial->table.items[index].offset + i,
                        trial->variables[index][i]);
}

/* With `results`, the graph's forward half alone; else the loss and its gradient. */
static double execute(Run *run, double *results) {
    Graph *graph = &run->trial.graph;
    const Value *result = results ? run->trial.result : NULL;
    graph_fuse_activations(graph, result);
    if (run->layout->is_split) graph_split_dense_pairs(graph, run->layout->lanes, run->rows.count);
    if (!results) graph_differentiate(graph);
    if (results && run->device->has_epilogues && !run->layout->is_split) graph_fuse_epilogues(graph, result);
    int64_t lane_rows = size_divide_up(run->rows.count, run->layout->lanes);
    const Plan *plan = plan_create(graph, run->device, result, size_divide_up(lane_rows, run->layout->chunks));
    if (plan->spans_rows) plan = plan_create(graph, run->device, result, lane_rows);
    assert_int_equal(plan->lanes > 0, run->layout->is_split);
    Error error = {0};
    SCOPED_ARENA arena = {0};
    FlatBuffer *variables = flat_wrap(run->device, plan->variables, run->variables, &arena, &error);
    Executor *executor = executor_create(plan, run->team, variables, &arena, &error);
    assert_no_error(&error);
    Pass pass = {run->feed, run->rows, run->expected->evaluation.loss_scale, RANDOM_KEY, !results, results};
    if (run->layout->is_listed) executor_keep(executor, run->feed, run->rows.count);
    int64_t bytes = variables_bytes(plan->variables);
    /* A lane writes only its own part of a split kernel's gradient, so that one must start as zeros. */
    for (int lane = 0; !results && !run->layout->is_split && lane < run->layout->lanes; lane++)
        memset(flat_write(executor_gradient(executor, lane)), 0xFF, (size_t)bytes);
    double loss = executor_run(executor, &pass);
    for (int lane = 0; !results && lane < run->layout->lanes; lane++)
        run->gradients[lane] =
            memcpy(allocate(run, bytes, 1), flat_read(executor_gradient(executor, lane)), (size_t)bytes);
    flat_read(variables);
    assert_no_error(&error);
    return loss;
}

static void print_graph(const Graph *graph) {
    for (int i = 0; i < graph->op_count; i++) {
        const Op *op = graph->ops[i];
        print_error("    %s", OP_TRAITS[op->kind].name);
        for (int input = 0; input < OP_MAX_INPUTS; input++)
            if (op->inputs[input]) print_error(" %s", shape_text(op->inputs[input]->shape).text);
        print_error(" -> %s\n", op->outputs[0] ? shape_text(op->outputs[0]->shape).text : "");
    }
}

static void compare(const Run *run, const char *what, int64_t index, double got, double expected, double allowed) {
    if (fabs(got - expected) <= allowed) return;
    print_graph(&run->trial.graph);
    fail_msg("trial %d (%d rows) on %s %s, %s: %s is %.12g at %d, not %.12g within %.2g", run->trial.number,
             (int)run->rows.count, run->device->kernels, element_name(run->type), run->layout->name, what, got,
             (int)index, expected, allowed);
}

static void compare_value(const Run *run, const char *what, int64_t index, double got, double expected) {
    double tolerance = run->type == ELEMENT_FLOAT32 ? 5e-5 : 1e-11;
    tolerance += ROUNDINGS_IN_A_VALUE * run->rounding;
    compare(run, what, index, got, expected, tolerance * (1 + fabs(expected)));
}

static void check_result(Run *run) {
    const Value *result = run->expected->trial.result;
    int64_t count = value_count(result, run->rows.count);
    double *results = allocate(run, count, sizeof *results);
    execute(run, results);
    for (int64_t i = 0; i < count; i++)
        compare_value(run, "the result", i, results[i], run->expected->evaluation.values[result->id][i]);
}

static void check_statistic(const Run *run, int index) {
    const Variable *variable = &run->trial.table.items[index];
    const double *expected = run->expected->evaluation.values[run->expected->trial.variable_values[index]->id];
    for (int64_t i = 0; i < variable->count; i++)
        compare_value(run, variable->name, i, element_get(run->type, run->variables, variable->offset + i),
                      expected[i]);
}

/* A slope is a sum of terms of either sign, so its error is judged by their norm: one wrong element in a million shows.
 */
static void check_gradient(const Run *run, int index) {
    const Variable *variable = &run->trial.table.items[index];
    double slope = 0, squares = 0;
    for (int64_t i = 0; i < variable->count; i++) {
        double term = 0;
        for (int lane = 0; lane < run->layout->lanes; lane++)
            term += element_get(run->type, run->gradients[lane], variable->offset + i);
        term *= run->expected->directions[index][i];
        slope += term;
        squares += term * term;
    }
    double tolerance = run->type == ELEMENT_FLOAT32 ? 1e-4 : 1e-6;
    tolerance += ROUNDINGS_IN_A_SLOPE * run->rounding;
    /* Rounding takes about that share of the units across a kink, and each then has a wholly wrong slope. */
    if (run->expected->evaluation.margin < ROUNDINGS_IN_A_VALUE * run->rounding)
        tolerance += CROSSINGS * sqrt(run->rounding);
    double noise = 0.01 * (1 + fabs(run->expected->evaluation.loss));
    compare(run, variable->name, 0, slope, run->expected->slopes[index], tolerance * (sqrt(squares) + noise));
}

static void check_training(Run *run) {
    bool has_loss = run->trial.loss->producer->kind != OP_LOSS_CURVATURE;
    compare_value(run, "the loss", 0, execute(run, NULL), has_loss ? run->expected->evaluation.loss : 0);
    for (int index = 0; index < run->trial.table.count; index++) {
        if (run->trial.table.items[index].is_trainable)
            check_gradient(run, index);
        else
            check_statistic(run, index);
    }
}

/* Passes rewrite a graph, so each check gets a fresh one. */
static void check_run(Run run, const OpCase *op_case, void (*check)(Run *)) {
    trial_build(&run.trial, op_case, run.expected->seed, run.type);
    store_operands(&run);
    check(&run);
    trial_free(&run.trial);
}

/* A device of one lane still gets the listed rows that several would share. */
static void check_layout(const Expectation *expected, const OpCase *op_case, const Device *device, Layout layout) {
    if (layout.is_split && (!op_case->can_be_split || layout.lanes > device->most_lanes)) return;
    layout.lanes = (int)size_min(layout.lanes, device->most_lanes);
    Error error = {0};
    SCOPED_ARENA arena = {0};
    Team *team = team_create_in(&arena, layout.lanes, &error);
    assert_no_error(&error);
    for (ElementType type = ELEMENT_FLOAT32; type <= ELEMENT_FLOAT64; type++) {
        Run run = {expected, device, type, &layout, team};
        if (expected->trial.result) check_run(run, op_case, check_result);
        check_run(run, op_case, check_training);
    }
}

void check_op_case(const OpCase *op_case, const Device *const *devices, int device_count) {
    for (int number = 0; number < op_case->trials; number++) {
        Expectation expected;
        expect(&expected, op_case, number);
        for (size_t layout = 0; layout < COUNT_OF(LAYOUTS); layout++)
            for (int i = 0; i < device_count; i++)
                check_layout(&expected, op_case, devices[i], LAYOUTS[layout]);
        expectation_free(&expected);
    }
}

void check_rounded_op_case(const OpCase *op_case, const RoundingDevice *devices, int device_count) {
    Error error = {0};
    SCOPED_ARENA arena = {0};
    Team *team = team_create_in(&arena, 1, &error);
    assert_no_error(&error);
    for (int number = 0; number < op_case->trials; number++) {
        Expectation expected;
        expect(&expected, op_case, number);
        Layout layout = {number % 2 ? "chunks" : "one lane", 1, number % 2 ? 3 : 1};
        for (int i = 0; i < device_count; i++) {
            Run run = {&expected, devices[i].device, ELEMENT_FLOAT32, &layout, team, devices[i].rounding};
            if (expected.trial.result) check_run(run, op_case, check_result);
            check_run(run, op_case, check_training);
        }
        expectation_free(&expected);
    }
}
