#include "api/dispatch.h"

#include "api/guards.h"
#include "api/log.h"
#include "api/preconditions.h"
#include "api/request_body.h"
#include "api/telemetry.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>

/* Many clients read no reply until they have sent all, so this much of a refused body is read and dropped. */
enum { DRAIN_BYTES = 64 << 20 };

static Request *create_request(Api *api, struct MHD_Connection *connection, const char *method, const char *path) {
    Request *request = memory_alloc(1, sizeof *request);
    request->api = api;
    request->store = api->store;
    request->connection = connection;
    request->client = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    request->started_at = clock_seconds();
    request->response_memory.budget = &api->reply_budget;
    request->response_disk.budget = &api->reply_disk_budget;
    snprintf(request->method, sizeof request->method, "%s", method);
    snprintf(request->path, sizeof request->path, "%s", path);
    api->requests_in_flight++;
    return request;
}

/* Makes every check that needs only the headers. Access comes first, so that a client with no token learns nothing, not
 * even which routes there are. */
static void admit(Request *request, const char *method, const char *path, int64_t bytes) {
    const Route *route = router_find(method, path);
    if (!guard_access(request, route && route->is_open)) return;
    if (!route) {
        router_refuse(request, method, path);
        return;
    }
    request->route = route;
    if (!route->is_open && !guard_scope(request, route->scopes, "this route")) return;
    if (!router_read_url(request, path)) return;
    if (route_has_etag(route) || preconditions_require(request, NULL)) request_body_begin(request, bytes);
}

/* libmicrohttpd takes a reply now, and then closes the connection, or after the whole body, but never in between. */
static enum MHD_Result on_headers(Request *request, const char *method, const char *path) {
    int64_t bytes;
    client_set_deadline(&request->api->clients, request->client, 0);
    if (!guard_headers(request, &bytes)) return reply_send(request);
    if (request->client->is_over_limit) {
        error_set(&request->error, ERROR_BUSY, "too_many_connections",
                  "%lld connections are open, which is the limit (--max-connections)",
                  (long long)request->api->clients.limit);
        return reply_send(request);
    }
    admit(request, method, path, bytes);
    bool is_worth_draining = bytes <= DRAIN_BYTES && !request_header(request, "Expect");
    return error_is_set(&request->error) && !is_worth_draining ? reply_send(request) : MHD_YES;
}

static enum MHD_Result on_body_piece(Request *request, const char *piece, size_t length) {
    if (error_is_set(&request->error))
        request->drained_bytes += (int64_t)length;
    else
        body_feed(&request->body, piece, length);
    if (error_is_set(&request->error)) body_free(&request->body); /* the draining may take long */
    client_extend_deadline(&request->api->clients, request->client, (double)length);
    return request->drained_bytes > DRAIN_BYTES ? MHD_NO : MHD_YES;
}

static void run_next_handler(void *context) {
    Request *request = context;
    request->running = request->next;
    request->next = NULL;
    request->running(request);
    reservation_release(&request->body.json_nodes);
    /* Removing a large file is slow, so it is done here, usually on a pool's thread. */
    if (!request->next || error_is_set(&request->error)) body_free(&request->body);
}

/* Runs handlers until there is a reply or the connection is suspended. It is called again when that is resumed. */
static enum MHD_Result advance(Request *request) {
    Api *api = request->api;
    while (request->next && !error_is_set(&request->error)) {
        if (request->is_suspending) {
            request->is_suspending = false;
            WatchOutcome outcome = watch_suspend(api->watches, &request->watch);
            if (outcome == WATCH_SUSPENDED) return MHD_YES;
            request->is_done_waiting = outcome == WATCH_OVER;
        }
        if (request->work.kind == WORK_INLINE)
            run_next_handler(request);
        else if (pools_submit(api->pools, &request->work, &request->error))
            return MHD_YES;
    }
    body_free(&request->body);
    return reply_send(request);
}

enum MHD_Result dispatch_request(void *context, struct MHD_Connection *connection, const char *path, const char *method,
                                 const char *version, const char *piece, size_t *piece_length, void **slot) {
    (void)version;
    Request *request = *slot;
    if (!request) return on_headers(*slot = create_request(context, connection, method, path), method, path);
    if (*piece_length > 0) {
        size_t length = *piece_length;
        *piece_length = 0;
        return on_body_piece(request, piece, length);
    }
    if (!request->has_whole_body) {
        request->has_whole_body = true;
        client_clear_deadline(request->client);
        request->work = (Work){.connection = connection, .run = run_next_handler, .context = request};
        request_body_end(request);
    }
    return advance(request);
}

/* Someone may try to revoke a token or a share by its secret, in place of its id. */
static const char *path_without_secret(const char *path) {
    if (text_starts_with(path, "/v1/tokens/") && !text_starts_with(path, "/v1/tokens/token_")) return "/v1/tokens/{id}";
    if (text_starts_with(path, "/v1/shares/") && !text_starts_with(path, "/v1/shares/share_")) return "/v1/shares/{id}";
    return path;
}

/* Neither headers nor the query are logged, so no secret can be. */
static void log_request(const Request *request, double seconds, bool is_completed) {
    const AccessToken *token = &request->token;
    bool is_our_fault = request->status == 500 || request->status == 507;
    log_event(is_our_fault ? LOG_ERROR : LOG_INFO, is_completed ? "request" : "request_dropped",
              "{s:s, s:s*, s:s*, s:o, s:o, s:i, s:f, s:s*, s:s*}", "client", request_client_address(request).text,
              "token", *token->name ? token->name : NULL, "token_id", *token->id.text ? token->id.text : NULL, "method",
              json_from_text(request->method), "path", json_from_text(path_without_secret(request->path)), "status",
              request->status, "milliseconds", round(seconds * 1e5) / 100, "code",
              error_is_set(&request->error) ? request->error.code : NULL, "detail",
              is_our_fault ? request->error.detail : NULL);
}

void dispatch_completed(void *context, struct MHD_Connection *connection, void **slot,
                        enum MHD_RequestTerminationCode how) {
    (void)connection;
    Api *api = context;
    Request *request = *slot;
    if (!request) return;
    *slot = NULL;
    double seconds = clock_seconds() - request->started_at;
    log_request(request, seconds, how == MHD_REQUEST_TERMINATED_COMPLETED_OK);
    if (request->status) telemetry_count_request(request->route, request->status, seconds);
    client_set_deadline(&api->clients, request->client, 0);

    watch_end(api->watches, &request->watch);
    body_free(&request->body);
    if (request->response) MHD_destroy_response(request->response);
    for (int i = 0; i < ROUTE_ARGUMENTS; i++)
        free(request->arguments[i]);
    reservation_release(&request->response_memory);
    reservation_release(&request->response_disk);
    for (int i = 0; i < HEADER_COUNT; i++)
        free(request->headers[i]);
    json_decref(request->query);
    json_decref(request->mistakes);
    free(request);
    api->has_freed_memory = true;
    api->requests_in_flight--;
}
