/* The launches and the bytes of a whole step of the benchmark's networks, as the stand-in counts them. */
#include "engine/devices/cuda/gpu.h"
#include "engine/engine.h"
#include "engine/graph/executor.h"
#include "engine/graph/passes.h"
#include "tests/gpu/standin/counts.h"
#include "tests/unit/ops/networks.h"
#include "tests/unit/unit.h"

#include <dlfcn.h>

static const GpuPrecision FLOAT32 = {0}, TF32 = {.allows_tf32 = true}, BF16 = {.allows_tf32 = true, .uses_bf16 = true};

typedef struct {
    const char *name;
    Shape input;
    int64_t widths[9]; /* of its layers, or of its blocks if the input is a picture */
    int64_t batch_rows;
} Workload;

static const Workload TABULAR = {"tabular", {1, {64}}, {128, 64, 2}, 64};
static const Workload MLP = {"mlp", {1, {784}}, {512, 256, 10}, 128};
static const Workload RESNET18 = {"resnet18", {3, {32, 32, 3}}, {64, 64, 128, 128, 256, 256, 512, 512}, 256};

/* It stays zero: what a step touches does not depend on the numbers. */
static Value *add_variable(Builder *builder, VariableKind kind, Shape shape, double mean) {
    (void)mean;
    VariableTable *table = builder->context;
    Variable variable = {arena_format(builder->graph->arena, "%d", table->count), kind, shape,
                         .is_trainable = kind != VARIABLE_STATISTIC};
    return graph_variable(builder->graph, variables_add(table, builder->graph->arena, variable));
}

static void build(const Workload *workload, Graph *graph, VariableTable *table) {
    Builder builder = {graph, table, add_variable};
    Value *x = graph_input(graph, 0, workload->input, false);
    if (workload->input.rank > 1) x = build_resnet(&builder, x, workload->widths);
    for (const int64_t *width = workload->widths; workload->input.rank == 1 && *width; width++)
        x = build_dense(&builder, x, *width, width[1] ? ACTIVATION_RELU : ACTIVATION_LINEAR);
    op_loss(graph, LOSS_SOFTMAX, x, graph_input(graph, 1, SHAPE(1), false), NULL);
    graph_fuse_activations(graph, NULL);
    graph_differentiate(graph);
}

static StandinCounts count_step(Executor *executor, const Source *feed, int64_t rows, bool counts_bytes) {
    void *standin = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    assert_non_null(standin);
    __typeof__(&standin_start_counting) start = dlsym(standin, "standin_start_counting");
    __typeof__(&standin_stop_counting) stop = dlsym(standin, "standin_stop_counting");
    start(counts_bytes);
    executor_queue(executor, &(Pass){feed, {.count = rows}, 1, .moves_statistics = true});
    executor_update(executor, &(StepSettings){FORMULA_NESTEROV, {.gradient_scale = 1}});
    const StepOutcome *outcome = executor_wait(executor);
    StandinCounts counts = stop();
    assert_non_null(outcome);
    /* A step that has diverged moves no weights, and so too few bytes. */
    if (counts_bytes) assert_true(isfinite(outcome->loss) && !outcome->exceeds_limit);
    return counts;
}

static StandinCounts count_rows(const Workload *workload, GpuPrecision precision, int64_t rows, bool counts_bytes) {
    SCOPED_ARENA arena = {0};
    Error error = {0};
    VariableTable table = {ELEMENT_FLOAT32};
    Graph graph = {&arena, &table};
    build(workload, &graph, &table);
    Gpu *gpu = gpu_create(precision, &arena);
    assert_true(gpu_start(gpu, 0, &error));
    const Device *device = gpu_device(gpu);
    Team *team = team_create_in(&arena, 1, &error);
    FlatBuffer *variables = flat_create(device, &table, &arena, &error);
    UpdateRule rule = {arena_alloc(&arena, (size_t)table.count, sizeof(UpdateOptions)), INFINITY, INFINITY,
                       .states = {flat_create(device, &table, &arena, &error)}};
    Executor *executor = executor_create(plan_create(&graph, device, NULL, rows), team, variables, &arena, &error);
    assert_true(executor && executor_set_rule(executor, rule));
    const float *zeros = arena_alloc(&arena, (size_t)(rows * shape_count(workload->input)), sizeof *zeros);
    Source feed[] = {{ELEMENT_FLOAT32, zeros, 1}, {ELEMENT_FLOAT32, zeros, 1}};
    return count_step(executor, feed, rows, counts_bytes);
}

static int64_t count_launches(const Workload *workload, GpuPrecision precision, int64_t rows) {
    int64_t launches = count_rows(workload, precision, rows, false).launches;
    print_message("%s%s%s: %d launches\n", workload->name, precision.allows_tf32 ? ", tf32" : "",
                  precision.uses_bf16 ? ", bf16" : "", (int)launches);
    return launches;
}

/* A whole batch of pictures would take minutes. The bytes are linear in the rows, so they follow from one and two. */
static int64_t count_bytes(const Workload *workload, GpuPrecision precision) {
    StandinCounts one = count_rows(workload, precision, 1, true), two = count_rows(workload, precision, 2, true);
    int64_t more = workload->batch_rows - 1, bytes = one.bytes + more * (two.bytes - one.bytes);
    int64_t again = one.second_pass_bytes + more * (two.second_pass_bytes - one.second_pass_bytes);
    print_message("%s: %.0f MB, and %.0f MB more in second passes\n", workload->name, (double)bytes / 1e6,
                  (double)again / 1e6);
    return bytes + again;
}

/* With a launch or more for each op, they took 19. */
static void test_a_small_dense_network_takes_at_most_12_launches(void **state) {
    (void)state;
    const GpuPrecision precisions[] = {FLOAT32, TF32, BF16};
    for (size_t i = 0; i < COUNT_OF(precisions); i++) {
        assert_in_range(count_launches(&TABULAR, precisions[i], TABULAR.batch_rows), 9, 12);
        assert_in_range(count_launches(&MLP, precisions[i], MLP.batch_rows), 9, 12);
    }
}

/* What the same counts were in TF32, with a launch or more for each op. */
static const int64_t UNFUSED_LAUNCHES = 270, UNFUSED_BYTES = INT64_C(9892) * 1000 * 1000;

static void test_resnet18_takes_half_its_unfused_launches(void **state) {
    (void)state;
    assert_in_range(count_launches(&RESNET18, TF32, 1), 60, UNFUSED_LAUNCHES / 2);
    assert_in_range(count_launches(&RESNET18, BF16, 1), 60, UNFUSED_LAUNCHES / 2);
}

static void test_resnet18_in_bf16_moves_half_its_unfused_bytes(void **state) {
    (void)state;
    assert_in_range(count_bytes(&RESNET18, BF16), UNFUSED_BYTES / 10, UNFUSED_BYTES / 2);
}

int main(int argument_count, char **arguments) {
    if (argument_count > 1) cmocka_set_test_filter(arguments[1]);
    engine_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_small_dense_network_takes_at_most_12_launches),
        cmocka_unit_test(test_resnet18_takes_half_its_unfused_launches),
        cmocka_unit_test(test_resnet18_in_bf16_moves_half_its_unfused_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
