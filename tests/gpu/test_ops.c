/* Every op case and edge case on the GPU, and cases for the sizes at which its kernels take other ways. */
#include "engine/devices/cuda/gpu.h"
#include "engine/engine.h"
#include "engine/graph/transformer_ops.h"
#include "tests/unit/ops/fused_cases.h"
#include "tests/unit/ops/suite.h"
#include "tests/unit/unit.h"

static Value *wide_recurrent_case(Trial *trial) {
    trial->rows = 2;
    bool is_odd = trial->number % 2;
    Recurrence how = {trial->number < 2 ? CELL_LSTM : CELL_GRU, .returns_sequences = is_odd, .runs_backwards = is_odd};
    /* Past a block's threads, and then past what one block takes at all. */
    int64_t gates = cell_gate_count(how.cell), units = (trial->number ? 1024 : 512) / gates + 1;
    Value *projected = trial_rows(trial, SHAPE(3, units * gates));
    Value *mask = is_odd ? trial_integers(trial, SHAPE(3), 0, 1) : NULL;
    return op_recurrent(&trial->graph, projected, trial_kernel(trial, SHAPE(units, units * gates)), NULL, mask, how);
}

/* Sums that many blocks share: so many in the first that the last block's threads take several each. */
static Value *tall_case(Trial *trial) {
    trial->rows = 3;
    Shape shape = trial->number ? SHAPE(200, 70) : SHAPE(400, 32), channels = SHAPE(shape_last(shape));
    Normalization by = {.mean = trial_statistic(trial, channels, 0, 1), .epsilon = 1e-3};
    by.variance = trial_statistic(trial, channels, 1, 0.3);
    by.gamma = trial_variable(trial, channels, 1, 0.3);
    by.beta = trial_variable(trial, channels, 0, 0.5);
    return op_batch_norm(&trial->graph, trial_rows(trial, shape), by, 0.9);
}

/* Enough rows for many copies of the table. */
static Value *many_sparse_rows_case(Trial *trial) {
    trial->rows = trial->number ? 200 : 50;
    Value *sparse = trial_sparse(trial, 7);
    return op_matmul(&trial->graph, NULL, sparse, trial_variable(trial, SHAPE(7, 1 + 40 * trial->number), 0, 0.3),
                     NULL);
}

static Value *long_embedding_case(Trial *trial) {
    trial->rows = 4;
    Value *ids = trial_integers(trial, SHAPE(150), -1, 5);
    return op_embed(&trial->graph, ids, trial_variable(trial, SHAPE(5, 3), 0, 1));
}

/* Wide enough for floats to be laid out channels first. The second is padded only at its end. */
static Value *wide_convolution_case(Trial *trial) {
    trial->rows = 2;
    WindowAxis one = {1, 1, 1, 1, 1}, axis = {4, 4 - trial->number, 3, 1, 1, .before = 1 - trial->number};
    Value *x = trial_rows(trial, SHAPE(4, 4, 64)), *kernel = trial_kernel(trial, SHAPE(3, 3, 64, 65));
    Value *y =
        op_convolve(&trial->graph, x, kernel, trial_variable(trial, SHAPE(65), 0, 0.5), (Window){{one, axis, axis}, 1});
    return op_activation(&trial->graph, y, ACTIVATION_TANH);
}

/* More queries than one block has. */
static Value *long_attention_case(Trial *trial) {
    trial->rows = 2;
    Value *q = trial_rows(trial, SHAPE(520, 2)), *k = trial_rows(trial, SHAPE(3, 2));
    return op_attention(&trial->graph, q, k, trial_rows(trial, SHAPE(3, 2)), NULL, (Attention){1, true});
}

static const OpCase OWN_CASES[] = {
    {"recurrent, wide", wide_recurrent_case, 3},
    {"batch norm, tall", tall_case, 2},
    {"dense on many sparse rows", many_sparse_rows_case, 2},
    {"embed, long", long_embedding_case, 1},
    {"convolve, wide", wide_convolution_case, 2},
    {"attention, long", long_attention_case, 1},
    FUSED_CASES,
};

static Gpu *gpu;
static Arena gpu_arena;

/* Starting the libraries is slow, so cases share the GPU; but one that failed may have left a fault, and much else. */
static void with_gpu(DeviceCheck *check, const void *subject) {
    static bool has_failed;
    if (!gpu || has_failed) gpu = gpu_create((GpuPrecision){0}, &gpu_arena);
    has_failed = true;
    Error error = {0};
    gpu_start(gpu, 0, &error);
    assert_no_error(&error);
    check(subject, (const Device *[]){gpu_device(gpu)}, 1);
    has_failed = false;
}

int main(int argument_count, char **arguments) {
    engine_start();
    OpSuite suite = {"ops on the GPU", with_gpu, OWN_CASES, COUNT_OF(OWN_CASES)};
    int failures = op_suite_run(&suite, argument_count, arguments);
    arena_free(&gpu_arena);
    return failures;
}
