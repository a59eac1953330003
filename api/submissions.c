/* From a spec to a queued job or sweep. The engine checks a spec's shape and its fit to the data; what "publish" and
 * "webhook" mean is checked here, and both kinds of mistake are reported together. */
#include "api/handlers.h"
#include "api/log.h"
#include "api/references.h"
#include "api/task.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "store/jobs.h"
#include "store/models.h"
#include "store/sweeps.h"

/* Clears the fault, for the next check. */
static void add_mistake(Request *request, const char *root, const char *pointer, Error *fault) {
    if (error_is_set(fault))
        json_array_append_new(request->mistakes,
                              json_pack("{s:s+, s:s}", "pointer", root, pointer, "detail", fault->detail));
    *fault = (Error){0};
}

/* `root` is the pointer to the spec within the request. */
static void check_service_sections(Request *request, const json_t *spec, const char *root) {
    const Backend *backend = &request->api->backend;
    const json_t *webhook = json_object_get(spec, "webhook");
    const char *name = json_text_at(json_object_get(spec, "publish"), "name");
    const char *url = json_text_at(webhook, "url"), *secret = json_text_at(webhook, "secret");
    Error fault = {0};
    if (name) model_name_check(name, &fault);
    add_mistake(request, root, "/publish/name", &fault);
    if (url) backend->check_webhook_url(backend->context, url, &fault);
    add_mistake(request, root, "/webhook/url", &fault);
    if (secret) backend->check_webhook_secret(secret, &fault);
    add_mistake(request, root, "/webhook/secret", &fault);
}

static void warn_of_unfair_comparison(json_t *resolved) {
    const json_t *spec = json_object_get(resolved, "spec"), *validation = json_object_get(spec, "validation");
    if (!json_text_at(json_object_get(spec, "publish"), "if_better") || json_text_at(validation, "dataset")) return;
    bool takes_latest = json_text_at(validation, "time_column") || json_is_object(json_object_get(spec, "sequence"));
    if (json_integer_at(validation, "folds") > 1 || (json_flag_at(validation, "shuffle") && !takes_latest))
        warning_add(json_object_get(resolved, "warnings"), "publish_shuffled_split",
                    "if_better compares on a shuffled split, and the current model may have trained on those rows, "
                    "which flatters it: validate on a dataset of its own, or by a time_column");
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

/* Mistakes come before any other fault. */
static json_t *resolve(Request *request, Submission kind, const json_t *given, References references) {
    if (request->api->is_stopping) { /* a shutdown waits for all that is in the lanes */
        error_set(&request->error, ERROR_BUSY, "shutting_down", "the service is shutting down");
        return NULL;
    }
    Error fault = {0};
    bool is_sweep = kind == A_SWEEP;
    json_auto_t *outcome = references_resolve(request, references, given, is_sweep, &fault);
    json_t *resolved = json_object_get(outcome, "resolved");
    request->mistakes = json_array();
    json_array_extend(request->mistakes, json_object_get(outcome, "mistakes"));
    check_service_sections(request, is_sweep ? json_object_get(given, "job") : given, is_sweep ? "/job" : "");
    if (json_array_size(request->mistakes) > 0)
        refuse_spec(request);
    else
        request->error = fault;
    if (error_is_set(&request->error)) return NULL;
    if (!is_sweep) warn_of_unfair_comparison(resolved);
    return json_incref(resolved);
}

void handle_validate_job(Request *request) {
    json_auto_t *spec = body_json(&request->body), *needs = json_array();
    if (spec) reply_json(request, resolve(request, A_JOB, spec, (References){NULL, needs}));
}

static void queue_job(Request *request, const json_t *spec, const NewDataset *upload) {
    json_auto_t *needs = json_array();
    json_auto_t *resolved = resolve(request, A_JOB, spec, (References){upload, needs});
    if (!resolved) return;
    if (upload) /* nobody has seen its reply */
        json_array_extend(json_object_get(resolved, "warnings"), json_object_get(upload->description, "warnings"));
    const json_t *webhook = json_object_get(spec, "webhook");
    NewJob job = {id_create("job_"), resolved, needs, json_is_object(webhook) ? webhook : NULL, upload};
    request->subject = job.id;
    if (jobs_submit(request->store, &job, &request->key, request->api->settings.max_queued_jobs, &request->error))
        log_event(LOG_INFO, "job_queued", "{s:s}", "job", job.id.text);
    else
        request_is_repeat(request);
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
    json_auto_t *spec = spec_of_form(request), *fields = json_pack("[s, s]", "target", "spec");
    json_auto_t *description = spec ? datasets_parse_upload(request, fields, &upload) : NULL;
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
    return !request_is_repeat(request) && store_require_room(request->store, 0, &request->error) &&
           jobs_require_place(request->store, request->api->settings.max_queued_jobs, &request->error);
}

static void submit(Request *request) {
    if (may_queue(request)) (request->body.is_form ? queue_form : queue_json)(request);
    request_set_location(request, "jobs", request->subject.text);
    request_continue(request, LANE_NONE, jobs_reply);
}

void handle_submit_job(Request *request) {
    request_continue(request, request->body.is_form ? LANE_CHILD : LANE_RESOLVE, submit);
}

static void queue_sweep(Request *request) {
    json_auto_t *given = body_json(&request->body), *needs = json_array();
    json_auto_t *resolved = given ? resolve(request, A_SWEEP, given, (References){NULL, needs}) : NULL;
    if (!resolved) return;
    const json_t *webhook = json_object_get(json_object_get(given, "job"), "webhook");
    NewSweep sweep = {id_create("sweep_"), resolved, needs, json_is_object(webhook) ? webhook : NULL};
    request->subject = sweep.id;
    if (sweeps_submit(request->store, &sweep, &request->key, request->api->settings.max_queued_jobs, &request->error))
        log_event(LOG_INFO, "sweep_queued", "{s:s}", "sweep", sweep.id.text);
    else
        request_is_repeat(request);
}

void handle_submit_sweep(Request *request) {
    if (may_queue(request)) queue_sweep(request);
    request_set_location(request, "sweeps", request->subject.text);
    request_continue(request, LANE_NONE, sweeps_reply);
}
