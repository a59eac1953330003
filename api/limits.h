/* The limits that no flag changes. GET /v1/system states them. */
#pragma once

enum {
    LIMIT_JSON_BYTES = 8 << 20, /* a parsed tree takes up to 80 times its text */
    LIMIT_JSON_DEPTH = 64,
    LIMIT_JSON_ROWS_BYTES = 32 << 20, /* a prediction's {"rows"}, which a child process parses */
    LIMIT_UNUSED_BODY_BYTES = 4096,   /* sent to a route that takes no body */
    LIMIT_HEADER_BYTES = 32 << 10,
    LIMIT_FORM_PARTS = 32,
    LIMIT_KEY_LENGTH = 255,
    LIMIT_PAGE_ITEMS = 1000,
    LIMIT_WAIT_SECONDS = 3600,
    LIMIT_POINTS = 100000,
    LIMIT_REPLY_CELLS = 2000000,
    LIMIT_REPLY_TEXT_BYTES = 64 << 20,
    LIMIT_LANE_BACKLOG = 1024,
    LIMIT_SLOWEST_BYTES_PER_SECOND = 1024,
};
