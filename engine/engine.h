/* The engine trains and predicts, and knows neither HTTP nor SQL.
 *
 * Its public headers are this one, job.h, model.h, data/dataset.h and those of base/. */
#pragma once

#include <jansson.h>

/* Call once, before any thread starts: it sets the environment that OpenBLAS reads when it is loaded. */
void engine_start(void);

/* {name: "cpu", kernels: "avx2"} */
json_t *engine_describe_cpu(void);
/* {gpus: [{number, uuid, model, compute_capability, memory_bytes, free_bytes}], reason}, where the reason is null or
 * says why there are none. It loads CUDA for good, so it is not for a server's own process. Its first call must come
 * before any job runs. */
json_t *engine_list_gpus(void);
/* Leaves this process only the GPU with that number in a survey. Call it before CUDA loads or a thread starts. */
void engine_keep_to_gpu(int number);

/* The limits on a spec, by name. */
json_t *engine_describe_limits(void);
/* The JSON Schema (2020-12) of a job spec, made from the field tables. */
json_t *engine_spec_schema(void);
