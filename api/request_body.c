#include "api/request_body.h"

#include "api/limits.h"
#include "engine/base/memory.h"

#include <string.h>
#include <strings.h>
#include <zlib.h>

enum { GZIP_STEP_BYTES = 64 << 10 };

static void read_idempotency_key(Request *request) {
    const char *key = request->route->creates ? request_header(request, "Idempotency-Key") : NULL;
    if (key && (!*key || strlen(key) > LIMIT_KEY_LENGTH))
        error_set(&request->error, ERROR_INVALID, "invalid_idempotency_key",
                  "an Idempotency-Key has 1 to %d characters", LIMIT_KEY_LENGTH);
    request->key.text = key;
}

/* What a replay must have in common with the first request, besides its body. The caller frees it. */
static char *fingerprint_prefix(const Request *request) {
    json_auto_t *prefix = json_pack("[s, o]", request->route->operation, json_copy(request->query));
    json_object_del(json_array_get(prefix, 1), "wait");
    return json_dumps(prefix, JSON_SORT_KEYS | JSON_COMPACT);
}

static enum MHD_Result read_encoding(void *context, enum MHD_ValueKind kind, const char *name, const char *value) {
    (void)kind;
    Request *request = context;
    if (strcasecmp(name, "Content-Encoding") != 0 || !*value || strcasecmp(value, "identity") == 0) return MHD_YES;
    if (!request->is_gzipped && (strcasecmp(value, "gzip") == 0 || strcasecmp(value, "x-gzip") == 0)) {
        request->is_gzipped = true;
        return MHD_YES;
    }
    request_set_header(request, HEADER_ACCEPT_ENCODING, "gzip");
    error_set(&request->error, ERROR_MALFORMED, "unsupported_encoding",
              "Content-Encoding: %.50s is not read; send the body as it is, or in one layer of gzip", value);
    return MHD_NO;
}

/* The options for the body as the handler will see it, which is after any decompression. */
static BodyOptions content_options(Request *request) {
    BodyKinds kinds = request->route->body;
    BodyOptions options = {.store = request->store,
                           .budgets = &request->api->body_budgets,
                           .content_type = kinds ? request_header(request, "Content-Type") : NULL,
                           .limit = kinds ? LIMIT_JSON_BYTES : LIMIT_UNUSED_BODY_BYTES,
                           .is_kept = request->route->creates};
    if (kinds & BODY_FILE || (kinds & BODY_FORM && multipart_is_form(options.content_type)))
        options.limit = request->api->settings.max_upload_bytes;
    if (kinds && request->route->scopes == SCOPE_SHARE) options.limit = request->api->settings.max_message_bytes;
    return options;
}

static void begin_content(Request *request, int64_t limit) {
    BodyOptions options = content_options(request);
    options.limit = size_min(options.limit, limit);
    char *prefix = request->key.text ? fingerprint_prefix(request) : NULL;
    body_begin(&request->body, options, prefix, &request->error);
    free(prefix);
}

static void begin_compressed(Request *request) {
    BodyOptions options = content_options(request);
    options.content_type = NULL;
    options.is_kept = false;
    body_begin(&request->body, options, NULL, &request->error);
}

void request_body_begin(Request *request, int64_t bytes) {
    read_idempotency_key(request);
    if (request->route->body) MHD_get_connection_values(request->connection, MHD_HEADER_KIND, read_encoding, request);
    if (request->route->body && request_header(request, "Content-Range"))
        error_set(&request->error, ERROR_MALFORMED, "partial_body",
                  "Content-Range is not read; send the whole body in one request");
    if (request->is_gzipped)
        begin_compressed(request);
    else
        begin_content(request, SIZE_HUGE);
    body_expect(&request->body, bytes);
}

static void end_content(Request *request) {
    body_end(&request->body, &request->key);
    request_continue(request, request->route->work, request->body.bytes, request->route->handler);
}

static void feed_decompressed(Request *request, gzFile compressed) {
    char step[GZIP_STEP_BYTES];
    bool is_gzip = !gzdirect(compressed);
    for (int length;
         is_gzip && request_require_running(request) && (length = gzread(compressed, step, sizeof step)) > 0;)
        body_feed(&request->body, step, (size_t)length);
    int status;
    gzerror(compressed, &status);
    if (!is_gzip || status != Z_OK)
        error_set(&request->error, ERROR_MALFORMED, "invalid_gzip", "the body has Content-Encoding: gzip, but %s",
                  is_gzip ? "is damaged or cut short" : "is not gzip");
}

/* Replaces the body with its decompressed content. */
static void decompress(Request *request) {
    Body *body = &request->body;
    if (!body_to_file(body)) return;
    gzFile compressed = gzopen(body->files[0].path, "rbe");
    if (!compressed) {
        error_from_errno(&request->error, "cannot read the request's body");
        return;
    }
    int64_t limit = size_add(LIMIT_GZIP_FREE_BYTES, size_multiply(body->bytes, LIMIT_GZIP_RATIO));
    body_free(body); /* its file lasts for as long as it is open */
    begin_content(request, limit);
    feed_decompressed(request, compressed);
    gzclose(compressed);
    end_content(request);
}

void request_body_end(Request *request) {
    if (error_is_set(&request->error)) return;
    if (request->is_gzipped)
        request_continue(request, WORK_UPLOAD, request->body.bytes, decompress);
    else
        end_content(request);
}
