/* A form, as its Content-Type, a line break and its body. It must read the same whole and in small pieces. */
/* Needs: api/multipart.c */
#include "tests/fuzz/fuzz.h"

#include "api/multipart.h"
#include "engine/base/text.h"

#include <stdlib.h>

static void write_header(void *seen, const PartHeader *header) {
    const char *texts[] = {header->name, header->filename};
    for (int i = 0; i < 2; i++)
        if (text_valid_utf8_length(texts[i], strlen(texts[i])) != strlen(texts[i])) abort();
    buffer_append(seen, header, sizeof *header);
}

static void write_content(void *seen, const char *bytes, size_t length) {
    buffer_append(seen, bytes, length);
}

static Buffer read_form(const char *content_type, const char *body, size_t length, size_t piece) {
    Buffer seen = {.limit = FUZZED_BYTES};
    Error error = {0};
    Multipart reader;
    multipart_begin(&reader, content_type, (PartSink){&seen, write_header, write_content}, &error);
    for (size_t at = 0; at < length; at += piece)
        multipart_feed(&reader, body + at, length - at < piece ? length - at : piece);
    if (!multipart_end(&reader) && error.kind != ERROR_MALFORMED) abort();
    if (error_is_set(&error)) buffer_clear(&seen); /* how much of bad base64 is decoded depends on the pieces */
    buffer_append_text(&seen, error.detail);
    multipart_free(&reader);
    return seen;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length) {
    const char *text = (const char *)bytes, *line_end = memchr(text, '\n', length);
    if (!line_end) return 0;
    size_t head = (size_t)(line_end - text), rest = length - head - 1;
    char *content_type = strndup(text, head);
    Buffer whole = read_form(content_type, line_end + 1, rest, length);
    Buffer pieces = read_form(content_type, line_end + 1, rest, 1 + length % 7);
    if (whole.length != pieces.length || memcmp(buffer_text(&whole), buffer_text(&pieces), whole.length) != 0) abort();
    buffer_free(&whole);
    buffer_free(&pieces);
    free(content_type);
    return 0;
}
