#include "store/models.h"
#include "api/handlers.h"
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/text.h"

static void store_upload(Request *request) {
    Body *body = &request->body;
    if (!store_require_room(request->store, 0, &request->error) || !body_to_file(body)) return;
    if (body->file_count > 1) error_set(&request->error, ERROR_INVALID, "too_many_files", "a model is one file");
    const char *file = body->files[0].path;
    json_auto_t *description = request_run_task(request, json_pack("{s:s, s:s}", "kind", "describe", "model", file));
    request->subject = id_create("model_");
    if (description &&
        !models_add(request->store, request->subject.text, file, description, &request->key, &request->error))
        request_is_repeat(request);
}

void handle_upload_model(Request *request) {
    if (!request_is_repeat(request)) store_upload(request);
    reply_json(request, models_get(request->store, request->subject.text, &request->error));
    request_set_location(request, "models", request->subject.text);
}

void handle_list_models(Request *request) {
    reply_json(request, models_list(request->store, json_flag_at(request->query, "published"), request_page(request),
                                    &request->error));
}

void handle_get_model(Request *request) {
    reply_json(request, models_get(request->store, request->arguments[0], &request->error));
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
    json_auto_t *model = models_get(request->store, reference, error);
    if (model && !json_flag_at(model, "can_predict"))
        error_set(error, ERROR_INVALID, "cannot_predict", "this file has only weights, so it cannot serve a name");
    if (model && models_publish(request->store, request->arguments[0], json_text_at(model, "id"), NULL, error))
        handle_get_model(request);
    else if (error->kind == ERROR_NOT_FOUND)
        error->kind = ERROR_INVALID; /* it is the body that is wrong, not the URL */
}

void handle_delete_model(Request *request) {
    if (!models_delete(request->store, request->arguments[0], NULL, &request->error)) return;
    api_forget_deleted_models(request->api);
    reply_nothing(request);
}

static Path resolve_file(Request *request) {
    request->subject = models_resolve(request->store, request->arguments[0], &request->error);
    return store_model_file(request->store, request->subject.text);
}

/* Takes the task, and adds its model and its output. */
static void reply_with_export(Request *request, const char *content_type, json_t *task) {
    Path model = resolve_file(request), output = path_format("%s/reply", body_folder(&request->body));
    json_object_update_new(task, json_pack("{s:s, s:s}", "model", model.text, "output", output.text));
    json_decref(request_run_task(request, task));
    reply_file(request, content_type, output.text);
}

static void name_download(Request *request, const char *extension) {
    char disposition[128];
    snprintf(disposition, sizeof disposition, "attachment; filename=\"%s.%s\"", request->subject.text, extension);
    if (!error_is_set(&request->error)) request_set_header(request, "Content-Disposition", disposition);
}

void handle_get_variables(Request *request) {
    reply_with_export(request, JSON_TYPE,
                      json_pack("{s:s, s:s*, s:b}", "kind", "variables", "name", request->arguments[1], "values",
                                json_flag_at(request->query, "values")));
}

void handle_get_safetensors(Request *request) {
    const char *layout = json_text_at(request->query, "layout");
    if (text_equals(layout, "keras"))
        reply_file(request, BYTES_TYPE, resolve_file(request).text);
    else
        reply_with_export(request, BYTES_TYPE, json_pack("{s:s, s:s}", "kind", "safetensors", "layout", layout));
    name_download(request, "safetensors");
}

void handle_get_onnx(Request *request) {
    reply_with_export(request, BYTES_TYPE, json_pack("{s:s}", "kind", "onnx"));
    name_download(request, "onnx");
}
