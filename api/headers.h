/* The headers that only some replies carry. A handler can set no other, so the OpenAPI document has them all. */
#pragma once

typedef enum {
    HEADER_LOCATION,
    HEADER_IDEMPOTENT_REPLAYED,
    HEADER_ETAG,
    HEADER_CONTENT_DISPOSITION,
    HEADER_MODEL,
    HEADER_WARNINGS,
    HEADER_ACCEL_BUFFERING,
    HEADER_RETRY_AFTER,
    HEADER_WWW_AUTHENTICATE,
    HEADER_ALLOW,
    HEADER_ACCEPT_ENCODING,
    HEADER_COUNT,
} ReplyHeader;

/* For sets of headers. */
#define HEADER_BIT(header) (1U << (header))
/* An error has no others. It is a replay if what the first request created has been deleted since. */
#define PROBLEM_HEADERS                                                                                              \
    (HEADER_BIT(HEADER_IDEMPOTENT_REPLAYED) | HEADER_BIT(HEADER_RETRY_AFTER) | HEADER_BIT(HEADER_WWW_AUTHENTICATE) | \
     HEADER_BIT(HEADER_ALLOW) | HEADER_BIT(HEADER_ACCEPT_ENCODING))

typedef struct {
    const char *name, *description;
} HeaderInfo;

extern const HeaderInfo REPLY_HEADERS[HEADER_COUNT];
