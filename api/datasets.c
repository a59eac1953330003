#include "api/handlers.h"
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/data/dataset.h"

/* A form may give as a field what could also be in the query. */
static bool take_as_parameter(Request *request, const BodyFile *part) {
    const Parameter *parameter =
        *part->header.filename ? NULL : route_find_parameter(request->route, part->header.name);
    json_auto_t *text = parameter ? body_file_text(&request->body, part) : NULL;
    if (text)
        json_object_set_new(request->query, parameter->name,
                            parameter_parse(parameter, json_string_value(text), &request->error));
    return parameter != NULL;
}

static bool is_listed(const char *const *names, const char *name) {
    for (; names && *names; names++)
        if (text_equals(*names, name)) return true;
    return false;
}

json_t *datasets_describe_upload(Request *request, const char *const *skipped) {
    Body *body = &request->body;
    json_t *sources = json_array(), *options = json_object();
    if (body->bytes == 0)
        error_set(&request->error, ERROR_INVALID, "empty_body",
                  "the body is empty, so it has no rows: send a file with --data-binary @FILE");
    body_to_file(body);
    for (const BodyFile *part = body->files; part < body->files + body->file_count; part++) {
        if (is_listed(skipped, part->header.name) || take_as_parameter(request, part)) continue;
        body_refuse_file_name(body, part);
        json_array_append_new(sources, json_pack("{s:s, s:s*, s:s*}", "path", part->path, "field",
                                                 body->is_form ? part->header.name : NULL, "filename",
                                                 *part->header.filename ? part->header.filename : NULL));
    }
    if (json_array_size(sources) == 0)
        error_set(&request->error, ERROR_INVALID, "no_file", "the form has no data file: add one with -F data=@FILE");
    for (const Parameter *parameter = READER_PARAMETERS; parameter->name; parameter++)
        json_object_set(options, parameter->name, json_object_get(request->query, parameter->name));
    return json_pack("{s:o, s:o}", "sources", sources, "options", options);
}

/* Several sources have one hash between them, which the parser computes. */
static UploadHasher *hasher_of_only_source(const Body *body, const json_t *sources) {
    const char *path = json_array_size(sources) == 1 ? json_text_at(json_array_get(sources, 0), "path") : NULL;
    for (const BodyFile *part = body->files; part < body->files + body->file_count; part++)
        if (text_equals(part->path, path)) return part->hasher;
    return NULL;
}

static json_t *run_parse_task(Request *request, json_t *task, const char *folder) {
    UploadHasher *hasher = hasher_of_only_source(&request->body, json_object_get(task, "sources"));
    if (!hasher || error_is_set(&request->error)) return request_run_task(request, task);
    json_object_set_new(json_object_get(task, "options"), "is_hashed", json_true());
    upload_hasher_save_in(hasher, folder);
    json_auto_t *description = request_run_task(request, task);
    char sha256[SHA256_TEXT_SIZE];
    if (!description || !upload_hasher_finish(hasher, sha256, &request->error)) return NULL;
    json_object_set_new(description, "sha256", json_string(sha256));
    return json_incref(description);
}

json_t *datasets_parse_upload(Request *request, const char *const *skipped, NewDataset *dataset) {
    json_t *task = datasets_describe_upload(request, skipped);
    json_t *filename = json_object_get(json_array_get(json_object_get(task, "sources"), 0), "filename");
    if (!json_object_get(request->query, "name")) json_object_set(request->query, "name", filename);
    dataset->id = id_create("dataset_");
    dataset->name = json_text_at(request->query, "name");
    dataset->folder = path_format("%s/parsed", body_folder(&request->body));
    json_object_update_new(task, json_pack("{s:s, s:s}", "kind", "parse", "folder", dataset->folder.text));
    json_t *description = run_parse_task(request, task, dataset->folder.text);
    dataset->description = description;
    return description;
}

static void store_upload(Request *request) {
    NewDataset dataset;
    if (!store_require_room(request->store, 0, &request->error)) return;
    json_auto_t *description = datasets_parse_upload(request, NULL, &dataset);
    request->resource_id = dataset.id;
    if (description && !datasets_add(request->store, &dataset, &request->key, &request->error))
        request_is_replay(request);
}

void handle_create_dataset(Request *request) {
    if (!request_is_replay(request)) store_upload(request);
    reply_json(request, datasets_get(request->store, request->resource_id.text, &request->error));
    request_set_location(request, "datasets");
}

void handle_list_datasets(Request *request) {
    reply_json(request, datasets_list(request->store, request_page(request), &request->error));
}

void handle_get_dataset(Request *request) {
    reply_json(request, datasets_get(request->store, request->arguments[0], &request->error));
}

void handle_delete_dataset(Request *request) {
    if (datasets_delete(request->store, request->arguments[0], &request->error)) reply_nothing(request);
}
