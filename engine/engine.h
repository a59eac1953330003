/* The engine trains and predicts, and knows neither HTTP nor SQL.
 *
 * Its public headers are this one, job.h, model.h, data/dataset.h and those of base/. */
#pragma once

#include <jansson.h>
#include <stdint.h>

struct Model;

/* Call once, before any thread starts: it sets the environment that OpenBLAS reads when it is loaded. */
void engine_start(void);

/* {name: "cpu", kernels: "avx2"} */
json_t *engine_describe_cpu(void);
/* {gpus: [{number, uuid, model, compute_capability, memory_bytes, free_bytes, exclusive}], reason, nccl_fault?}. The
 * reason is null or says why there are none, and the fault why several cannot work together. It loads CUDA for good, so
 * it is not for a server's own process. Its first call must come before any job runs. */
json_t *engine_list_gpus(void);
/* Leaves this process only the GPU with that number in a survey. Call it before CUDA loads or a thread starts. */
void engine_keep_to_gpu(int number);

/* What a prediction for so many rows would reserve of a GPU, if it would end sooner there than on so many cores; else
 * 0. On a GPU it should have no more threads than MOST_GPU_INFERENCES, as each has its own copy of the weights. */
enum { MOST_GPU_INFERENCES = 4 };
int64_t engine_gpu_bytes_to_predict(const struct Model *model, int64_t rows, int threads);
/* From now on the model's networks run on the first visible GPU. */
void engine_predict_on_gpu(const struct Model *model);

/* The limits on a spec, by name. */
json_t *engine_describe_limits(void);
/* The JSON Schema (2020-12) of a job spec, made from the field tables. */
json_t *engine_spec_schema(void);
