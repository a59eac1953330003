#include "api/guards.h"

#include "api/limits.h"
#include "engine/base/text.h"

#include <arpa/inet.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <stdlib.h>
#include <strings.h>

enum { SHA256_BYTES = 32 };

typedef struct {
    int lengths, encodings, hosts;
} HeaderCounts;

static enum MHD_Result count_header(void *context, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind, (void)value;
    HeaderCounts *counts = context;
    counts->lengths += strcasecmp(name, "Content-Length") == 0;
    counts->encodings += strcasecmp(name, "Transfer-Encoding") == 0;
    counts->hosts += strcasecmp(name, "Host") == 0;
    return MHD_YES;
}

bool guard_headers(Request *request, int64_t *bytes) {
    if (MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_REQUEST_HEADER_SIZE)->header_size >
        LIMIT_HEADER_BYTES)
        return request_refuse(request, MHD_HTTP_REQUEST_HEADER_FIELDS_TOO_LARGE, "headers_too_large",
                              "a request's line and headers may have at most %d bytes", LIMIT_HEADER_BYTES);
    HeaderCounts counts = {0};
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, count_header, &counts);
    const char *length = request_header(request, "Content-Length"),
               *encoding = request_header(request, "Transfer-Encoding");
    *bytes = length ? strtoll(length, NULL, 10) : 0;
    if (encoding) *bytes = -1;
    if (counts.lengths + counts.encodings <= 1 && counts.hosts <= 1 &&
        (!encoding || strcasecmp(encoding, "chunked") == 0))
        return true;
    return error_set(&request->error, ERROR_MALFORMED, "invalid_headers",
                     "a request has one Host, and one Content-Length or else Transfer-Encoding: chunked");
}

/* Digests are compared, so the time shows neither the token's length nor how much of a guess is right. */
static bool is_same_secret(const char *given, const char *secret) {
    unsigned char given_digest[SHA256_BYTES], secret_digest[SHA256_BYTES];
    return gnutls_hash_fast(GNUTLS_DIG_SHA256, given, strlen(given), given_digest) == 0 &&
           gnutls_hash_fast(GNUTLS_DIG_SHA256, secret, strlen(secret), secret_digest) == 0 &&
           gnutls_memcmp(given_digest, secret_digest, SHA256_BYTES) == 0;
}

/* NULL if the request has none. */
static const char *bearer_token(const Request *request) {
    static const char SCHEME[] = "Bearer ";
    const char *header = request_header(request, "Authorization");
    if (!header || strncasecmp(header, SCHEME, strlen(SCHEME)) != 0) return NULL;
    return header + strlen(SCHEME) + strspn(header + strlen(SCHEME), " ");
}

static bool require_token(Request *request, const char *given) {
    if (given && is_same_secret(given, request->api->settings.token)) {
        request->token = (AccessToken){.name = TOKEN_FILE_NAME, .scopes = SCOPE_ADMIN};
        return true;
    }
    if (given && tokens_find(request->store, given, &request->token)) return true;
    request_set_header(request, HEADER_WWW_AUTHENTICATE, "Bearer");
    return request_refuse(request, MHD_HTTP_UNAUTHORIZED, "unauthorized", "%s",
                          given ? "this is not a token of the service, or it has been revoked"
                                : "send the token as Authorization: Bearer TOKEN");
}

static bool is_loopback_v4(struct in_addr address) {
    return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
}

bool address_is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET) return is_loopback_v4(((const struct sockaddr_in *)address)->sin_addr);
    return address->sa_family == AF_INET6 && IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/* The only name allowed is localhost, against DNS rebinding. Any port is allowed, for the sake of tunnels. */
static bool is_loopback_host(const char *host) {
    size_t length = text_starts_with(host, "[::1]") ? strlen("[::1]") : strcspn(host, ":");
    const char *port = host + length;
    char name[INET_ADDRSTRLEN];
    struct in_addr address;
    if (length >= sizeof name || (*port && (*port != ':' || port[1 + strspn(port + 1, "0123456789")]))) return false;
    snprintf(name, sizeof name, "%.*s", (int)length, host);
    return strcasecmp(name, "localhost") == 0 || text_equals(name, "[::1]") ||
           (inet_pton(AF_INET, name, &address) == 1 && is_loopback_v4(address));
}

static bool require_own_site(Request *request) {
    const char *host = request_header(request, "Host"), *origin = request_header(request, "Origin");
    if (host && !is_loopback_host(host))
        return request_refuse(request, MHD_HTTP_FORBIDDEN, "foreign_host",
                              "with no token, the service answers only as localhost: start it with --token-file");
    const char *scheme = request->api->settings.tls_key ? "https://" : "http://";
    if (!origin || (host && text_starts_with(origin, scheme) && strcasecmp(origin + strlen(scheme), host) == 0))
        return true;
    return request_refuse(request, MHD_HTTP_FORBIDDEN, "foreign_origin",
                          "pages of other sites may not use this service");
}

bool guard_access(Request *request, bool is_open_route) {
    const char *given = bearer_token(request);
    if (request->api->settings.token) return is_open_route || require_token(request, given);
    /* Everyone on the machine may do everything, but a client that shows a stored token is still held to it. */
    if (!given || !tokens_find(request->store, given, &request->token)) request->token.scopes = SCOPE_ADMIN;
    return require_own_site(request);
}

bool guard_scope(Request *request, unsigned scopes, const char *action) {
    if (request->token.scopes & (scopes | SCOPE_ADMIN)) return true;
    if (scopes == SCOPE_SHARE && token_is_of_share(&request->token))
        return request_refuse(request, MHD_HTTP_FORBIDDEN, "share_revoked", "the share was revoked");
    const char *needed = scope_name((Scope)(scopes & -scopes)); /* the first of them */
    request_set_header(request, HEADER_WWW_AUTHENTICATE, "Bearer error=\"insufficient_scope\", scope=\"%s\"", needed);
    return request_refuse(request, MHD_HTTP_FORBIDDEN, "insufficient_scope",
                          "%s needs the scope \"%s\", which the token \"%s\" does not have", action, needed,
                          request->token.name);
}
