#include "service/gpu_calls.h"

#include "api/gpu_inference.h"
#include "api/log.h"
#include "engine/base/json.h"
#include "engine/base/text.h"

/* With one more member in its task. It takes the value. */
static void call_with(ModelWorkers *workers, InferenceCall *call, const char *key, json_t *value) {
    const json_t *given = call->task;
    json_auto_t *task = json_copy((json_t *)given);
    json_object_set_new(task, key, value);
    call->task = task;
    model_workers_call(workers, call);
    call->task = given;
}

static void forget_failure(InferenceCall *call) {
    *call->error = (Error){0};
    json_decrefp(&call->warnings);
}

/* False if the CPU is to try. A client that has gone, or a limit on the time, is not the GPU's fault. */
static bool try_on_gpu(ModelWorkers *workers, Supervisor *supervisor, InferenceCall *call, int64_t bytes) {
    GpuGrant grant = supervisor_take_gpu(supervisor, bytes);
    if (!grant.numbers) return false;
    int number = __builtin_ctzll(grant.numbers);
    bool was_one_off = call->is_one_off;
    call->is_one_off = true;
    call_with(workers, call, TASK_GPU, json_integer(number));
    call->is_one_off = was_one_off;
    supervisor_return_gpu(supervisor, grant);
    const char *code = call->error->code;
    bool is_gpu_s_fault = strstr(code, "gpu") || strstr(code, "module") || text_equals(code, "worker_died");
    if (is_gpu_s_fault) log_error("gpu_prediction_failed", NULL, call->error);
    if (!error_is_set(call->error)) log_event(LOG_INFO, "predicted_on_gpu", "{s:i}", "gpu", number);
    return !is_gpu_s_fault;
}

void gpu_calls_answer(ModelWorkers *workers, Supervisor *supervisor, InferenceCall *call) {
    if (!call->may_share && supervisor_may_have_gpu(supervisor)) {
        call_with(workers, call, TASK_MAY_ASK_FOR_GPU, json_true());
        if (!text_equals(call->error->code, WANTS_GPU)) return;
        int64_t bytes = strtoll(call->error->detail, NULL, 10);
        forget_failure(call);
        if (try_on_gpu(workers, supervisor, call, bytes)) return;
        forget_failure(call);
    }
    model_workers_call(workers, call);
}
