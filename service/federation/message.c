#include "service/federation/message.h"

#include "engine/base/json.h"
#include "engine/base/memory.h"

#include <endian.h>
#include <stdarg.h>

enum { LENGTH_BYTES = sizeof(uint64_t), ALIGNMENT = 8 };

MessageHead message_head(const json_t *fields, Arena *arena) {
    SCOPED char *text = json_to_text(fields);
    size_t length = strlen(text), padded = (size_t)size_round_up((int64_t)length, ALIGNMENT);
    char *bytes = arena_alloc(arena, LENGTH_BYTES + padded, 1);
    memcpy(bytes, &(uint64_t){htole64(padded)}, LENGTH_BYTES);
    memset(mempcpy(bytes + LENGTH_BYTES, text, length), ' ', padded - length);
    return (MessageHead){bytes, LENGTH_BYTES + padded};
}

bool message_parse(Message *message, const char *bytes, size_t length, Arena *arena, Error *error) {
    uint64_t field_bytes;
    if (length < LENGTH_BYTES) return message_refuse(error, "it is cut short");
    memcpy(&field_bytes, bytes, LENGTH_BYTES);
    field_bytes = le64toh(field_bytes);
    if (field_bytes > length - LENGTH_BYTES || field_bytes % ALIGNMENT != 0)
        return message_refuse(error, "it does not start with the length of its fields");
    if (field_bytes > MESSAGE_MOST_FIELD_BYTES)
        return message_refuse(error, "its fields have more than %d bytes", MESSAGE_MOST_FIELD_BYTES);
    Error fault = {0};
    json_t *fields = arena_keep_json(arena, json_parse(bytes + LENGTH_BYTES, field_bytes, &fault));
    if (!json_is_object(fields)) return message_refuse(error, "its fields are no JSON object. %s", fault.detail);
    *message = (Message){fields, bytes + LENGTH_BYTES + field_bytes, length - LENGTH_BYTES - field_bytes};
    return true;
}

bool message_refuse(Error *error, const char *format, ...) {
    char reason[sizeof error->detail];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return error_set(error, ERROR_MALFORMED, "bad_message", "a message breaks the protocol: %s", reason);
}
