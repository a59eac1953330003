/* Keys and nonces as JSON texts, in hexadecimal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

json_t *hex_to_json(const void *bytes, size_t length);
/* False unless it is a text of just that many bytes. */
bool hex_from_json(const json_t *text, void *bytes, size_t length);
