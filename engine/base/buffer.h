/* Bytes that grow up to a cap. An append that does not fit is dropped and sets `overflowed`, which stays set. */
#pragma once

#include "engine/base/error.h"

#include <stddef.h>

typedef struct {
    char *bytes; /* followed by a NUL; NULL until the first append */
    size_t length, capacity;
    size_t limit; /* the only field to set: `Buffer buffer = {.limit = 4096};` */
    bool overflowed;
} Buffer;

bool buffer_append(Buffer *buffer, const void *bytes, size_t length);
bool buffer_append_text(Buffer *buffer, const char *text);
bool buffer_format(Buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* Never NULL. */
const char *buffer_text(const Buffer *buffer);
/* Empties it and keeps its memory. */
void buffer_clear(Buffer *buffer);
void buffer_free(Buffer *buffer);
/* A local buffer that is freed when its block ends. */
#define SCOPED_BUFFER __attribute__((cleanup(buffer_free))) Buffer
