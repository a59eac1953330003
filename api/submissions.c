/* From a spec to a queued job or sweep. The engine checks a spec's shape and its fit to the data; what "publish" and
 * "webhook" mean is checked here, and both kinds of mistake are reported together. */
#include "api/handlers.h"
#include "api/log.h"
#include "api/references.h"
#include "api/task.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/spec/spec.h"
#include "store/jobs.h"
#include "store/models.h"
#include "store/sweeps.h"

#include <unistd.h>

/* Adds the fault, if there is one, to the mistakes, and clears it for the next check. */
static void add_mistake(Request *request, const char *root, const char *pointer, Error *fault) {
    if (error_is_set(fault))
        json_array_append_new(request->mistakes,
                              json_pack("{s:s+, s:s}", "pointer", root, pointer, "detail", fault->detail));
    *fault = (Error){0};
}

/* `root` is the pointer to the spec within the request. */
static void check_service_sections(Request *request, const json_t *spec, const char *root) {
    const ApiCallbacks *callbacks = &request->api->callbacks;
    const json_t *webhook = json_object_get(spec, "webhook");
    const char *name = json_text_at(json_object_get(spec, "publish"), "name");
    const char *url = json_text_at(webhook, "url"), *secret = json_text_at(webhook, "secret");
    Error fault = {0};
    if (name) model_name_check(name, &fault);
    add_mistake(request, root, "/publish/name", &fault);
    if (url) callbacks->check_webhook_url(callbacks->context, url, &fault);
    add_mistake(request, root, "/webhook/url", &fault);
    if (secret) callbacks->check_webhook_secret(secret, &fault);
    add_mistake(request, root, "/webhook/secret", &fault);
}

static void refuse_spec(Request *request) {
    size_t count = json_array_size(request->mistakes);
    const json_t *first = json_array_get(request->mistakes, 0);
    const char *pointer = json_text_at(first, "pointer");
    char others[64] = "";
    if (count > 1) snprintf(others, sizeof others, " (and %zu more: see \"errors\")", count - 1);
    error_set(&request->error, ERROR_INVALID, "invalid_spec", "%.150s%s%.500s%s", pointer, *pointer ? ": " : "",
              json_text_at(first, "detail"), others);
}

typedef enum { A_JOB, A_SWEEP } Submission;

/* The resolved spec or sweep. NULL after an error, in which mistakes take precedence over any other cause, and also if
 * the handler is to run again in another pool (references.h). */
static json_t *resolve(Request *request, Submission kind, const json_t *given, References references) {
    if (!request_require_running(request)) return NULL;
    Error fault = {0};
    bool is_sweep = kind == A_SWEEP;
    json_auto_t *outcome = references_resolve(request, references, given, is_sweep, &fault);
    if (request->next) return NULL;
    json_t *resolved = json_object_get(outcome, "resolved");
    request->mistakes = json_array();
    json_array_extend(request->mistakes, json_object_get(outcome, "mistakes"));
    check_service_sections(request, is_sweep ? json_object_get(given, "job") : given, is_sweep ? "/job" : "");
    if (json_array_size(request->mistakes) > 0)
        refuse_spec(request);
    else
        request->error = fault;
    if (error_is_set(&request->error)) return NULL;
    return json_incref(resolved);
}

void handle_validate_job(Request *request) {
    json_auto_t *spec = body_json(&request->body), *needs = json_array();
    json_t *resolved = spec ? resolve(request, A_JOB, spec, (References){NULL, needs}) : NULL;
    if (resolved) reply_json(request, resolved);
}

static void resolve_and_store(Request *request, const json_t *spec, const NewDataset *upload,
                              const char *prepared_file) {
    json_auto_t *needs = json_array();
    json_auto_t *resolved = resolve(request, A_JOB, spec, (References){upload, needs, prepared_file});
    if (!resolved) return;
    if (upload) /* the dataset has no reply of its own to carry these */
        json_array_extend(json_object_get(resolved, "warnings"), json_object_get(upload->description, "warnings"));
    const json_t *webhook = json_object_get(spec, "webhook");
    NewJob job = {id_create("job_"), resolved, needs, json_is_object(webhook) ? webhook : NULL, upload, prepared_file};
    if (spec_has_links(spec)) job.links = json_object_get(json_object_get(spec, "federated"), "parties");
    request->resource_id = job.id;
    if (jobs_submit(request->store, &job, &request->key, request->api->settings.max_queued_jobs, &request->error))
        log_event(LOG_INFO, "job_queued", "{s:s}", "job", job.id.text);
    else
        request_is_replay(request);
}

static void queue_job(Request *request, const json_t *spec, const NewDataset *upload) {
    Path prepared = path_format("%s/%s", store_scratch_folder(request->store).text, id_create("prepared_").text);
    resolve_and_store(request, spec, upload, prepared.text);
    unlink(prepared.text);                             /* unless the store has moved it */
    unlink(path_format("%s.tmp", prepared.text).text); /* left by a child process that was killed */
}

static const BodyFile *find_part(const Body *body, const char *name) {
    for (int i = 0; i < body->file_count; i++)
        if (text_equals(body->files[i].header.name, name)) return &body->files[i];
    return NULL;
}

static json_t *spec_of_form(Request *request) {
    Body *body = &request->body;
    for (const BodyFile *part = body->files; part < body->files + body->file_count; part++) {
        const char *name = part->header.name;
        if (!*part->header.filename && !text_equals(name, "data") && !text_equals(name, "target") &&
            !text_equals(name, "spec") && !route_find_parameter(request->route, name))
            error_set(&request->error, ERROR_INVALID, "unknown_field",
                      "the form takes data, target and spec, not \"%s\"; other settings go in spec, as JSON", name);
    }
    const BodyFile *given = find_part(body, "spec"), *target = find_part(body, "target");
    json_auto_t *spec = given ? body_file_json(body, given) : json_object();
    if (!json_is_object(spec)) error_set(&request->error, ERROR_INVALID, "invalid_spec", "spec must be a JSON object");
    if (target) json_object_set_new(spec, "target", body_file_text(body, target));
    return error_is_set(&request->error) ? NULL : json_incref(spec);
}

static void queue_form(Request *request) {
    NewDataset upload;
    static const char *const FIELDS[] = {"target", "spec", NULL};
    json_auto_t *spec = spec_of_form(request);
    json_auto_t *description = spec ? datasets_parse_upload(request, FIELDS, &upload) : NULL;
    if (!description) return;
    json_object_set_new(spec, "dataset", json_string(upload.id.text));
    queue_job(request, spec, &upload);
}

static void queue_json(Request *request) {
    json_auto_t *spec = body_json(&request->body);
    if (spec && require_no_reader_options(request->query, &request->error)) queue_job(request, spec, NULL);
    if (spec || !text_equals(request->error.code, "invalid_json")) return;
    Error cause = request->error;
    request->error = (Error){0};
    error_set(&request->error, cause.kind, cause.code,
              "%s; send a spec as JSON, or a file as a form: -F data=@FILE -F target=COLUMN", cause.detail);
}

static bool may_queue(Request *request) {
    return !request_is_replay(request) && store_require_room(request->store, 0, &request->error) &&
           jobs_require_place(request->store, request->api->settings.max_queued_jobs, &request->error);
}

/* Does nothing if the handler has been scheduled to run again, to check the spec in a child process. */
static void reply_with_submission(Request *request, const char *collection, Handler *reply) {
    if (request->next) return;
    request_set_location(request, collection);
    request_continue_inline(request, reply);
}

static void submit_form(Request *request) {
    if (may_queue(request)) queue_form(request);
    reply_with_submission(request, "jobs", jobs_reply);
}

static void submit_json(Request *request) {
    if (may_queue(request)) queue_json(request);
    reply_with_submission(request, "jobs", jobs_reply);
}

void handle_submit_job(Request *request) {
    if (request->body.is_form)
        request_continue(request, WORK_UPLOAD, request->body.bytes, submit_form);
    else
        request_continue(request, WORK_CHECK, request->body.bytes, submit_json);
}

static void queue_sweep(Request *request) {
    json_auto_t *given = body_json(&request->body), *needs = json_array();
    json_auto_t *resolved = given ? resolve(request, A_SWEEP, given, (References){NULL, needs}) : NULL;
    if (!resolved) return;
    const json_t *webhook = json_object_get(json_object_get(given, "job"), "webhook");
    NewSweep sweep = {id_create("sweep_"), resolved, needs, json_is_object(webhook) ? webhook : NULL};
    request->resource_id = sweep.id;
    if (sweeps_submit(request->store, &sweep, &request->key, request->api->settings.max_queued_jobs, &request->error))
        log_event(LOG_INFO, "sweep_queued", "{s:s}", "sweep", sweep.id.text);
    else
        request_is_replay(request);
}

void handle_submit_sweep(Request *request) {
    if (may_queue(request)) queue_sweep(request);
    reply_with_submission(request, "sweeps", sweeps_reply);
}
