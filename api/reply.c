/* Responses, problems, and the headers that all of them carry. */
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char CONTENT_POLICY[] = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                                     "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; "
                                     "frame-ancestors 'none'";

void reply_response(Request *request, const char *content_type, struct MHD_Response *response, double bytes) {
    if (request->response) MHD_destroy_response(request->response);
    request->response = response;
    request->response_bytes = bytes;
    if (response && content_type) MHD_add_response_header(response, "Content-Type", content_type);
}

void reply_bytes(Request *request, const char *content_type, char *bytes, size_t length) {
    struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback(length, bytes, free);
    if (!response) free(bytes);
    reply_response(request, content_type, response, (double)length);
}

static void reply_document(Request *request, const char *content_type, const json_t *value) {
    char *text = json_to_text(value);
    size_t length = strlen(text);
    text[length] = '\n'; /* in place of the NUL, for the sake of terminals */
    reply_bytes(request, content_type, text, length + 1);
}

void reply_json(Request *request, json_t *value) {
    if (!error_is_set(&request->error)) reply_document(request, JSON_TYPE, value);
    json_decref(value);
}

void reply_file(Request *request, const char *content_type, const char *path) {
    if (error_is_set(&request->error)) return;
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        struct MHD_Response *response = MHD_create_response_from_fd64((uint64_t)status.st_size, descriptor);
        reply_response(request, content_type, response, (double)status.st_size);
        if (response) return;
    }
    if (errno == ENOENT) error_set(&request->error, ERROR_NOT_FOUND, "not_found", "it has just been deleted");
    error_from_errno(&request->error, "cannot open the reply's file");
    if (descriptor >= 0) close(descriptor);
}

void reply_nothing(Request *request) {
    reply_bytes(request, NULL, NULL, 0);
}

static int status_of(const Error *error) {
    switch (error->kind) {
    case ERROR_MALFORMED: return 400;
    case ERROR_NOT_FOUND: return 404;
    case ERROR_CONFLICT: return 409;
    case ERROR_TOO_LARGE: return 413;
    case ERROR_INVALID: return 422;
    case ERROR_BUSY: return text_equals(error->code, "shutting_down") ? 503 : 429;
    case ERROR_NO_SPACE: return 507;
    default: return 500;
    }
}

static void reply_problem(Request *request) {
    const Error *error = &request->error;
    if (!request->status) request->status = status_of(error);
    if (error->kind == ERROR_BUSY) request_set_header(request, "Retry-After", "1");
    json_auto_t *problem =
        json_pack("{s:s, s:i, s:s, s:o, s:O*}", "title", MHD_get_reason_phrase_for((unsigned)request->status), "status",
                  request->status, "code", error->code, "detail", json_from_text(error->detail), "errors",
                  json_array_size(request->mistakes) ? request->mistakes : NULL);
    reply_document(request, "application/problem+json", problem);
}

enum MHD_Result reply_send(Request *request) {
    if (error_is_set(&request->error)) reply_problem(request);
    if (!request->status) request->status = request->route->status;
    struct MHD_Response *response = request->response;
    if (!response) return MHD_NO;

    const char *name;
    json_t *value;
    json_object_foreach (request->headers, name, value)
        MHD_add_response_header(response, name, json_string_value(value));
    if (!json_object_get(request->headers, "Cache-Control"))
        MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Content-Security-Policy",
                            request->route && request->route->is_open ? CONTENT_POLICY
                                                                      : "default-src 'none'; frame-ancestors 'none'");
    client_await(&request->api->clients, request->client, request->response_bytes);
    return MHD_queue_response(request->connection, (unsigned)request->status, response);
}
