#include "store/tokens.h"
#include "api/handlers.h"
#include "api/log.h"
#include "api/request.h"
#include "engine/base/json.h"

void handle_create_token(Request *request) {
    Error *error = &request->error;
    /* Anyone on the machine could otherwise make a token now that still worked after the service had been locked. */
    if (!request->api->settings.token) {
        error_set(error, ERROR_CONFLICT, "service_is_open",
                  "this service lets everyone on its machine in, so a token would limit nothing: start it with "
                  "--token-file");
        return;
    }
    json_auto_t *body = body_json(&request->body);
    if (!json_is_object(body) || json_object_size(body) > 2)
        error_set(error, ERROR_INVALID, "invalid_token", "send {\"name\": a text, \"scopes\": a list}, and no more");
    if (error_is_set(error)) return;
    json_t *token = tokens_create(request->store, json_text_at(body, "name"), json_object_get(body, "scopes"), error);
    if (token)
        log_event(LOG_INFO, "token_created", "{s:O, s:O, s:O}", "token_id", json_object_get(token, "id"), "token",
                  json_object_get(token, "name"), "scopes", json_object_get(token, "scopes"));
    reply_json(request, token);
}

void handle_list_tokens(Request *request) {
    reply_json(request, tokens_list(request->store, request_page(request), &request->error));
}

void handle_revoke_token(Request *request) {
    if (!tokens_revoke(request->store, request->arguments[0], &request->error)) return;
    log_event(LOG_INFO, "token_revoked", "{s:s}", "token_id", request->arguments[0]);
    reply_nothing(request);
}
