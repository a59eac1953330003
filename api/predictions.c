/* Predict and evaluate. A request runs in the cheapest place that is safe: on its I/O thread if it is known to be
 * quick, in a pool of the server's if it is a few rows of JSON, and otherwise in a child process. */
#include "api/guards.h"
#include "api/handlers.h"
#include "api/limits.h"
#include "api/task.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "engine/pretrained.h"
#include "store/jobs.h"
#include "store/models.h"

enum { SMALL_ROWS = 1000, SMALL_REPLY_BYTES = 8 << 20, WARNINGS_HEADER_BYTES = 4096 };

/* A model of this size takes about as long to run on a row as the row takes to parse. */
enum { MODEL_UNIT_BYTES = 64 << 10 };

static const double QUICK_SECONDS = 0.001;
/* Less takes no longer on one core than a child would take to load a pretrained model. */
static const double SMALL_FLOPS = 5e10;

static Inference inference_of(const Request *request) {
    bool is_evaluation = text_equals(request->route->operation, "evaluate");
    return (Inference){is_evaluation,
                       {.model_id = request->resource_id.text,
                        .layer = json_text_at(request->query, "layer"),
                        .keep = json_text_at(request->query, "keep"),
                        .as_csv = !is_evaluation && request_prefers(request, "text/csv"),
                        .is_text_exact = json_flag_at(request->query, "exact_text"),
                        .detail = prediction_detail_from_json(request->query),
                        .series = series_options_from_json(request->query)}};
}

static const char *content_type(Inference inference) {
    return inference.options.as_csv ? "text/csv; charset=utf-8" : JSON_TYPE;
}

static Path model_file(const Request *request) {
    return store_model_file(request->store, request->resource_id.text);
}

/* CSV has no place for warnings, so as many as fit go in a header, as JSON. */
static void set_csv_headers(Request *request, const json_t *warnings) {
    request_set_header(request, HEADER_MODEL, "%s", request->resource_id.text);
    json_auto_t *shown = json_copy((json_t *)warnings);
    char text[WARNINGS_HEADER_BYTES];
    for (; json_array_size(shown) > 0; json_array_remove(shown, json_array_size(shown) - 1)) {
        size_t length = json_dumpb(shown, text, sizeof text, JSON_COMPACT | JSON_ENSURE_ASCII);
        if (length >= sizeof text) continue;
        request_set_header(request, HEADER_WARNINGS, "%.*s", (int)length, text);
        return;
    }
}

/* A name may have moved on, and its old model been deleted, while this request waited. If so, this clears the error
 * and resolves the name again. */
static bool follow_name(Request *request) {
    if (request->error.kind != ERROR_NOT_FOUND) return false;
    Id now = models_resolve(request->store, request->arguments[0], &(Error){0});
    if (!*now.text || text_equals(now.text, request->resource_id.text)) return false;
    request->error = (Error){0};
    return models_resolve_url(request);
}

static bool locate_dataset(Request *request, Path *folder) {
    if (datasets_locate(request->store, request->input.dataset, folder, &request->error)) return true;
    if (request->error.kind == ERROR_NOT_FOUND) request->error.kind = ERROR_INVALID; /* the URL is right */
    return false;
}

/* The work grows with the input, and with the model that each row of it passes through. */
static void continue_in_pool(Request *request, WorkKind kind, Handler *handler) {
    Path folder;
    int64_t input_bytes = request->body.bytes, model_bytes = file_stats(model_file(request).text).bytes;
    if (request->input.kind == INPUT_DATASET && locate_dataset(request, &folder))
        input_bytes = file_stats(folder.text).bytes;
    request_continue(request, kind, size_multiply(input_bytes, 1 + model_bytes / MODEL_UNIT_BYTES), handler);
}

/* The output of a layer can give away the weights, as an embedding's does, so it counts as reading the model. */
static bool may_see_layer(Request *request) {
    return !json_object_get(request->query, "layer") || guard_scope(request, SCOPE_READ, "a layer's output");
}

static void add_input(Request *request, json_t *task) {
    Path folder;
    if (request->input.kind != INPUT_DATASET) {
        json_object_set_new(task, "may_be_json", json_boolean(!request->body.is_form));
        json_object_update_new(task, datasets_describe_upload(request, NULL));
    } else if (locate_dataset(request, &folder)) {
        json_object_set_new(task, "dataset", json_string_nocheck(folder.text));
    }
}

static void answer_in_child(Request *request) {
    Path output = path_format("%s/reply", body_folder(&request->body));
    json_t *task =
        json_pack("{s:s, s:s, s:s}", "kind", "infer", "model", model_file(request).text, "output", output.text);
    add_input(request, task); /* first, as a form's fields join the query */
    may_see_layer(request);
    Inference inference = inference_of(request);
    json_object_set_new(task, "inference", inference_to_json(inference));
    json_auto_t *result = request_run_task(request, task);
    if (follow_name(request)) {
        continue_in_pool(request, WORK_CHILD_INFER, answer_in_child);
        return;
    }
    if (inference.options.as_csv) set_csv_headers(request, json_object_get(result, "warnings"));
    reply_task_output(request, content_type(inference), output.text);
}

/* A failed write ends the prediction early. */
static ssize_t append_to_buffer(void *buffer, const char *bytes, size_t length) {
    return buffer_append(buffer, bytes, length) ? (ssize_t)length : 0;
}

static void write_to_buffer(Inference inference, const Model *model, const Dataset *dataset, Buffer *reply,
                            Error *error) {
    FILE *stream = fopencookie(reply, "w", (cookie_io_functions_t){.write = append_to_buffer});
    if (stream) inference_write(inference, model, dataset, stream, error);
    if (!stream || fclose(stream) != 0) error_from_errno(error, "cannot write the reply");
}

/* The time that a plain row takes says nothing of these. */
static bool does_more_than_predict(const Request *request) {
    return json_object_get(request->query, "layer") || json_flag_at(request->query, "explain");
}

static void answer_here(Request *request, CachedModel *cached) {
    double began = clock_seconds();
    Error *error = &request->error;
    Inference inference = inference_of(request);
    json_auto_t *warnings = inference.options.warnings = inference.options.as_csv ? json_array() : NULL;
    inference.options.must_be_brief = true;
    Buffer reply = {.limit = SMALL_REPLY_BYTES};
    Dataset *dataset = dataset_from_input(&request->input, model_decoded_schema(cached->model), NULL, error);
    if (dataset) {
        write_to_buffer(inference, cached->model, dataset, &reply, error);
        if (!error_is_set(error) && dataset->rows > 0 && !does_more_than_predict(request))
            cached->seconds_per_row = (clock_seconds() - began) / (double)dataset->rows;
        dataset_close(dataset);
    }
    if (reply.overflowed || text_equals(error->code, "dataset_too_large") ||
        text_equals(error->code, "too_much_to_explain")) {
        *error = (Error){0};
        buffer_free(&reply);
        request_continue(request, WORK_CHILD_INFER, SMALL_REPLY_BYTES, answer_in_child);
        return;
    }
    if (inference.options.as_csv) set_csv_headers(request, warnings);
    reply_bytes(request, content_type(inference), reply.bytes, reply.length);
}

static void answer_in_pool(Request *request) {
    Api *api = request->api;
    Path file = model_file(request);
    if (file_stats(file.text).bytes > api->settings.model_cache_bytes / 2) {
        continue_in_pool(request, WORK_CHILD_INFER, answer_in_child);
        return;
    }
    CachedModel *cached = model_cache_load(api->models, request->resource_id.text, file.text, &request->error);
    /* A small file can need much memory to run, and a few texts much time, for which a child gets the idle cores. */
    if (cached && (cached->bytes > api->settings.model_cache_bytes ||
                   pretrained_flops_per_byte(cached->model) * (double)request->body.bytes > SMALL_FLOPS))
        continue_in_pool(request, WORK_CHILD_INFER, answer_in_child);
    else if (cached)
        answer_here(request, cached);
    else if (follow_name(request))
        continue_in_pool(request, WORK_PREDICT, answer_in_pool);
    model_cache_release(api->models, cached);
}

/* A body that is not in memory counts as a file here, and the child process finds out what it is. */
static bool read_input(Request *request) {
    const Body *body = &request->body;
    PredictionInput *input = &request->input;
    if (body->file_count > 0) return true;
    if (!prediction_input_identify(buffer_text(&body->memory), body->memory.length, LIMIT_JSON_ROWS_BYTES, input,
                                   &request->error))
        return false;
    if (input->kind == INPUT_DATASET && !guard_scope(request, SCOPE_READ, "a stored dataset")) return false;
    return input->kind == INPUT_FILE || require_no_reader_options(request->query, &request->error);
}

void handle_inference(Request *request) {
    if (!may_see_layer(request) || !read_input(request) || !models_resolve_url(request)) return;
    const PredictionInput *input = &request->input;
    if (input->kind != INPUT_ROWS || input->row_count > SMALL_ROWS) {
        continue_in_pool(request, WORK_CHILD_INFER, answer_in_child);
        return;
    }
    CachedModel *cached = model_cache_find(request->api->models, request->resource_id.text);
    if (cached && !does_more_than_predict(request) &&
        cached->seconds_per_row * (double)input->row_count < QUICK_SECONDS)
        answer_here(request, cached);
    else
        continue_in_pool(request, WORK_PREDICT, answer_in_pool);
    model_cache_release(request->api->models, cached);
}

static bool has_forecast(const json_t *job, Error *error) {
    if (!json_is_object(json_object_get(json_object_get(job, "spec"), "sequence")))
        return error_set(error, ERROR_INVALID, "not_a_forecast",
                         "the job has no \"sequence\", so it forecasts nothing");
    if (!json_text_at(job, "model"))
        return error_set(error, ERROR_CONFLICT, "no_model", "the job has no model: its state is \"%s\"",
                         json_text_at(job, "state"));
    return true;
}

/* It is a prediction by the job's model, for the job's dataset. */
void handle_get_forecast(Request *request) {
    json_auto_t *job = jobs_get(request->store, request->arguments[0], &request->error);
    if (!job || !has_forecast(job, &request->error)) return;
    request->resource_id = id_from_text(json_text_at(job, "model"));
    request->input.kind = INPUT_DATASET;
    snprintf(request->input.dataset, sizeof request->input.dataset, "%s", json_text_at(job, "dataset"));
    continue_in_pool(request, WORK_CHILD_INFER, answer_in_child);
}
