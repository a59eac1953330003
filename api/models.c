#include "store/models.h"
#include "api/handlers.h"
#include "api/preconditions.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "store/model_hashes.h"

static void store_upload(Request *request) {
    Body *body = &request->body;
    if (!store_require_room(request->store, 0, &request->error) || !body_to_file(body)) return;
    if (body->file_count > 1) error_set(&request->error, ERROR_INVALID, "too_many_files", "a model is one file");
    const char *file = body->files[0].path;
    json_auto_t *description = request_run_task(request, json_pack("{s:s, s:s}", "kind", "describe", "model", file));
    if (description && !model_hash_record(description, file, &request->error)) return;
    request->resource_id = id_create("model_");
    if (description &&
        !models_add(request->store, request->resource_id.text, file, description, &request->key, &request->error))
        request_is_replay(request);
}

void handle_upload_model(Request *request) {
    if (!request_is_replay(request)) store_upload(request);
    reply_json(request, models_get(request->store, request->resource_id.text, &request->error));
    request_set_location(request, "models");
}

void handle_list_models(Request *request) {
    reply_json(request, models_list(request->store, json_flag_at(request->query, "published"), request_page(request),
                                    &request->error));
}

bool models_resolve_url(Request *request) {
    request->resource_id = models_resolve(request->store, request->arguments[0], &request->error);
    return !error_is_set(&request->error) && preconditions_require(request, request->resource_id.text);
}

/* For a request that changes a name, which need not exist: checks its preconditions against the model that the name
 * points at now. Returns that id, for the store to compare again as it commits; NULL if there are no preconditions. */
static const char *check_expected_model(Request *request) {
    if (!preconditions_are_given(request)) return NULL;
    request->resource_id = models_resolve(request->store, request->arguments[0], &(Error){0});
    preconditions_require(request, request->resource_id.text);
    return request->resource_id.text;
}

static void set_etag(Request *request, const char *id) {
    request_set_header(request, HEADER_ETAG, "\"%s\"", id);
}

void handle_get_model(Request *request) {
    json_t *model = models_get(request->store, request->arguments[0], &request->error);
    if (model && preconditions_require(request, json_text_at(model, "id")))
        set_etag(request, json_text_at(model, "id"));
    reply_json(request, model);
}

void handle_get_name_history(Request *request) {
    check_expected_model(request);
    if (error_is_set(&request->error)) return;
    reply_json(request,
               models_name_history(request->store, request->arguments[0], request_page(request), &request->error));
}

void handle_publish_model(Request *request) {
    Error *error = &request->error;
    json_auto_t *body = body_json(&request->body);
    const char *reference = json_text_at(body, "model");
    if (!reference || json_object_size(body) > 1) {
        error_set(error, ERROR_INVALID, "invalid_publication",
                  "send {\"model\": a model id, a job id, or name@version}");
        return;
    }
    const char *expected = check_expected_model(request);
    json_auto_t *model = models_get(request->store, reference, error);
    if (error->kind == ERROR_NOT_FOUND) error->kind = ERROR_INVALID; /* it is the body that is wrong, not the URL */
    if (model && !json_flag_at(model, "can_predict"))
        error_set(error, ERROR_INVALID, "cannot_predict", "this file has only weights, so it cannot serve a name");
    if (error_is_set(error) ||
        !models_publish(request->store, request->arguments[0], json_text_at(model, "id"), expected, error))
        return;
    json_t *published = models_get(request->store, request->arguments[0], error);
    if (published) set_etag(request, json_text_at(published, "id"));
    reply_json(request, published);
}

void handle_delete_model(Request *request) {
    const char *expected = check_expected_model(request);
    if (error_is_set(&request->error) ||
        !models_delete(request->store, request->arguments[0], expected, &request->error))
        return;
    api_forget_deleted_models(request->api);
    reply_nothing(request);
}

static Path model_file(const Request *request) {
    return store_model_file(request->store, request->resource_id.text);
}

/* Resolves the URL's model, and has `export` run in the pool for a file of that size. */
static void begin_export(Request *request, Handler *export) {
    if (!models_resolve_url(request)) return;
    set_etag(request, request->resource_id.text);
    request_continue(request, WORK_EXPORT, file_stats(model_file(request).text).bytes, export);
}

/* Runs a task that writes the reply, and frees the task. */
static void reply_with_task(Request *request, const char *content_type, json_t *task) {
    Path output = path_format("%s/reply", body_folder(&request->body));
    json_object_set_new(task, "output", json_string_nocheck(output.text));
    json_decref(integrity_run_model_task(request, task));
    reply_task_output(request, content_type, output.text);
}

static void name_download(Request *request, const char *extension) {
    request_set_header(request, HEADER_CONTENT_DISPOSITION, "attachment; filename=\"%s.%s\"", request->resource_id.text,
                       extension);
}

static void export_variables(Request *request) {
    reply_with_task(request, JSON_TYPE,
                    json_pack("{s:s, s:s*, s:b}", "kind", "variables", "name", request->arguments[1], "values",
                              json_flag_at(request->query, "values")));
}

static void export_safetensors(Request *request) {
    const char *layout = json_text_at(request->query, "layout");
    if (text_equals(layout, "keras")) { /* the stored file itself */
        json_decref(integrity_run_model_task(request, json_pack("{s:s}", "kind", "verify")));
        reply_file(request, BYTES_TYPE, model_file(request).text);
    } else {
        reply_with_task(request, BYTES_TYPE, json_pack("{s:s, s:s}", "kind", "safetensors", "layout", layout));
    }
    name_download(request, "safetensors");
}

static void export_onnx(Request *request) {
    reply_with_task(request, BYTES_TYPE, json_pack("{s:s}", "kind", "onnx"));
    name_download(request, "onnx");
}

void handle_get_variables(Request *request) {
    begin_export(request, export_variables);
}

void handle_get_safetensors(Request *request) {
    begin_export(request, export_safetensors);
}

void handle_get_onnx(Request *request) {
    begin_export(request, export_onnx);
}
