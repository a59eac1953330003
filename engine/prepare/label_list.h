/* A cell that lists labels, as JSON, Python, NumPy, R, PostgreSQL or a person would write it. */
#pragma once

#include <jansson.h>

/* The items of `["a", "b"]`, `['a' 'b']`, `{a,b}`, `c(1, 5)` and their like; NULL if the text is no such list. */
json_t *label_list_in_brackets(const char *text);
/* The items of `a|b`, where the separator is "|". */
json_t *label_list_between(const char *text, const char *separator);
