#include "api/request.h"

#include "engine/base/json.h"
#include "engine/base/text.h"

#include <netdb.h>
#include <stdarg.h>
#include <stdlib.h>

const char *request_header(const Request *request, const char *name) {
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

/* The quality value of the media type at `named` in an Accept header; 0 for NULL. */
static double accept_quality(const char *named) {
    if (!named) return 0;
    const char *quality = strstr(named, "q=");
    return quality && quality < named + strcspn(named, ",") ? strtod(quality + 2, NULL) : 1;
}

bool request_prefers(const Request *request, const char *media_type) {
    const char *accept = request_header(request, "Accept");
    if (!accept) return false;
    const char *other = strcasestr(accept, media_type), *json = strcasestr(accept, JSON_TYPE);
    double lead = accept_quality(other) - accept_quality(json);
    return lead > 0 || (lead == 0 && other && json && other < json);
}

ClientAddress request_client_address(const Request *request) {
    const struct sockaddr *address =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    ClientAddress client = {""};
    getnameinfo(address, sizeof(struct sockaddr_in6), client.text, sizeof client.text, NULL, 0, NI_NUMERICHOST);
    return client;
}

Page request_page(Request *request) {
    const char *cursor = json_text_at(request->query, "after");
    Page page = {.after = INT64_MAX, .limit = (int)json_integer_at(request->query, "limit")};
    if (!cursor || !*cursor) return page;
    page.after = strtoll(cursor, NULL, 10);
    if (cursor[strspn(cursor, "0123456789")])
        error_set(&request->error, ERROR_INVALID, "invalid_parameter", "?after= takes the \"next\" of an earlier page");
    return page;
}

void request_continue(Request *request, WorkKind kind, int64_t bytes, Handler *handler) {
    request->next = handler;
    request->work.kind = kind;
    request->work.bytes = bytes;
}

void request_continue_inline(Request *request, Handler *handler) {
    request_continue(request, WORK_INLINE, 0, handler);
}

void request_suspend(Request *request, Handler *handler) {
    request_continue_inline(request, handler);
    request->is_suspending = true;
}

bool request_require_running(Request *request) {
    if (request->api->is_stopping)
        error_set(&request->error, ERROR_BUSY, "shutting_down", "the service is shutting down");
    return !error_is_set(&request->error);
}

/* A request that creates something is finished even if its client has gone, so that a retry finds the result. */
int request_watched_socket(const Request *request) {
    return request->route->creates ? -1 : request->client->socket;
}

json_t *request_run_task(Request *request, json_t *task) {
    const ApiCallbacks *callbacks = &request->api->callbacks;
    Error *error = &request->error;
    json_object_set_new(task, "unread_bytes", json_integer(request->api->reply_disk_budget.used));
    json_t *result = error_is_set(error)
                         ? NULL
                         : callbacks->run_task(callbacks->context, task, request_watched_socket(request), NULL, error);
    json_decref(task);
    return result;
}

bool request_is_replay(Request *request) {
    Error fault = {0};
    Id first = keys_find(request->store, &request->key, &fault);
    if (!*first.text && !error_is_set(&fault)) return false;
    request->error = fault;
    request->resource_id = first;
    if (*first.text) request_set_header(request, HEADER_IDEMPOTENT_REPLAYED, "true");
    return true;
}

bool request_refuse(Request *request, int status, const char *code, const char *format, ...) {
    if (error_is_set(&request->error)) return false;
    char detail[sizeof request->error.detail];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    request->status = status;
    return error_set(&request->error, ERROR_INVALID, code, "%s", detail);
}

void request_set_header(Request *request, ReplyHeader header, const char *format, ...) {
    free(request->headers[header]);
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&request->headers[header], format, arguments) < 0) abort();
    va_end(arguments);
}

void request_set_location(Request *request, const char *collection) {
    request_set_header(request, HEADER_LOCATION, "/v1/%s/%s", collection, request->resource_id.text);
}
