/* cmocka, with the headers that it needs first, and assertions of our own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/base/error.h"

#include <math.h>
#include <string.h>

#define assert_no_error(error)                                                       \
    do {                                                                             \
        if (error_is_set(error)) fail_msg("%s: %s", (error)->code, (error)->detail); \
    } while (0)

#define assert_contains(text, part)                                            \
    do {                                                                       \
        if (!strstr(text, part)) fail_msg("\"%s\" is not in: %s", part, text); \
    } while (0)

/* Relative to the expected value, or absolute where that is below 1. */
#define assert_near(got, expected, tolerance)                                  \
    do {                                                                       \
        double got_ = (got), expected_ = (expected);                           \
        if (!(fabs(got_ - expected_) <= (tolerance)*fmax(1, fabs(expected_)))) \
            fail_msg("%s is %.17g, not %.17g", #got, got_, expected_);         \
    } while (0)
