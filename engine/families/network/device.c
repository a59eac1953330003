/* Where a job trains. A job is first planned for the CPU, and then moved to a GPU if it asks for one or would gain. */
#include "engine/base/memory.h"
#include "engine/devices/cuda/gpu.h"
#include "engine/families/network/training.h"

/* For "auto". Starting CUDA and its libraries takes seconds, most GPUs are slow at float64, and L-BFGS seldom needs all
 * its iterations. */
static const double CORE_FLOPS_PER_SECOND = 5e10, GPU_START_SECONDS = 3, FLOAT64_SLOWDOWN = 10, LEAST_GAIN = 1.5;
enum { USUAL_LBFGS_STEPS = 50 };
/* The least that the libraries and the scratch memory take. */
enum { LEAST_GPU_RESERVE_BYTES = 256 << 20 };

static int64_t most_of(const json_t *survey, const char *key) {
    const json_t *gpus = json_object_get(survey, "gpus");
    int64_t most = 0;
    for (size_t i = 0; i < json_array_size(gpus); i++)
        most = size_max(most, json_integer_at(json_array_get(gpus, i), key));
    return most;
}

/* SQN waits for the host in every step. */
static bool would_gain(const Choice *choice, StepPlan on_cpu, const Recipe *recipe) {
    if (recipe->rule == SQN_RULE) return false;
    double steps = (double)choice->spec.training->epochs.value * (double)on_cpu.steps_per_epoch;
    if (recipe->rule == LBFGS_RULE) steps = fmin(steps, USUAL_LBFGS_STEPS);
    Speed gpu = GPU_SPEED, cpu = {CORE_FLOPS_PER_SECOND};
    if (choice->design.dtype == ELEMENT_FLOAT64) {
        gpu.flops_per_second /= FLOAT64_SLOWDOWN;
        cpu.flops_per_second /= 2;
    }
    return steps * plan_pass_seconds(on_cpu.plan, cpu, on_cpu.batch_rows, on_cpu.lanes) >
           LEAST_GAIN * (GPU_START_SECONDS + steps * plan_pass_seconds(on_cpu.plan, gpu, on_cpu.batch_rows, 1));
}

/* There are the variables, their gradient and the best epoch's copy. The data needs no room: it can stream. */
static int64_t count_bytes(const Choice *choice, const Fold *fold, const Plan *plan, const Recipe *recipe,
                           Arena *arena) {
    const Plan *inference = network_plan_inference(&choice->design, NO_LAYER, plan->device,
                                                   size_max(1, fold->validation.count), 1, &(int64_t){0}, arena);
    int64_t buffers = 3 + rule_state_count(recipe->settings) + recipe->has_anchor;
    return size_add(size_add(plan->scratch_offset, inference->scratch_offset),
                    size_add(size_multiply(buffers, variables_bytes(plan->variables)), LEAST_GPU_RESERVE_BYTES));
}

static void refuse_size(const Plan *plan, int64_t bytes, int64_t limit, json_t *mistakes) {
    bool is_for_batch = plan->spans_rows && plan->scratch_offset > bytes / 2;
    mistake_add(mistakes, is_for_batch ? "/training/batch_size" : "/model",
                "the job needs %.3g GB of a GPU's memory, and the largest has %.3g GB; use a smaller %s",
                (double)bytes / 1e9, (double)limit / 1e9, is_for_batch ? "batch" : "model");
}

StepPlan training_choose_device(Choice *choice, const Fold *fold, const Graph *graph, StepPlan on_cpu,
                                const Recipe *recipe, Arena *arena, json_t *mistakes) {
    Spec *spec = &choice->spec;
    bool is_told = spec->device == DEVICE_CUDA;
    bool is_wanted = is_told || (spec->device == DEVICE_AUTO && would_gain(choice, on_cpu, recipe));
    json_auto_t *survey = is_wanted ? gpu_surveyor_ask(choice->resources.gpus) : NULL;
    spec->device = DEVICE_CPU;
    if (!is_told && most_of(survey, "free_bytes") == 0) return on_cpu;
    bool may_round =
        choice->design.dtype == ELEMENT_FLOAT32 && !network_of(&choice->design)->traits->needs_full_precision;
    Gpu *gpu = gpu_create((GpuPrecision){spec->tf32.value && may_round, spec->bf16.value && may_round}, arena);
    if (spec_ranks(spec) > 1) gpu_expect_ranks(gpu);
    StepPlan on_gpu = training_plan(choice, fold, graph, gpu_device(gpu));
    int64_t bytes = count_bytes(choice, fold, on_gpu.plan, recipe, graph->arena),
            limit = most_of(survey, "memory_bytes");
    if (!is_told && bytes > most_of(survey, "free_bytes")) return on_cpu;
    if (limit > 0 && bytes > limit) refuse_size(on_gpu.plan, bytes, limit, mistakes);
    choice->gpu = gpu;
    choice->gpu_bytes = bytes;
    spec->device = DEVICE_CUDA;
    spec->threads = some_integer(1);
    return on_gpu;
}
