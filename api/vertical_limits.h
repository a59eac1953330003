/* The limits on a vertical job, which GET /v1/system states. */
#pragma once

enum {
    VERTICAL_MOST_KEYS = 1000000, /* in one dataset */
    VERTICAL_MOST_INPUTS = 4096,  /* of one party */
    VERTICAL_MOST_PASSES = 200,
};
