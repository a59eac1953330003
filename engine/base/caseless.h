/* Searching texts whatever their case, in any alphabet. */
#pragma once

#include <stdbool.h>

/* Both are UTF-8. */
bool caseless_contains(const char *text, const char *part);
