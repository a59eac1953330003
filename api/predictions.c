/* Predict and evaluate. A request runs in the cheapest place that is safe: on its I/O thread if it is known to be
 * quick, in a lane if it is small, and otherwise in a child process. */
#include "api/handlers.h"
#include "api/request.h"
#include "api/task.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "store/datasets.h"
#include "store/models.h"

#include <string.h>
#include <sys/stat.h>

enum { SMALL_ROWS = 1000, SMALL_REPLY_BYTES = 8 << 20, WARNINGS_HEADER_BYTES = 4096 };

static const double QUICK_SECONDS = 0.001;

static const json_t *rows_of(const Request *request) {
    return json_object_get(request->document, "rows");
}

static bool asks_for_layer(const Request *request) {
    return json_object_get(request->document, "layer") != NULL;
}

static const char *content_type(const Request *request) {
    return json_flag_at(request->document, "as_csv") ? "text/csv; charset=utf-8" : JSON_TYPE;
}

/* CSV has no place for warnings, so as many as fit go in a header, as JSON. */
static void set_csv_headers(Request *request, const json_t *warnings) {
    if (!json_flag_at(request->document, "as_csv") || error_is_set(&request->error)) return;
    request_set_header(request, "Traind-Model", request->subject.text);
    json_auto_t *shown = json_copy((json_t *)warnings);
    char text[WARNINGS_HEADER_BYTES];
    for (; json_array_size(shown) > 0; json_array_remove(shown, json_array_size(shown) - 1)) {
        size_t length = json_dumpb(shown, text, sizeof text, JSON_COMPACT | JSON_ENSURE_ASCII);
        if (length >= sizeof text) continue;
        text[length] = '\0';
        request_set_header(request, "Traind-Warnings", text);
        return;
    }
}

static bool resolve_model(Request *request) {
    request->subject = models_resolve(request->store, request->arguments[0], &request->error);
    json_object_set_new(request->document, "model_id", json_string(request->subject.text));
    return !error_is_set(&request->error);
}

/* A name may have moved on, and its old model been deleted, while this request waited. It then starts again. */
static bool follow_name(Request *request) {
    if (request->error.kind != ERROR_NOT_FOUND) return false;
    Error ignored = {0};
    Id now = models_resolve(request->store, request->arguments[0], &ignored);
    if (!*now.text || strcmp(now.text, request->subject.text) == 0) return false;
    request->error = (Error){0};
    return resolve_model(request);
}

static void copy_parameters(const Request *request, json_t *inference) {
    json_object_set(inference, "layer", json_object_get(request->query, "layer"));
    json_object_set(inference, "keep", json_object_get(request->query, "keep"));
}

static void add_input(Request *request, json_t *task) {
    const char *dataset = json_text_at(request->document, "dataset");
    Path folder;
    if (dataset && datasets_locate(request->store, dataset, &folder, &request->error))
        json_object_set_new(task, "dataset", json_string_nocheck(folder.text));
    if (dataset && request->error.kind == ERROR_NOT_FOUND) request->error.kind = ERROR_INVALID;
    if (dataset || rows_of(request)) return;
    json_object_set_new(task, "may_be_json", json_boolean(!request->body.is_form));
    json_object_update_new(task, datasets_describe_upload(request, NULL));
    copy_parameters(request, task); /* a form's fields have joined the query */
}

static void answer_in_child(Request *request) {
    Path output = path_format("%s/reply", body_folder(&request->body)),
         model = store_model_file(request->store, request->subject.text);
    json_t *task = json_pack("{s:s, s:s, s:s}", "kind", "infer", "model", model.text, "output", output.text);
    json_object_update(task, request->document);
    add_input(request, task);
    json_auto_t *result = request_run_task(request, task);
    if (follow_name(request)) {
        request_continue(request, LANE_CHILD, answer_in_child);
        return;
    }
    set_csv_headers(request, json_object_get(result, "warnings"));
    reply_file(request, content_type(request), output.text);
}

/* The Buffer remembers what it had to drop. */
static ssize_t append_to_buffer(void *buffer, const char *bytes, size_t length) {
    buffer_append(buffer, bytes, length);
    return (ssize_t)length;
}

static void answer_here(Request *request, CachedModel *cached) {
    double began = clock_seconds();
    Dataset *dataset = dataset_from_rows(rows_of(request), model_schema(cached->model), &request->error);
    if (!dataset) return;
    Buffer reply = {.limit = SMALL_REPLY_BYTES};
    json_auto_t *warnings = json_array();
    FILE *stream = fopencookie(&reply, "w", (cookie_io_functions_t){.write = append_to_buffer});
    if (stream) inference_write(request->document, cached->model, dataset, 1, warnings, stream, &request->error);
    if (!stream || fclose(stream) != 0) error_from_errno(&request->error, "cannot write the reply");
    if (!error_is_set(&request->error) && dataset->rows > 0 && !asks_for_layer(request))
        cached->seconds_per_row = (clock_seconds() - began) / (double)dataset->rows;
    dataset_close(dataset);
    if (reply.overflowed) {
        buffer_free(&reply);
        request_continue(request, LANE_CHILD, answer_in_child);
        return;
    }
    set_csv_headers(request, warnings);
    reply_bytes(request, content_type(request), reply.bytes, reply.length);
}

static void answer_in_lane(Request *request) {
    Api *api = request->api;
    Path file = store_model_file(request->store, request->subject.text);
    struct stat status;
    if (stat(file.text, &status) == 0 && status.st_size > api->settings.model_cache_bytes / 2) {
        request_continue(request, LANE_CHILD, answer_in_child);
        return;
    }
    CachedModel *cached = model_cache_load(api->models, request->subject.text, file.text, &request->error);
    if (cached && cached->bytes > api->settings.model_cache_bytes) /* a small file can need much memory to run */
        request_continue(request, LANE_CHILD, answer_in_child);
    else if (cached)
        answer_here(request, cached);
    else if (follow_name(request))
        request_continue(request, LANE_PREDICT, answer_in_lane);
    model_cache_release(api->models, cached);
}

/* The request's document becomes an inference (task.h), with the body's "rows" or "dataset" if it has them. */
static void begin(Request *request, bool is_evaluation) {
    const Buffer *body = &request->body.memory;
    json_t *inference = inference_parse_inputs(buffer_text(body), body->length, &request->error);
    if (inference) require_no_reader_options(request->query, &request->error);
    request->document = inference = inference ? inference : json_object();
    copy_parameters(request, inference);
    json_object_set_new(inference, "is_evaluation", json_boolean(is_evaluation));
    json_object_set_new(inference, "as_csv", json_boolean(!is_evaluation && request_prefers(request, "text/csv")));
    if (!resolve_model(request)) return;

    size_t rows = json_array_size(rows_of(request));
    if (!rows_of(request) || rows > SMALL_ROWS) {
        request_continue(request, LANE_CHILD, answer_in_child);
        return;
    }
    CachedModel *cached = model_cache_find(request->api->models, request->subject.text);
    if (cached && !asks_for_layer(request) && cached->seconds_per_row * (double)rows < QUICK_SECONDS)
        answer_here(request, cached);
    else
        request_continue(request, LANE_PREDICT, answer_in_lane);
    model_cache_release(request->api->models, cached);
}

void handle_predict(Request *request) {
    begin(request, false);
}

void handle_evaluate(Request *request) {
    begin(request, true);
}
