/* A large prediction moves to a GPU. Only a model's worker learns how many rows a call has, and only the server hands
 * out GPUs, so the worker gives such a call back. The server then sends it to a worker of its own that has a GPU, and
 * the long-lived workers never load CUDA. This is the worker's side; service/gpu_calls.h is the server's. */
#pragma once

#include "api/inference.h"

/* A call's task may have one of these: a flag, or the number of the GPU to use. */
#define TASK_MAY_ASK_FOR_GPU "may_ask_for_gpu"
#define TASK_GPU "gpu"
/* The code of the error by which a call is given back. Its detail is the bytes to reserve. */
#define WANTS_GPU "wants_gpu"

/* Puts the model on the call's GPU, if it has one, and returns the threads to use of those offered. */
int inference_take_gpu(const InferenceCall *call, const Model *model, int threads);
/* True, with that error, if the call may ask for a GPU and would gain from one. */
bool inference_asks_for_gpu(const InferenceCall *call, const Model *model, const Dataset *dataset, int threads);
