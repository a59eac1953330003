#include "engine/base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool make_room(Buffer *buffer, size_t extra) {
    if (extra > buffer->limit - buffer->length) buffer->overflowed = true;
    if (buffer->overflowed) return false;
    size_t needed = buffer->length + extra + 1;
    if (needed <= buffer->capacity) return true;
    size_t capacity = needed + needed / 2 + 64;
    char *bytes = realloc(buffer->bytes, capacity);
    if (!bytes) {
        buffer->overflowed = true;
        return false;
    }
    buffer->bytes = bytes;
    buffer->capacity = capacity;
    return true;
}

bool buffer_append(Buffer *buffer, const void *bytes, size_t length) {
    if (!make_room(buffer, length)) return false;
    if (length) memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
    buffer->bytes[buffer->length] = '\0';
    return true;
}

bool buffer_append_text(Buffer *buffer, const char *text) {
    return buffer_append(buffer, text, strlen(text));
}

bool buffer_format(Buffer *buffer, const char *format, ...) {
    va_list arguments;
    char short_text[128]; /* most are short, and then one pass does */
    va_start(arguments, format);
    size_t length = (size_t)vsnprintf(short_text, sizeof short_text, format, arguments);
    va_end(arguments);
    if (length < sizeof short_text) return buffer_append(buffer, short_text, length);
    if (!make_room(buffer, length)) return false;
    va_start(arguments, format);
    vsnprintf(buffer->bytes + buffer->length, length + 1, format, arguments);
    va_end(arguments);
    buffer->length += length;
    return true;
}

const char *buffer_text(const Buffer *buffer) {
    return buffer->bytes ? buffer->bytes : "";
}

void buffer_clear(Buffer *buffer) {
    buffer->length = 0;
    buffer->overflowed = false;
    if (buffer->bytes) buffer->bytes[0] = '\0';
}

void buffer_free(Buffer *buffer) {
    free(buffer->bytes);
    *buffer = (Buffer){.limit = buffer->limit};
}
