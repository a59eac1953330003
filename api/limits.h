/* The limits that no flag changes. GET /v1/system and docs/limits.md state them. */
#pragma once

enum {
    LIMIT_JSON_BYTES = 8 << 20,
    LIMIT_JSON_ROWS_BYTES = 32 << 20, /* a prediction's {"rows"} */
    LIMIT_UNUSED_BODY_BYTES = 4096,   /* sent to a route that takes no body */
    LIMIT_HEADER_BYTES = 32 << 10,
    LIMIT_FORM_PARTS = 32,
    LIMIT_KEY_LENGTH = 255,
    LIMIT_PAGE_ITEMS = 1000,
    LIMIT_WAIT_SECONDS = 3600,
    LIMIT_POINTS = 100000,
    LIMIT_REPLY_CELLS = 2000000,
    LIMIT_REPLY_TEXT_BYTES = 64 << 20,
    LIMIT_QUEUED_REQUESTS = 1024,       /* for each thread pool */
    LIMIT_IDLE_WORKERS = 32,            /* that keep a model loaded */
    LIMIT_PASSED_REPLY_BYTES = 1 << 20, /* a model's worker writes a longer reply to the disk */
    LIMIT_SLOWEST_BYTES_PER_SECOND = 1024,

    /* A body in Content-Encoding: gzip may grow to so many bytes, plus so many times its compressed size. */
    LIMIT_GZIP_FREE_BYTES = 256 << 20,
    LIMIT_GZIP_RATIO = 200,

    /* Memory in flight. A request may always hold a body and a reply of LIMIT_UNBUDGETED_BYTES, and parse such a body.
     * Larger ones draw on these budgets, which all requests share. */
    LIMIT_UNBUDGETED_BYTES = 16 << 10,
    LIMIT_BODY_MEMORY_BYTES = 64 << 20,
    LIMIT_REPLY_MEMORY_BYTES = 64 << 20,
    LIMIT_JSON_NODES_IN_FLIGHT = 1500000,
};
