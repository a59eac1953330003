#include "service/model_worker.h"

#include "api/inference.h"
#include "api/integrity.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "service/channel.h"
#include "service/federation/vertical/predict.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

/* So much freed memory is kept for the next call, which then has no pages to fault in. */
enum { SPARE_BYTES = 16 << 20 };

static const Channel SERVER = {STDIN_FILENO};

typedef struct {
    Model *model;
    const char *scratch_folder;
    int statistics;        /* /proc/self/statm */
    int64_t trimmed_bytes; /* what it held when it last gave memory back */
} ModelWorker;

/* Without the pages of mapped files, which the system takes back when it needs them. */
static int64_t resident_bytes(const ModelWorker *worker) {
    char line[128] = "", *rest = line;
    if (pread(worker->statistics, line, sizeof line - 1, 0) <= 0 || strtoll(line, &rest, 10) <= 0) return 0;
    int64_t resident = strtoll(rest, &rest, 10), shared = strtoll(rest, NULL, 10);
    return (resident - shared) * sysconf(_SC_PAGESIZE);
}

static int64_t trim_memory(ModelWorker *worker) {
    int64_t bytes = resident_bytes(worker);
    if (bytes <= worker->trimmed_bytes + SPARE_BYTES) return bytes;
    malloc_trim(0);
    return worker->trimmed_bytes = resident_bytes(worker);
}

static bool send_outcome(const InferenceCall *call, int64_t resident) {
    const Error *error = call->error;
    const Spool *reply = &call->reply;
    json_auto_t *head = json_pack("{s:I, s:O*}", "resident_bytes", (json_int_t)resident, "warnings", call->warnings);
    Message message = {head, .descriptor = -1};
    if (error_is_set(error)) {
        json_object_set_new(head, "error",
                            json_pack("{s:i, s:s, s:o}", "kind", error->kind, "code", error->code, "detail",
                                      json_from_text(error->detail)));
    } else if (reply->has_file) {
        json_object_set_new(head, "file_bytes", json_integer(reply->bytes));
        message.descriptor = reply->descriptor;
    } else {
        message.bytes = reply->memory.bytes;
        message.length = reply->memory.length;
    }
    return channel_send(&SERVER, &message);
}

static const Dataset *ask_parties(const Model *model, const Dataset *dataset, const InferenceCall *call,
                                  Inference inference, Arena *arena) {
    ScoreRequest request = {json_object_get(json_object_get(call->task, "links"), "parties"), inference.is_evaluation,
                            inference.options.threads};
    return vertical_add_scores(model, dataset, request, arena, call->error);
}

static bool answer_batch(ModelWorker *worker, const Message *messages, int count) {
    SCOPED InferenceCall *calls = memory_alloc((size_t)count, sizeof *calls);
    SCOPED Error *errors = memory_alloc((size_t)count, sizeof *errors);
    for (int i = 0; i < count; i++)
        calls[i] = (InferenceCall){json_object_get(messages[i].head, "task"), messages[i].bytes, messages[i].length,
                                   .error = &errors[i]};
    inference_answer(worker->model, calls, count, (int)json_integer_at(messages->head, "threads"),
                     worker->scratch_folder, ask_parties);
    int64_t resident = trim_memory(worker);
    bool is_sent = true;
    for (InferenceCall *call = calls; call < calls + count; call++) {
        is_sent = is_sent && send_outcome(call, resident);
        spool_free(&call->reply);
        json_decref(call->warnings);
    }
    return is_sent;
}

/* False once the server has hung up. */
static bool serve_batch(ModelWorker *worker) {
    Message messages[MOST_BATCHED_CALLS];
    int count = 0;
    bool is_open;
    do
        is_open = channel_receive(&SERVER, &messages[count++]);
    while (is_open && count < size_min(json_integer_at(messages->head, "count"), MOST_BATCHED_CALLS));
    is_open = is_open && answer_batch(worker, messages, count);
    for (int i = 0; i < count; i++)
        message_free(&messages[i]);
    return is_open;
}

json_t *model_worker_run(const json_t *task, Error *error) {
    ModelWorker worker = {integrity_load_model(json_text_at(task, "model"), error), json_text_at(task, "scratch")};
    if (!worker.model) return NULL;
    model_keep_warm(worker.model);
    mallopt(M_MMAP_THRESHOLD, SPARE_BYTES / 2);
    mallopt(M_TRIM_THRESHOLD, SPARE_BYTES);
    worker.statistics = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    while (serve_batch(&worker))
        continue;
    model_free(worker.model);
    return json_object();
}
