/* Loading the CUDA module, which brings in some hundred megabytes of libraries. The server leaves that to children. */
#pragma once

#include "engine/devices/cuda/module.h"

/* NULL, with the reason, if the module or the driver is missing. Thread-safe. */
const GpuModule *gpu_module(Error *error);
/* See engine_survey_gpus and engine_keep_to_gpu. */
json_t *gpu_survey(void);
void gpu_keep_to(int number);
