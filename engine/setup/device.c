/* Where a job trains. A job is first planned for the CPU, and then moved to a GPU if it asks for one or would gain. */
#include "engine/base/memory.h"
#include "engine/optim/optimizer.h"
#include "engine/setup/setup.h"

#include <math.h>

/* For "auto". Starting CUDA and its libraries takes seconds, most GPUs are slow at float64, and L-BFGS seldom needs all
 * its iterations. */
static const double CORE_FLOPS_PER_SECOND = 5e10, GPU_START_SECONDS = 3, FLOAT64_SLOWDOWN = 10, LEAST_GAIN = 1.5;
enum { USUAL_LBFGS_STEPS = 50 };
/* The least that the libraries and the scratch memory take. */
enum { LEAST_GPU_RESERVE_BYTES = 256 << 20 };

static bool wants(const Setup *setup, const char *device) {
    return text_equals(json_text_at(setup->spec, "device"), device);
}

/* NULL where the GPUs are not known. */
static json_t *survey_gpus(const Setup *setup) {
    const GpuSurveyor *surveyor = &setup->environment->gpus;
    return surveyor->survey ? surveyor->survey(surveyor->context) : NULL;
}

static int64_t most_of(const json_t *survey, const char *key) {
    const json_t *gpus = json_object_get(survey, "gpus");
    int64_t most = 0;
    for (size_t i = 0; i < json_array_size(gpus); i++)
        most = size_max(most, json_integer_at(json_array_get(gpus, i), key));
    return most;
}

void setup_check_device(Setup *setup) {
    json_auto_t *survey = wants(setup, "cuda") ? survey_gpus(setup) : NULL;
    if (json_text_at(survey, "reason"))
        mistake_add(setup->mistakes, "/device", "no GPU can be used, as %s; use \"cpu\" or \"auto\"",
                    json_text_at(survey, "reason"));
}

/* SQN waits for the host in every step. */
static bool would_gain(const Setup *setup) {
    if (setup->recipe.rule == SQN_RULE) return false;
    double steps = (double)setup->epochs * (double)setup->steps_per_epoch;
    if (setup->recipe.rule == LBFGS_RULE) steps = fmin(steps, USUAL_LBFGS_STEPS);
    Speed gpu = GPU_SPEED, cpu = {CORE_FLOPS_PER_SECOND};
    if (setup->design.variables.type == ELEMENT_FLOAT64) {
        gpu.flops_per_second /= FLOAT64_SLOWDOWN;
        cpu.flops_per_second /= 2;
    }
    return steps * plan_pass_seconds(setup->plan, cpu, setup->batch_rows, setup->lanes) >
           LEAST_GAIN * (GPU_START_SECONDS + steps * plan_pass_seconds(setup->plan, gpu, setup->batch_rows, 1));
}

/* There are the variables, their gradient and the best epoch's copy. The data needs no room: it can stream. */
static int64_t gpu_bytes(const Setup *setup, const Plan *plan, const Predictor *predictor) {
    const Recipe *recipe = &setup->recipe;
    int64_t buffers = 3 + rule_state_count(recipe->rule, recipe->settings) + recipe->has_anchor;
    return size_add(size_add(plan->scratch_offset, predictor->plan->scratch_offset),
                    size_add(size_multiply(buffers, variables_bytes(plan->variables)), LEAST_GPU_RESERVE_BYTES));
}

static void refuse_size(Setup *setup, const Plan *plan, int64_t limit) {
    bool is_for_batch = plan->spans_rows && plan->scratch_offset > setup->gpu_bytes / 2;
    mistake_add(setup->mistakes, is_for_batch ? "/training/batch_size" : "/model",
                "the job needs %.3g GB of a GPU's memory, and the largest has %.3g GB; use a smaller %s",
                (double)setup->gpu_bytes / 1e9, (double)limit / 1e9, is_for_batch ? "batch" : "model");
}

/* A Gaussian process solves with a nearly singular factor, which magnifies the rounding until it spoils the fit. */
static bool allows_tf32(const Setup *setup) {
    return json_flag_at(setup->spec, "tf32") && setup->design.variables.type == ELEMENT_FLOAT32 &&
           setup->design.family != &GP_FAMILY;
}

bool setup_move_to_gpu(Setup *setup, const Graph *graph) {
    bool is_told = wants(setup, "cuda"), may_choose = wants(setup, "auto") && would_gain(setup);
    json_auto_t *survey = is_told || may_choose ? survey_gpus(setup) : NULL;
    json_object_set_new(setup->spec, "device", json_string("cpu"));
    if (!is_told && most_of(survey, "free_bytes") == 0) return false;
    if (!setup->gpu) setup->gpu = gpu_create(allows_tf32(setup));
    const Device *device = gpu_device(setup->gpu);
    Plan *plan = plan_create(graph, device, NULL, setup->batch_rows);
    Predictor *predictor =
        predictor_plan_on(device, &setup->design, NO_LAYER, size_max(1, setup->validation_rows.count), 1);
    setup->gpu_bytes = gpu_bytes(setup, plan, predictor);
    if (!is_told && setup->gpu_bytes > most_of(survey, "free_bytes")) {
        predictor_free(predictor);
        gpu_free(setup->gpu);
        setup->gpu = NULL;
        return false;
    }
    int64_t limit = most_of(survey, "memory_bytes");
    if (limit > 0 && setup->gpu_bytes > limit) refuse_size(setup, plan, limit);
    predictor_free(setup->predictor);
    setup->plan = plan;
    setup->predictor = predictor;
    setup->lanes = 1;
    json_object_update_new(setup->spec, json_pack("{s:s, s:i}", "device", "cuda", "threads", 1));
    return true;
}

bool setup_start_device(const Setup *setup, Error *error) {
    return !setup->gpu || gpu_start(setup->gpu, setup->gpu_bytes, error);
}
