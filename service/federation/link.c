#include "service/federation/link.h"

#include "api/api.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "service/allowed_hosts.h"
#include "service/federation/links.h"

#include <arpa/inet.h>
#include <strings.h>

/* A party answers within a second or two even while it works, so silence for longer means that it is down. */
enum { CONNECT_SECONDS = 10, SILENT_SECONDS = 15, TRANSFER_BUFFER_BYTES = 512 << 10 };

static json_t *policy;

void links_set_policy(json_t *new_policy) {
    json_decref(policy);
    policy = json_incref(new_policy);
}

json_t *links_policy(void) {
    return policy;
}

static AllowedHosts allowed_hosts(void) {
    return (AllowedHosts){"--party-allow", json_object_get(policy, "hosts")};
}

bool links_check_policy(Error *error) {
    return allowed_hosts_check(allowed_hosts(), error);
}

/* NULL if the URL has no such part. */
static const char *url_part(CURLU *url, CURLUPart part, Arena *arena) {
    char *text = NULL;
    const char *copy = curl.url_get(url, part, &text, 0) == CURLUE_OK ? arena_format(arena, "%s", text) : NULL;
    curl.free(text);
    return copy;
}

static bool is_loopback(const char *host) {
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 || text_equals(host, "[::1]") ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET);
}

static void release_url(void *url) {
    curl.url_cleanup(url);
}

static CURLU *parse_url(const char *text, Arena *arena, Error *error) {
    if (json_array_size(allowed_hosts().entries) == 0) {
        error_set(error, ERROR_INVALID, "host_not_allowed",
                  "no party may be called: start traind with --party-allow HOST:PORT for each");
        return NULL;
    }
    CURLU *url = libcurl_load(error) ? allowed_hosts_parse_url(allowed_hosts(), text, error) : NULL;
    if (!url) return NULL;
    arena_defer(arena, release_url, url);
    if (url_part(url, CURLUPART_USER, arena) || url_part(url, CURLUPART_QUERY, arena) ||
        url_part(url, CURLUPART_FRAGMENT, arena))
        error_set(error, ERROR_INVALID, "invalid_url", "a party's URL has no user, query or fragment");
    if (!text_equals(url_part(url, CURLUPART_SCHEME, arena), "https") &&
        !is_loopback(url_part(url, CURLUPART_HOST, arena)))
        error_set(error, ERROR_INVALID, "tls_required",
                  "a party beyond loopback needs https: start it with --tls-cert and --tls-key");
    return error_is_set(error) ? NULL : url;
}

bool links_check_url(const char *url, Error *error) {
    SCOPED_ARENA arena = {0};
    return parse_url(url, &arena, error) != NULL;
}

static size_t keep_reply(char *bytes, size_t size, size_t count, void *reply) {
    return buffer_append(reply, bytes, size * count) ? size * count : 0;
}

static void release_link(void *context) {
    Link *link = context;
    curl.easy_cleanup(link->handle);
    buffer_free(&link->reply);
}

static void release_headers(void *headers) {
    curl.slist_free_all(headers);
}

/* libcurl verifies certificates and host names, and follows no redirect, unless it is told otherwise. */
static void set_options(Link *link, struct curl_slist *headers) {
    CURL *handle = link->handle;
    curl.easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "traind/" TRAIND_VERSION);
    curl.easy_setopt(handle, CURLOPT_PROXY, "");
    curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl.easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)SILENT_SECONDS);
    curl.easy_setopt(handle, CURLOPT_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    curl.easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, (long)TRANSFER_BUFFER_BYTES);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, link->fault);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, keep_reply);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, &link->reply);
    if (json_text_at(policy, "ca_file")) curl.easy_setopt(handle, CURLOPT_CAINFO, json_text_at(policy, "ca_file"));
}

static bool is_visible_ascii(const char *text) {
    while (*text > ' ' && *text <= '~')
        text++;
    return !*text;
}

bool link_open(Link *link, const char *url, const char *token, Arena *arena, Error *error) {
    *link = (Link){url, .parsed_url = parse_url(url, arena, error)};
    if (!link->parsed_url) return false;
    if (!token || !is_visible_ascii(token))
        return error_set(error, ERROR_INVALID, "invalid_token", "a party needs the \"token\" that its share gave");
    const char *path = url_part(link->parsed_url, CURLUPART_PATH, arena);
    link->root = arena_format(arena, "%.*s", (int)strlen(path) - (path[strlen(path) - 1] == '/'), path);
    struct curl_slist *headers = curl.slist_append(NULL, arena_format(arena, "Authorization: Bearer %s", token));
    headers = curl.slist_append(headers, "Content-Type: application/octet-stream");
    arena_defer(arena, release_headers, headers);
    link->handle = curl.easy_init();
    arena_defer(arena, release_link, link);
    set_options(link, headers);
    return true;
}

void link_prepare(Link *link, LinkCall call) {
    CURL *handle = link->handle;
    buffer_clear(&link->reply);
    link->reply.limit = (size_t)json_integer_at(policy, "most_bytes");
    curl.url_set(link->parsed_url, CURLUPART_PATH, path_format("%s%s", link->root, call.path).text, 0);
    curl.url_set(link->parsed_url, CURLUPART_QUERY, call.query, 0);
    curl.easy_setopt(handle, CURLOPT_CURLU, link->parsed_url);
    curl.easy_setopt(handle, CURLOPT_TIMEOUT, call.seconds);
    curl.easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call.method);
    curl.easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    if (!text_equals(call.method, "POST")) return;
    curl.easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)call.length);
    curl.easy_setopt(handle, CURLOPT_POSTFIELDS, call.body ? call.body : "");
}

static LinkOutcome outcome_of_failure(const Link *link, CURLcode code, Error *cause) {
    const char *fault = *link->fault ? link->fault : curl.easy_strerror(code);
    if (link->reply.overflowed)
        error_set(cause, ERROR_TOO_LARGE, "message_too_large", "its reply has more than %zu bytes (--max-message)",
                  link->reply.limit);
    else if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        error_set(cause, ERROR_INVALID, "untrusted_certificate",
                  "its certificate cannot be verified (%s); for a private CA, give --party-ca FILE", fault);
    if (error_is_set(cause)) return LINK_REFUSED;
    error_set(cause, ERROR_BUSY, "party_down", "%s", fault);
    return LINK_DOWN;
}

/* A party's text goes into errors and logs, so its code is held to the form of ours. */
static bool is_code(const char *text) {
    return text && *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz_")] && !text_equals(text, LINKS_SUSPENDED);
}

static LinkOutcome outcome_of_problem(const Link *link, long status, Error *cause) {
    json_auto_t *problem = json_parse(buffer_text(&link->reply), link->reply.length, &(Error){0});
    const char *code = json_text_at(problem, "code"), *detail = json_text_at(problem, "detail");
    bool is_problem = is_code(code) && detail, may_pass = status == 408 || status == 429 || status > 500;
    if (may_pass) code = "party_down";
    if (status / 100 == 3)
        error_set(cause, ERROR_INVALID, "party_refused", "it answers with a redirect, and none is followed");
    else if (is_problem)
        error_set(cause, may_pass ? ERROR_BUSY : ERROR_INVALID, code, "%.600s", detail);
    else
        error_set(cause, may_pass ? ERROR_BUSY : ERROR_INVALID, may_pass ? code : "party_refused",
                  "it answers with the status %ld, and not as traind does", status);
    if (text_equals(cause->code, "unknown_message")) return LINK_FORGOT;
    if (text_equals(cause->code, "worker_died")) return LINK_DIED;
    return may_pass ? LINK_DOWN : LINK_REFUSED;
}

LinkOutcome link_outcome(Link *link, CURLcode code, Error *cause) {
    if (code != CURLE_OK) return outcome_of_failure(link, code, cause);
    long status = 0;
    curl.easy_getinfo(link->handle, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200) return outcome_of_problem(link, status, cause);
    return link->reply.length > 0 ? LINK_ANSWERED : LINK_WORKING;
}
