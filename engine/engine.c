#include "engine/engine.h"

#include "engine/crypto/keys.h"
#include "engine/devices/cpu/cpu.h"
#include "engine/devices/cuda/gpu.h"
#include "engine/job/resolved.h"
#include "engine/review.h"
#include "engine/spec/limits.h"

void engine_start(void) {
    cpu_start();
    crypto_start();
}

json_t *engine_describe_cpu(void) {
    const Device *cpu = cpu_device();
    return json_pack("{s:s, s:s}", "name", cpu->name, "kernels", cpu->kernels);
}

json_t *engine_list_gpus(void) {
    return gpu_survey();
}

void engine_keep_to_gpu(int number) {
    gpu_keep_to(number);
}

json_t *engine_describe_limits(void) {
    json_t *limits =
        json_pack("{s:i, s:i, s:i, s:I, s:i, s:i, s:i, s:i, s:i, s:f}", "layers", MOST_LAYERS, "units", MOST_UNITS,
                  "row_elements", MOST_ROW_ELEMENTS, "parameters", (json_int_t)MOST_PARAMETERS, "classes", MOST_CLASSES,
                  "labels", MOST_LABELS, "interval_targets", MOST_CALIBRATED_TARGETS, "epochs", MOST_EPOCHS, "threads",
                  MOST_THREADS, "explanation_operations", MOST_EXPLANATION_OPERATIONS);
    json_object_update_new(limits,
                           json_pack("{s:i, s:i, s:i, s:i, s:i, s:i}", "window", MOST_WINDOW, "horizon", MOST_WINDOW,
                                     "seasons", MOST_SEASONS, "season_steps", MOST_SEASON_STEPS, "known_columns",
                                     MOST_KNOWN_COLUMNS, "evaluated_origins", MOST_EVALUATED_ORIGINS));
    json_object_update_new(limits, json_pack("{s:i, s:f, s:f}", "held_out_probabilities", MOST_HELD_OUT_PROBABILITIES,
                                             "least_coverage", LEAST_COVERAGE, "most_coverage", MOST_COVERAGE));
    return limits;
}

json_t *engine_spec_schema(void) {
    return field_schema(&JOB_FIELD);
}
