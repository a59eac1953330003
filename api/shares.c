/* Shares, for the party that makes them; and the routes under /v1/party, for the coordinator that has a share's token.
 */
#include "store/shares.h"
#include "api/handlers.h"
#include "api/log.h"
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/crypto/hex.h"
#include "engine/crypto/keys.h"
#include "engine/spec/spec.h"

typedef LIST_OF(unsigned) ChoiceList;

typedef struct {
    const char *name, *dataset, *expires_at;
    ChoiceList modes, aggregations;
    Names columns, peers;
    const char *key;
    int64_t max_jobs, max_epochs;
} ShareRequest;

enum { FINGERPRINT_LENGTH = sizeof(Fingerprint) - 1 };

static const Field PEER_FIELDS[] = {
    {LIST(ShareRequest, peers), NULL,
     "The fingerprints of the other parties. A horizontal job must then have just those. By default it may have any.",
     BETWEEN(1, MOST_PARTIES - 1), .fields = TABLE({ITEM(const char *), SHORT_NAME})},
    {0},
};

static const Field SHARE_FIELDS[] = {
    {FIELD(ShareRequest, dataset), REQUIRED, "The id of the dataset that a coordinator may train on.", SHORT_NAME},
    {FIELD(ShareRequest, name), NULL, "For people, and for the log.", BETWEEN(1, TOKEN_NAME_LIMIT)},
    {LIST(ShareRequest, modes), REQUIRED, "The kinds of federation that it may take part in.", BETWEEN(1, 2),
     .fields = TABLE({ITEM(unsigned), .choices = MODE_NAMES})},
    {LIST(ShareRequest, aggregations), "[\"masked\", \"paillier\"]",
     "How a horizontal job may sum. With plain, the coordinator sees this party's own updates.", BETWEEN(1, 3),
     .fields = TABLE({ITEM(unsigned), .choices = AGGREGATION_NAMES})},
    {LIST(ShareRequest, columns), NULL, "All that a job may read, with the target. By default it may read any.",
     BETWEEN(1, MOST_LISTED_COLUMNS), .fields = COLUMN_ITEM},
    {FIELD(ShareRequest, key), NULL, "The column by which a vertical job must match rows.", COLUMN_NAME},
    INCLUDE(PEER_FIELDS),
    {FIELD(ShareRequest, expires_at), NULL, "When it ends, as in 2031-12-31T23:00:00Z. By default it does not.",
     SHORT_NAME},
    {FIELD(ShareRequest, max_jobs), "1000", "The jobs that it may take part in.", BETWEEN(1, 1e6)},
    {FIELD(ShareRequest, max_epochs), "100000", "The passes over its rows that one job may ask for.", BETWEEN(1, 1e11)},
    {0},
};

static const Field SHARE_FIELD = {SECTION_ITEM(ShareRequest), .fields = SHARE_FIELDS};
static const Field PEERS_FIELD = {SECTION_ITEM(ShareRequest), .fields = PEER_FIELDS};

json_t *shares_request_schemas(void) {
    json_t *peers = field_schema(&PEERS_FIELD);
    json_object_set_new(peers, "required", json_pack("[s]", "peers"));
    return json_pack("{s:o, s:o}", "ShareRequest", field_schema(&SHARE_FIELD), "PeersRequest", peers);
}

static const ShareRequest *decode_request(Request *request, const Field *field, Arena *arena) {
    json_t *body = arena_keep_json(arena, body_json(&request->body));
    request->mistakes = json_array();
    const ShareRequest *given = body ? field_decode(field, body, "", arena, request->mistakes) : NULL;
    if (given && field == &PEERS_FIELD && !json_object_get(body, "peers"))
        mistake_add(request->mistakes, "/peers", "is required; null lets any parties join");
    for (int64_t i = 0; given && i < given->peers.count; i++) {
        const char *peer = given->peers.items[i];
        Pointer pointer = pointer_to_item("/peers", (size_t)i);
        if (strlen(peer) != FINGERPRINT_LENGTH || peer[strspn(peer, "0123456789abcdef")])
            mistake_add(request->mistakes, pointer.text, "must be the \"fingerprint\" of a share: %d of 0-9 and a-f",
                        FINGERPRINT_LENGTH);
        else if (names_have((Names){given->peers.items, i}, peer))
            mistake_add(request->mistakes, pointer.text, "is listed twice");
    }
    return given;
}

static bool is_right(Request *request) {
    const json_t *first = json_array_get(request->mistakes, 0);
    if (first)
        error_set(&request->error, ERROR_INVALID, "invalid_share", "%.150s: %.500s", json_text_at(first, "pointer"),
                  json_text_at(first, "detail"));
    return !error_is_set(&request->error);
}

static void check_column(const NameMap *columns, const char *name, const char *pointer, json_t *mistakes) {
    if (name_map_has(columns, name) || mistakes_are_full(mistakes)) return;
    Suggestion suggestion = {.word = name};
    for (int64_t i = 0; i < columns->count; i++)
        suggestion_offer(&suggestion, key_at(*columns, i));
    mistake_add_unknown(mistakes, pointer, "column", suggestion);
}

static void check_against_dataset(Request *request, const ShareRequest *given, Arena *arena) {
    Error fault = {0};
    json_auto_t *dataset = datasets_get(request->store, given->dataset, &fault);
    if (fault.kind == ERROR_NOT_FOUND)
        mistake_add(request->mistakes, "/dataset", "%s", fault.detail);
    else
        request->error = fault;
    if (!dataset) return;
    const json_t *listed = json_object_get(dataset, "columns");
    NameMap columns = {0};
    for (size_t i = 0; i < json_array_size(listed); i++)
        name_map_add(&columns, arena, json_text_at(json_array_get(listed, i), "name"), 0);
    for (int64_t i = 0; i < given->columns.count; i++)
        check_column(&columns, given->columns.items[i], pointer_to_item("/columns", (size_t)i).text, request->mistakes);
    if (given->key) check_column(&columns, given->key, "/key", request->mistakes);
}

static json_t *terms_of(const ShareRequest *given) {
    json_t *terms = json_pack("{s:n, s:n, s:n}", "columns", "key", "peers");
    json_object_update_new(terms, field_encode(&SHARE_FIELD, given));
    json_object_del(terms, "name");
    json_object_del(terms, "dataset");
    json_object_del(terms, "expires_at");
    return terms;
}

static json_t *generate_key(void) {
    KeyPair pair = key_pair_generate();
    return json_pack("{s:o, s:o, s:s}", "public_key", hex_to_json(&pair.public_key, KEY_BYTES), "secret_key",
                     hex_to_json(pair.secret, KEY_BYTES), "fingerprint", key_fingerprint(&pair.public_key).text);
}

void handle_create_share(Request *request) {
    SCOPED_ARENA arena = {0};
    const ShareRequest *given = decode_request(request, &SHARE_FIELD, &arena);
    if (given && given->dataset) check_against_dataset(request, given, &arena);
    if (!is_right(request) || !given) return;
    json_auto_t *terms = terms_of(given), *key = generate_key();
    json_t *share = shares_create(
        request->store, &(NewShare){given->name, given->dataset, given->expires_at, terms, key}, &request->error);
    if (share)
        log_event(LOG_INFO, "share_created", "{s:s, s:s}", "share", json_text_at(share, "id"), "dataset",
                  given->dataset);
    reply_json(request, share);
}

void handle_list_shares(Request *request) {
    reply_json(request, shares_list(request->store, request_page(request), &request->error));
}

void handle_get_share(Request *request) {
    reply_json(request, shares_get(request->store, request->arguments[0], &request->error));
}

static void end_sessions(const Request *request, SessionName name) {
    request->api->callbacks.end_sessions(request->api->callbacks.context, name);
}

/* A job that is under way starts its session again, and is then held to the new list. */
void handle_pin_peers(Request *request) {
    SCOPED_ARENA arena = {0};
    const ShareRequest *given = decode_request(request, &PEERS_FIELD, &arena);
    if (!is_right(request) || !given) return;
    json_auto_t *peers = given->peers.items ? names_to_json(given->peers) : NULL;
    if (!shares_set_peers(request->store, request->arguments[0], peers, &request->error)) return;
    end_sessions(request, (SessionName){request->arguments[0]});
    handle_get_share(request);
}

void handle_revoke_share(Request *request) {
    if (!shares_revoke(request->store, request->arguments[0], &request->error)) return;
    end_sessions(request, (SessionName){request->arguments[0]});
    log_event(LOG_INFO, "share_revoked", "{s:s}", "share", request->arguments[0]);
    reply_nothing(request);
}

/* The id of the active share whose token the request has; else NULL. */
static const char *require_share(Request *request) {
    Error fault = {0};
    if (!token_is_of_share(&request->token))
        error_set(&request->error, ERROR_NOT_FOUND, "share_not_found",
                  "the token is not that of a share of this service");
    else if (!shares_require_active(request->store, request->token.id.text, &fault) && fault.kind == ERROR_CONFLICT)
        request_refuse(request, MHD_HTTP_FORBIDDEN, fault.code, "%s", fault.detail);
    else
        request->error = fault;
    return error_is_set(&request->error) ? NULL : request->token.id.text;
}

/* A dataset's description also has ranges and examples, which stay here. */
static json_t *offered_columns(const json_t *share, const json_t *dataset) {
    const json_t *all = json_object_get(dataset, "columns"), *listed = json_object_get(share, "columns");
    json_auto_t *offered = json_object();
    for (size_t i = 0; i < json_array_size(listed); i++)
        json_object_set_new(offered, json_string_value(json_array_get(listed, i)), json_true());
    json_t *columns = json_array();
    for (size_t i = 0; i < json_array_size(all); i++) {
        const char *name = json_text_at(json_array_get(all, i), "name");
        if (!json_is_array(listed) || json_object_get(offered, name) || text_equals(name, json_text_at(share, "key")))
            json_array_append_new(
                columns, json_pack("{s:s, s:s}", "name", name, "type", json_text_at(json_array_get(all, i), "type")));
    }
    return columns;
}

/* For what no session sends. Its mode is empty. */
static bool log_sent(const Request *request, const char *job, const char *subject, size_t bytes, Error *error) {
    ClientAddress client = request_client_address(request);
    SentReply sent = {request->token.id.text, job, client.text, "", subject, (int64_t)bytes};
    return shares_log_reply(request->store, &sent, error);
}

void handle_get_offer(Request *request) {
    static const char *const SHOWN[] = {"modes", "aggregations", "key", "max_epochs", "fingerprint"};
    const char *id = require_share(request);
    json_auto_t *share = id ? shares_get(request->store, id, &request->error) : NULL;
    json_auto_t *dataset = share ? datasets_get(request->store, json_text_at(share, "dataset"), &request->error) : NULL;
    if (!dataset) return;
    json_t *offer = json_pack("{s:o}", "columns", offered_columns(share, dataset));
    for (size_t i = 0; i < COUNT_OF(SHOWN); i++)
        json_object_set(offer, SHOWN[i], json_object_get(share, SHOWN[i]));
    log_sent(request, "", "its terms and columns", json_dumpb(offer, NULL, 0, JSON_COMPACT), &request->error);
    reply_json(request, offer);
}

/* A job's id names a folder. */
static bool require_plain_name(const char *name, Error *error) {
    size_t length = name ? strlen(name) : 0;
    if (length > 0 && length < sizeof(Id) && strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_") == length)
        return true;
    return error_set(error, ERROR_INVALID, "invalid_name",
                     "a job, a session and a ?message= each have a name of 1 to %zu of a-z, 0-9 and _", sizeof(Id) - 1);
}

static bool read_session_name(Request *request, SessionName *name) {
    *name = (SessionName){request->token.id.text, request->arguments[0], request->arguments[1]};
    return require_plain_name(name->job, &request->error) && require_plain_name(name->session, &request->error);
}

static void deliver_message(Request *request) {
    ClientAddress client = request_client_address(request);
    PartyDelivery delivery = {.client = client.text,
                              .message = json_text_at(request->query, "message"),
                              .is_answered = json_flag_at(request->query, "is_answered")};
    Body *body = &request->body;
    if (body->is_form) error_set(&request->error, ERROR_MALFORMED, "bad_message", "a message is no multipart form");
    if (error_is_set(&request->error) || !read_session_name(request, &delivery.name) ||
        !require_plain_name(delivery.message, &request->error) || !request_require_running(request) ||
        (body->bytes > 0 && !body_to_file(body)))
        return;
    delivery.file = body->bytes > 0 ? body->files[0].path : NULL;
    Path reply = {""};
    const ApiCallbacks *callbacks = &request->api->callbacks;
    if (!callbacks->deliver_message(callbacks->context, &delivery, &reply, &request->error)) return;
    if (*reply.text)
        reply_file(request, BYTES_TYPE, reply.text);
    else
        reply_bytes(request, BYTES_TYPE, NULL, 0);
}

/* A refusal tells something too, so like a reply it leaves only if the log has it. */
void handle_party_message(Request *request) {
    if (!require_share(request)) return;
    deliver_message(request);
    if (!error_is_set(&request->error)) return;
    SCOPED_ARENA arena = {0};
    Error fault = {0};
    if (!log_sent(request, request->arguments[0], arena_format(&arena, "a refusal: %s", request->error.code),
                  strlen(request->error.detail), &fault))
        request->error = fault;
}

void handle_end_session(Request *request) {
    SessionName name;
    if (!require_share(request) || !read_session_name(request, &name)) return;
    end_sessions(request, name);
    reply_nothing(request);
}
