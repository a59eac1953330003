/* The server's side of api/gpu_inference.h. */
#pragma once

#include "service/model_workers.h"

/* As model_workers_call, but on a GPU if the call is large and one has room. It never waits for one. Whatever goes
 * wrong there, the call is made again on the CPU. */
void gpu_calls_answer(ModelWorkers *workers, Supervisor *supervisor, InferenceCall *call);
