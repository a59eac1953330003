/* The op cases in TF32 and in bf16, where operands are packed and padded for the tensor cores. An argument picks cases.
 */
#include "engine/devices/cuda/gpu.h"
#include "engine/engine.h"
#include "engine/graph/passes.h"
#include "engine/graph/plan.h"
#include "tests/unit/ops/check.h"
#include "tests/unit/ops/fused_cases.h"
#include "tests/unit/ops/networks.h"
#include "tests/unit/unit.h"

static const GpuPrecision TF32 = {.allows_tf32 = true}, BF16 = {.allows_tf32 = true, .uses_bf16 = true};

/* The common cases have many trials, whose sizes matter more to float32. */
enum { MOST_TRIALS = 6 };

/* So large that it is padded, on both sides. */
static Value *large_odd_dense_case(Trial *trial) {
    trial->rows = 2;
    Value *kernel = trial_kernel(trial, SHAPE(3, 129));
    Value *x = op_matmul(&trial->graph, trial_input(trial, SHAPE(1020, 3)), NULL, kernel, NULL);
    x = op_activation(&trial->graph, x, ACTIVATION_TANH);
    kernel = trial_kernel(trial, SHAPE(129, 2));
    return op_matmul(&trial->graph, x, NULL, kernel, trial_variable(trial, SHAPE(2), 0, 0.5));
}

/* Enough weights for a product in each step. */
static Value *stepwise_recurrent_case(Trial *trial) {
    trial->rows = 2;
    Recurrence how = {trial->number ? CELL_GRU : CELL_LSTM, .returns_sequences = trial->number};
    int64_t units = trial->number ? 149 : 128, width = units * cell_gate_count(how.cell);
    Value *kernel = trial_kernel(trial, SHAPE(4, width));
    Value *projected = op_matmul(&trial->graph, trial_input(trial, SHAPE(3, 4)), NULL, kernel, NULL);
    Value *y = op_recurrent(&trial->graph, projected, trial_kernel(trial, SHAPE(units, width)), NULL, NULL, how);
    return op_matmul(&trial->graph, y, NULL, trial_kernel(trial, SHAPE(units, 2)), NULL);
}

static const OpCase OWN_CASES[] = {
    FUSED_CASES,
    {"dense, padded", large_odd_dense_case, 1},
    {"recurrent, by steps", stepwise_recurrent_case, 2},
};

static Arena gpu_arena;
static Gpu *tf32, *bf16;

static Gpu *start_gpu(GpuPrecision precision) {
    Gpu *gpu = gpu_create(precision, &gpu_arena);
    Error error = {0};
    gpu_start(gpu, 0, &error);
    assert_no_error(&error);
    return gpu;
}

/* Starting the libraries is slow, so cases share the GPUs; but one that failed may have left a fault. */
static void test_op_case(void **state) {
    static bool has_failed;
    OpCase op_case = *(const OpCase *)*state;
    if (!tf32 || has_failed) tf32 = start_gpu(TF32);
    if (!bf16 || has_failed) bf16 = start_gpu(BF16);
    has_failed = true;
    op_case.trials = (int)size_min(op_case.trials, MOST_TRIALS);
    check_rounded_op_case(&op_case, (RoundingDevice[]){{gpu_device(tf32), 0x1p-11}, {gpu_device(bf16), 0x1p-8}}, 2);
    has_failed = false;
}

static void test_bf16_narrows_the_activations_and_nothing_that_lasts(void **state) {
    (void)state;
    Trial trial;
    trial_build(&trial, &(OpCase){"blocks", resnet_case}, (TrialSeed){0}, ELEMENT_FLOAT32);
    graph_fuse_activations(&trial.graph, NULL);
    graph_differentiate(&trial.graph);
    const Plan *plan = plan_create(&trial.graph, gpu_device(gpu_create(BF16, &trial.arena)), NULL, trial.rows);
    int narrow = 0;
    for (int i = 0; i < plan->op_count; i++) {
        const Op *op = plan->ops[i];
        if (op->kind == OP_LOSS) assert_int_equal(op->inputs[0]->type, ELEMENT_FLOAT32);
        if (op->kind == OP_FUSED_BATCH_NORM) assert_int_equal(op->outputs[1]->type, ELEMENT_FLOAT64);
        if (op->kind == OP_FUSED_BATCH_NORM_GRAD) narrow += op->inputs[1]->type == ELEMENT_BFLOAT16;
    }
    assert_in_range(narrow, 2, 5);
    for (int id = 0; id < plan->value_count; id++) {
        const Value *value = plan_owner(plan, id);
        if (value && (value->role == VALUE_VARIABLE || value->role == VALUE_GRADIENT))
            assert_int_equal(value->type, ELEMENT_FLOAT32);
    }
    trial_free(&trial);
}

int main(int argument_count, char **arguments) {
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    engine_start();
    SCOPED struct CMUnitTest *tests = memory_alloc(OP_CASE_COUNT + COUNT_OF(OWN_CASES) + 1, sizeof *tests);
    size_t count = 0;
    for (size_t i = 0; i < OP_CASE_COUNT + COUNT_OF(OWN_CASES); i++) {
        const OpCase *op_case = i < OP_CASE_COUNT ? &OP_CASES[i] : &OWN_CASES[i - OP_CASE_COUNT];
        /* A Gaussian process is never rounded. */
        if (strncmp(op_case->name, "gp", 2) != 0)
            tests[count++] = (struct CMUnitTest){op_case->name, test_op_case, .initial_state = (void *)op_case};
    }
    tests[count++] = (struct CMUnitTest)cmocka_unit_test(test_bf16_narrows_the_activations_and_nothing_that_lasts);
    int failures = _cmocka_run_group_tests("rounded ops on the GPU", tests, count, NULL, NULL);
    arena_free(&gpu_arena);
    return failures;
}
