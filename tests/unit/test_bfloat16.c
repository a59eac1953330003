/* The CPU's products with `may_round`, against the same without it, which test_ops holds to the reference. A processor
 * that has no bfloat16 instructions must give float32's results. */
#include "engine/devices/cpu/cpu.h"
#include "engine/devices/cpu/program.h"
#include "engine/graph/epilogues.h"
#include "engine/graph/op_traits.h"
#include "engine/graph/passes.h"
#include "tests/unit/ops/check.h"
#include "tests/unit/unit.h"

enum { TRIALS_PER_CASE = 60 };

/* Of the result's norm. Operands that are bfloat16 already lose nothing, so only the order of a product's sum may
 * differ. Attention and recurrent cells also round what they work out on the way. 0 for an op with no product. */
static double tolerance_of(const Op *op) {
    switch (op->kind) {
    case OP_MATMUL:
    case OP_MATMUL_INPUT_GRAD:
    case OP_MATMUL_KERNEL_GRAD:
    case OP_CONVOLVE:
    case OP_CONVOLVE_TRANSPOSE:
    case OP_CONVOLVE_KERNEL_GRAD: return 1e-5;
    case OP_ATTENTION:
    case OP_ATTENTION_GRAD:
    case OP_RECURRENT:
    case OP_RECURRENT_GRAD: return 0.02;
    default: return 0;
    }
}

/* Multiples of 1/128 up to 1/2, which bfloat16 holds exactly. */
static float *draw_operand(Trial *trial, const Value *value) {
    int64_t count = value_count(value, trial->rows);
    float *elements = arena_alloc(&trial->arena, (size_t)count, sizeof *elements);
    for (int64_t i = 0; i < count; i++)
        elements[i] = (float)draw_between(&trial->elements, -64, 64) / 128;
    return elements;
}

static void run_kernel(Call call, bool may_round, Arena *arena) {
    const KernelSet *kernels = kernels_for(cpu_device(), ELEMENT_FLOAT32);
    Op op = *call.op;
    op.attributes.may_round = may_round;
    call.op = &op;
    int64_t bytes = kernels->scratch_bytes(&op, call.chunk->rows.count) + 1;
    call.scratch = memset(arena_map(arena, bytes, &(Error){0}), 0xFF, (size_t)bytes);
    kernels->kernels[op.kind](&call);
}

static void check_op(Trial *trial, const Op *op, const char *name) {
    Call exact = {op, &(Chunk){.rows.count = trial->rows}};
    for (int i = 0; i < OP_MAX_INPUTS; i++) {
        if (op->inputs[i] && op->inputs[i]->is_sparse) return;
        if (op->inputs[i]) exact.inputs[i] = draw_operand(trial, op->inputs[i]);
    }
    exact.adds[0] = OP_TRAITS[op->kind].can_add && trial->number % 2;
    Call rounded = exact;
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        if (!op->outputs[i]) continue;
        size_t bytes = (size_t)value_count(op->outputs[i], trial->rows) * sizeof(float);
        exact.outputs[i] = draw_operand(trial, op->outputs[i]);
        rounded.outputs[i] = memcpy(arena_alloc(&trial->arena, bytes, 1), exact.outputs[i], bytes);
    }
    run_kernel(exact, false, &trial->arena);
    run_kernel(rounded, true, &trial->arena);
    for (int i = 0; i < OP_MAX_OUTPUTS; i++) {
        const float *expected = exact.outputs[i], *got = rounded.outputs[i];
        double squares = 0, misses = 0, tolerance = cpu_has_bfloat16() ? tolerance_of(op) : 0;
        for (int64_t at = 0; expected && at < value_count(op->outputs[i], trial->rows); at++) {
            squares += pow(expected[at], 2);
            misses += pow(got[at] - expected[at], 2);
        }
        if (!(sqrt(misses) <= tolerance * sqrt(squares)))
            fail_msg("%s, trial %d: output %d of %s is off by %.3g of its norm", name, trial->number, i,
                     OP_TRAITS[op->kind].name, sqrt(misses / squares));
    }
}

static void products_of_every_op_case_agree(void **state) {
    (void)state;
    for (const OpCase *op_case = OP_CASES; op_case < OP_CASES + OP_CASE_COUNT; op_case++) {
        for (int number = 0; number < TRIALS_PER_CASE; number++) {
            Trial trial;
            trial_build(&trial, op_case, (TrialSeed){number}, ELEMENT_FLOAT32);
            graph_fuse_activations(&trial.graph, NULL);
            if (number % 4 == 3)
                graph_fuse_epilogues(&trial.graph, NULL);
            else
                graph_differentiate(&trial.graph);
            for (int i = 0; i < trial.graph.op_count; i++)
                if (tolerance_of(trial.graph.ops[i]) > 0) check_op(&trial, trial.graph.ops[i], op_case->name);
            trial_free(&trial);
        }
    }
}

/* bfloat16 has 8 significant bits, so its neighbours of 1 are 2⁻⁷ apart. */
static void operands_round_to_the_nearest_and_sums_do_not(void **state) {
    (void)state;
    enum { SIDE = 65 };
    static float x[SIDE * SIDE], kernel[SIDE * SIDE], y[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        x[i] = 1 + 0x3p-9F;
        kernel[i] = 1 + 0x1p-9F;
    }
    Value rows = {.shape = SHAPE(SIDE), .per_row = 1}, square = {.shape = SHAPE(SIDE, SIDE)};
    Op op = {OP_MATMUL, .inputs = {&rows, &square}, .outputs = {&rows}};
    SCOPED_ARENA arena = {0};
    run_kernel((Call){&op, &(Chunk){.rows.count = SIDE}, {x, kernel}, {y}}, true, &arena);
    double expected = SIDE * (cpu_has_bfloat16() ? 1 + 0x1p-7 : (double)x[0] * kernel[0]);
    for (int i = 0; i < SIDE * SIDE; i++)
        assert_true(fabs(y[i] - expected) < 1e-3);
}

int main(void) {
    cpu_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_of_every_op_case_agree),
        cmocka_unit_test(operands_round_to_the_nearest_and_sums_do_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
