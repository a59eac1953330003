#include "engine/crypto/hex.h"

#include "engine/base/memory.h"

#include <sodium.h>

json_t *hex_to_json(const void *bytes, size_t length) {
    SCOPED char *text = memory_alloc(2 * length + 1, 1);
    return json_string(sodium_bin2hex(text, 2 * length + 1, bytes, length));
}

bool hex_from_json(const json_t *text, void *bytes, size_t length) {
    return json_is_string(text) && json_string_length(text) == 2 * length &&
           sodium_hex2bin(bytes, length, json_string_value(text), 2 * length, NULL, NULL, NULL) == 0;
}
