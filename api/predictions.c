/* Predict and evaluate. A request runs in the cheapest place that is safe: on its I/O thread if it is known to be
 * quick, in a pool of the server's if it is a few rows of JSON, and otherwise in a worker of the model's. */
#include "api/guards.h"
#include "api/handlers.h"
#include "api/inference.h"
#include "api/limits.h"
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

/* A model with a larger file is never loaded in the server. Its requests of a few rows share batches. */
enum { LARGE_MODEL_BYTES = 32 << 20, MOST_SHARING_ROWS = 16 };

static const double QUICK_SECONDS = 0.001;
/* More is worth the cores that a worker has. */
static const double SMALL_FLOPS = 1e9;

static Inference inference_of(const Request *request) {
    Inference inference = inference_from_json(request->query);
    inference.is_evaluation = text_equals(request->route->operation, "evaluate");
    inference.options.model_id = request->resource_id.text;
    inference.options.as_csv = !inference.is_evaluation && request_prefers(request, "text/csv");
    return inference;
}

static json_t *inference_to_json(const Request *request, Inference inference) {
    json_t *json = json_pack("{s:s, s:b, s:b}", "model", inference.options.model_id, "is_evaluation",
                             inference.is_evaluation, "as_csv", inference.options.as_csv);
    json_object_update_missing(json, request->query);
    return json;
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

/* The time that a plain row takes says nothing of these. */
static bool does_more_than_predict(const Request *request) {
    return json_object_get(request->query, "layer") || json_flag_at(request->query, "explain");
}

static bool is_large_model(const Request *request) {
    return file_stats(model_file(request).text).bytes >
           size_min(LARGE_MODEL_BYTES, request->api->settings.model_cache_bytes / 2);
}

static bool holds_one_picture(const Body *body) {
    if (body->file_count == 0) return prediction_input_is_picture(buffer_text(&body->memory), body->memory.length);
    bool is_picture = false;
    for (const BodyFile *part = body->files; !is_picture && part < body->files + body->file_count; part++) {
        Mapping file = {0};
        is_picture = mapping_open(&file, part->path, &(Error){0}) &&
                     prediction_input_is_picture(file.bytes, (size_t)file.length);
        mapping_close(&file);
    }
    return is_picture;
}

static bool may_share_batch(const Request *request) {
    const PredictionInput *input = &request->input;
    if (input->kind == INPUT_DATASET || does_more_than_predict(request) || !is_large_model(request)) return false;
    return input->kind == INPUT_ROWS ? input->row_count <= MOST_SHARING_ROWS : holds_one_picture(&request->body);
}

/* A body that is in memory goes to the worker as it is, unless it is so short that it may be a file's name. */
static void add_input(Request *request, json_t *task, InferenceCall *call) {
    enum { LONGEST_FILE_NAME = 256 };
    const Body *body = &request->body;
    Path folder;
    if (request->input.kind == INPUT_DATASET) {
        if (locate_dataset(request, &folder)) json_object_set_new(task, "dataset", json_string_nocheck(folder.text));
        return;
    }
    json_object_set_new(task, "may_be_json", json_boolean(!body->is_form));
    if (body->file_count > 0 || (request->input.kind == INPUT_FILE && body->bytes <= LONGEST_FILE_NAME)) {
        json_object_update_new(task, datasets_describe_upload(request, NULL));
        return;
    }
    json_object_set_new(task, "options", reader_options_in(request->query));
    call->body = buffer_text(&body->memory);
    call->body_length = body->memory.length;
}

static void continue_in_worker(Request *request);

static void answer_in_worker(Request *request) {
    const ApiCallbacks *callbacks = &request->api->callbacks;
    Path model = model_file(request);
    json_auto_t *task = json_pack("{s:I}", "unread_bytes", (json_int_t)request->api->reply_disk_budget.used);
    InferenceCall call = {task, .model_file = model.text, request_watched_socket(request), .error = &request->error};
    json_object_set_new(task, "links", models_parties(request->store, request->resource_id.text, &request->error));
    add_input(request, task, &call); /* first, as a form's fields join the query */
    if (error_is_set(&request->error) || !may_see_layer(request) || !request_require_running(request)) return;
    Inference inference = inference_of(request);
    json_object_set_new(task, "inference", inference_to_json(request, inference));
    call.may_share = request->work.kind == WORK_BATCH && !does_more_than_predict(request);
    callbacks->infer(callbacks->context, &call);
    json_auto_t *warnings = call.warnings;
    if (follow_name(request)) {
        continue_in_worker(request);
        return;
    }
    if (inference.options.as_csv) set_csv_headers(request, warnings);
    reply_spool(request, content_type(inference), &call.reply);
}

static void continue_in_worker(Request *request) {
    if (may_share_batch(request))
        request_continue(request, WORK_BATCH, 0, answer_in_worker);
    else
        continue_in_pool(request, WORK_CHILD_INFER, answer_in_worker);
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
        request_continue(request, WORK_CHILD_INFER, SMALL_REPLY_BYTES, answer_in_worker);
        return;
    }
    if (inference.options.as_csv) set_csv_headers(request, warnings);
    reply_bytes(request, content_type(inference), reply.bytes, reply.length);
}

static void answer_in_pool(Request *request);

static void continue_with_few_rows(Request *request) {
    if (is_large_model(request))
        continue_in_worker(request);
    else
        continue_in_pool(request, WORK_PREDICT, answer_in_pool);
}

static void answer_in_pool(Request *request) {
    Api *api = request->api;
    Path file = model_file(request);
    CachedModel *cached = model_cache_load(api->models, request->resource_id.text, file.text, &request->error);
    /* A small file can need much memory to run, and a few texts much time, for which a worker gets the idle cores.
     * A vertical model waits for its parties. */
    if (cached && (model_lookup(cached->model) || cached->bytes > api->settings.model_cache_bytes ||
                   pretrained_flops_per_byte(cached->model) * (double)request->body.bytes > SMALL_FLOPS))
        continue_in_worker(request);
    else if (cached)
        answer_here(request, cached);
    else if (follow_name(request))
        continue_with_few_rows(request);
    model_cache_release(api->models, cached);
}

/* A body that is not in memory counts as a file here, and the worker finds out what it is. */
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
        continue_in_worker(request);
        return;
    }
    CachedModel *cached = model_cache_find(request->api->models, request->resource_id.text);
    if (cached && !model_lookup(cached->model) && !does_more_than_predict(request) &&
        cached->seconds_per_row * (double)input->row_count < QUICK_SECONDS)
        answer_here(request, cached);
    else
        continue_with_few_rows(request);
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
    continue_in_worker(request);
}
