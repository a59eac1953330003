#include "api/gpu_inference.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/engine.h"

int inference_take_gpu(const InferenceCall *call, const Model *model, int threads) {
    if (!json_object_get(call->task, TASK_GPU)) return threads;
    engine_keep_to_gpu((int)json_integer_at(call->task, TASK_GPU));
    engine_predict_on_gpu(model);
    return (int)size_min(threads, MOST_GPU_INFERENCES);
}

/* An explanation is many small runs, each of which would wait for the GPU. */
bool inference_asks_for_gpu(const InferenceCall *call, const Model *model, const Dataset *dataset, int threads) {
    bool may_ask = json_flag_at(call->task, TASK_MAY_ASK_FOR_GPU) &&
                   !json_flag_at(json_object_get(call->task, "inference"), "explain");
    int64_t bytes = may_ask ? engine_gpu_bytes_to_predict(model, dataset->rows, threads) : 0;
    if (bytes > 0) error_set(call->error, ERROR_CONFLICT, WANTS_GPU, "%lld", (long long)bytes);
    return bytes > 0;
}
