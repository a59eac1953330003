/* Where a fit trains. It is first planned for the CPU, and then again if its job is on a GPU. Whether "auto" is, the
 * job decides for all its fits at once, from the times that are estimated here. */
#include "engine/base/memory.h"
#include "engine/devices/cuda/gpu.h"
#include "engine/families/network/training.h"

/* Fitted to whole jobs on an H100 and its 16 cores, with the host's work between their steps;
 * tests/unit/test_placement.c has them. On the CPU an op costs more with each lane, as all their gradients are added
 * up. */
static const Speed CPU_STEPS = {.flops_per_second = 1e11, .seconds_per_op = 8e-7};
static const Speed GPU_STEPS = {.flops_per_second = 1e13, .seconds_per_op = 5e-6};
/* Most GPUs are slow at float64, and L-BFGS seldom needs all its iterations. */
static const double FLOAT64_SLOWDOWN = 20;
enum { USUAL_LBFGS_STEPS = 50 };

/* Every fit has cuBLAS's workspace, a staging buffer and scratch for its sums. cuDNN is allowed the second. */
enum { LEAST_SCRATCH_BYTES = 64 << 20, CUDNN_WORKSPACE_BYTES = 1 << 30, ATTENTION_SCORE_BYTES = 768 << 20 };
/* Of a row's sparse inputs, for want of a count. */
enum { USUAL_SPARSE_ENTRIES = 512 };

/* SQN waits for the host in every step, and so never gains. */
static RoughSeconds estimate_seconds(const Choice *choice, StepPlan on_cpu, const Recipe *recipe) {
    double steps = (double)choice->spec.training->epochs.value * (double)on_cpu.steps_per_epoch;
    if (recipe->rule == LBFGS_RULE) steps = fmin(steps, USUAL_LBFGS_STEPS);
    Speed cpu = CPU_STEPS, gpu = GPU_STEPS;
    cpu.seconds_per_op *= on_cpu.lanes;
    if (choice->design.dtype == ELEMENT_FLOAT64) {
        cpu.flops_per_second /= 2;
        gpu.flops_per_second /= FLOAT64_SLOWDOWN;
    }
    RoughSeconds seconds = {steps * plan_pass_seconds(on_cpu.plan, cpu, on_cpu.batch_rows, on_cpu.lanes),
                            steps * plan_pass_seconds(on_cpu.plan, gpu, on_cpu.batch_rows, 1)};
    if (recipe->rule == SQN_RULE) seconds.on_gpu = INFINITY;
    return seconds;
}

static int64_t operand_bytes(const Plan *plan, const Op *op) {
    int64_t bytes = 0;
    for (int i = 0; i < OP_MAX_INPUTS + OP_MAX_OUTPUTS; i++) {
        const Value *value = i < OP_MAX_INPUTS ? op->inputs[i] : op->outputs[i - OP_MAX_INPUTS];
        if (value && !value->is_sparse)
            bytes = size_add(bytes, size_multiply(value_count(value, plan->capacity), element_bytes(value->type)));
    }
    return bytes;
}

/* A bound on what the kernels and the libraries take beside the plan's values. The ops use it in turn. */
static int64_t scratch_bytes(const Plan *plan) {
    int64_t most = 0;
    for (const Op *const *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        bool is_attention = (*op)->kind == OP_ATTENTION || (*op)->kind == OP_ATTENTION_GRAD;
        int64_t bytes = size_multiply(operand_bytes(plan, *op), is_attention ? 6 : 2);
        if (is_attention) bytes = size_add(bytes, ATTENTION_SCORE_BYTES);
        most = size_max(most, bytes);
    }
    return most;
}

static bool has_convolution(const Graph *graph) {
    for (int i = 0; i < graph->op_count; i++)
        if (graph->ops[i]->kind == OP_CONVOLVE || graph->ops[i]->kind == OP_CONVOLVE_TRANSPOSE) return true;
    return false;
}

/* There are the variables, their gradient, the rule's state, and the copies for the statistics and for stopping. */
static int64_t count_fit_bytes(const Choice *choice, const Fold *fold, const Graph *graph, const Plan *plan,
                               const Recipe *recipe) {
    const Plan *inference = network_plan_inference(&choice->design, NO_LAYER, plan->device,
                                                   size_max(1, fold->validation.count), 1, &(int64_t){0}, graph->arena);
    const TrainingSpec *training = choice->spec.training;
    int64_t buffers = 3 + rule_state_count(recipe->settings) + recipe->has_anchor + (training->converge != NULL) +
                      (training->early_stopping != NULL);
    int64_t bytes = size_multiply(buffers, variables_bytes(plan->variables));
    bytes = size_add(bytes, size_add(plan->scratch_offset, inference->scratch_offset));
    bytes = size_add(bytes, size_max(scratch_bytes(plan), scratch_bytes(inference)));
    return size_add(bytes, LEAST_SCRATCH_BYTES + (has_convolution(graph) ? CUDNN_WORKSPACE_BYTES : 0));
}

static int64_t count_row_bytes(const Fold *fold, const Plan *plan) {
    int64_t rows = fold->examples->dataset->rows, row_bytes = 0;
    if (fold->validation_examples != fold->examples) rows += fold->validation_examples->dataset->rows;
    for (int i = 0; i < plan->input_count; i++) {
        int64_t count = value_count(plan->inputs[i], 1), size = element_bytes(plan->variables->type);
        row_bytes += plan->inputs[i]->is_sparse ? size_min(count, USUAL_SPARSE_ENTRIES) * (size + 4) : count * size;
    }
    return size_multiply(rows, row_bytes);
}

/* TF32 makes a network much faster, and no less accurate. A model of one layer, as a linear one is, gains little, and
 * its users expect the exact optimum. L-BFGS and SQN compare nearby points, whose differences rounding would hide, so
 * that a line search would end short of the optimum. Among several candidates these leave both settings to the others.
 * bf16 is never chosen yet. */
static GpuPrecision choose_precision(Choice *choice, const Recipe *recipe) {
    Spec *spec = &choice->spec;
    const NetworkTraits *traits = network_of(&choice->design)->traits;
    bool may_round = choice->design.dtype == ELEMENT_FLOAT32 && !traits->needs_full_precision;
    bool prefers_exact = traits->layer || recipe->rule == LBFGS_RULE || recipe->rule == SQN_RULE;
    if (prefers_exact && choice->candidate) spec->tf32 = spec->bf16 = some_flag(false);
    if (!spec->tf32.is_set) spec->tf32 = some_flag(may_round && !prefers_exact);
    if (!spec->bf16.is_set) spec->bf16 = some_flag(false);
    return (GpuPrecision){spec->tf32.value && may_round, spec->bf16.value && may_round};
}

StepPlan training_choose_device(Choice *choice, const Fold *fold, const Graph *graph, StepPlan on_cpu,
                                const Recipe *recipe, Arena *arena) {
    Spec *spec = &choice->spec;
    choice->fit_seconds = estimate_seconds(choice, on_cpu, recipe);
    if (spec->device != DEVICE_CUDA) {
        spec->device = DEVICE_CPU;
        return on_cpu;
    }
    choice->gpu = gpu_create(choose_precision(choice, recipe), arena);
    if (spec_ranks(spec) > 1) gpu_expect_ranks(choice->gpu);
    StepPlan on_gpu = training_plan(choice, fold, graph, gpu_device(choice->gpu));
    choice->gpu_bytes = count_fit_bytes(choice, fold, graph, on_gpu.plan, recipe);
    choice->gpu_row_bytes = count_row_bytes(fold, on_cpu.plan);
    choice->is_gpu_batch_bound = on_cpu.plan->spans_rows && on_gpu.plan->scratch_offset > choice->gpu_bytes / 4;
    /* It needs one thread. But `threads_per_fit` also keeps the job to as many fits at once as it has memory for. */
    if (!spec->threads_per_fit.is_set) spec->threads = some_integer(1);
    return on_gpu;
}
