#include "api/headers.h"

const HeaderInfo REPLY_HEADERS[HEADER_COUNT] = {
    [HEADER_LOCATION] = {"Location", "The path of what was created."},
    [HEADER_IDEMPOTENT_REPLAYED] = {"Idempotent-Replayed", "`true` if an earlier request with this key created it."},
    [HEADER_ETAG] = {"ETag", "The model's id, in quotes, for `If-Match`."},
    [HEADER_CONTENT_DISPOSITION] = {"Content-Disposition", "A name for the file."},
    [HEADER_MODEL] = {"Traind-Model", "With CSV, the id of the model that answered."},
    [HEADER_WARNINGS] = {"Traind-Warnings", "With CSV, as many warnings as fit in 4 KiB, as a JSON array."},
    [HEADER_ACCEL_BUFFERING] = {"X-Accel-Buffering", "`no`, so that nginx passes the stream on at once."},
    [HEADER_RETRY_AFTER] = {"Retry-After", "With 429 and 503, the seconds to wait before trying again."},
    [HEADER_WWW_AUTHENTICATE] = {"WWW-Authenticate", "With 401, and with 403 for a token that lacks a scope."},
    [HEADER_ALLOW] = {"Allow", "With 405, the methods that the path takes."},
    [HEADER_ACCEPT_ENCODING] = {"Accept-Encoding", "With 415, the `Content-Encoding` that a body may have."},
};
