#include "api/multipart.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <stdio.h>
#include <strings.h>

enum { HEADER_LIMIT = 8 << 10, PIECE_BYTES = 16 << 10 };

bool multipart_is_form(const char *content_type) {
    static const char TYPE[] = "multipart/form-data";
    return content_type && strncasecmp(content_type, TYPE, sizeof TYPE - 1) == 0;
}

static size_t malformed(const Multipart *reader, const char *cause) {
    error_set(reader->error, ERROR_MALFORMED, "invalid_multipart", "the multipart body %s", cause);
    return 0;
}

/* Copies as much of a token or a quoted text as fits, and returns what follows it. */
static const char *read_value(const char *text, char value[MULTIPART_NAME_SIZE]) {
    bool is_quoted = *text == '"';
    size_t length = 0;
    for (text += is_quoted; *text && !strchr(is_quoted ? "\"" : "; \t", *text); text++) {
        if (is_quoted && text[0] == '\\' && (text[1] == '"' || text[1] == '\\')) text++;
        if (length + 1 < MULTIPART_NAME_SIZE) value[length++] = *text;
    }
    value[length] = '\0';
    text_repair_utf8(value, length);
    return text;
}

/* Finds a parameter in `type; key=value; key="value"`. */
static bool find_parameter(const char *header, const char *key, char value[MULTIPART_NAME_SIZE]) {
    for (const char *at = header; (at = strchr(at, ';'));) {
        at += 1 + strspn(at + 1, " \t");
        size_t length = strcspn(at, "=;");
        if (at[length] != '=') continue;
        bool is_wanted = length == strlen(key) && strncasecmp(at, key, length) == 0;
        at = read_value(at + length + 1, value);
        if (is_wanted) return true;
    }
    *value = '\0';
    return false;
}

void multipart_begin(Multipart *reader, const char *content_type, PartSink sink, Error *error) {
    *reader = (Multipart){.pending = {.limit = HEADER_LIMIT + PIECE_BYTES}, .sink = sink, .error = error};
    char boundary[MULTIPART_NAME_SIZE];
    find_parameter(content_type, "boundary", boundary);
    if (!*boundary || strlen(boundary) > MULTIPART_BOUNDARY_LIMIT)
        malformed(reader, "needs a boundary of 1 to 70 characters in its Content-Type");
    snprintf(reader->delimiter, sizeof reader->delimiter, "\r\n--%.*s", MULTIPART_BOUNDARY_LIMIT, boundary);
    buffer_append_text(&reader->pending, "\r\n"); /* so that the first delimiter looks like the others */
}

static void write_content(Multipart *reader, const char *bytes, size_t length, bool is_last) {
    uint8_t decoded[BASE64_DECODE_LENGTH(HEADER_LIMIT + PIECE_BYTES)];
    if (reader->is_base64) {
        if (!base64_decode_update(&reader->base64, &length, decoded, length, bytes) ||
            (is_last && !base64_decode_final(&reader->base64))) {
            malformed(reader, "has a part that says it is base64, and is not");
            return;
        }
        bytes = (const char *)decoded;
    }
    if (length > 0) reader->sink.write(reader->sink.context, bytes, length);
}

/* From the value of a part's Content-Transfer-Encoding. */
static void set_encoding(Multipart *reader, const char *text) {
    static const char *const UNENCODED[] = {"", "binary", "8bit", "7bit"};
    char encoding[MULTIPART_NAME_SIZE];
    read_value(text + strspn(text, " \t"), encoding);
    for (size_t i = 0; i < COUNT_OF(UNENCODED); i++)
        if (strcasecmp(encoding, UNENCODED[i]) == 0) return;
    reader->is_base64 = strcasecmp(encoding, "base64") == 0;
    base64_decode_init(&reader->base64);
    if (!reader->is_base64)
        error_set(reader->error, ERROR_MALFORMED, "unsupported_encoding",
                  "Content-Transfer-Encoding: %.50s is not read; send the part as it is, or in base64", encoding);
}

/* Each read_ function returns how many bytes it has used; 0 asks for more. */

static size_t read_content(Multipart *reader, const char *bytes, size_t length) {
    size_t delimiter_length = strlen(reader->delimiter);
    if (length < delimiter_length) return 0;
    const char *delimiter = memmem(bytes, length, reader->delimiter, delimiter_length);
    size_t content = delimiter ? (size_t)(delimiter - bytes) : length - delimiter_length + 1;
    if (reader->state == MULTIPART_CONTENT) write_content(reader, bytes, content, delimiter != NULL);
    if (!delimiter) return content;
    reader->state = MULTIPART_AFTER_DELIMITER;
    return content + delimiter_length;
}

static size_t read_delimiter_end(Multipart *reader, const char *bytes, size_t length) {
    if (length < 2) return 0;
    if (*bytes == ' ' || *bytes == '\t') return 1;
    if (memcmp(bytes, "--", 2) != 0 && memcmp(bytes, "\r\n", 2) != 0)
        return malformed(reader, "has its boundary inside a part");
    reader->state = *bytes == '-' ? MULTIPART_DONE : MULTIPART_HEADERS;
    return 2;
}

static size_t read_headers(Multipart *reader, const char *bytes, size_t length) {
    static const char DISPOSITION[] = "Content-Disposition:", ENCODING[] = "Content-Transfer-Encoding:";
    const char *end = memmem(bytes, length < HEADER_LIMIT ? length : HEADER_LIMIT, "\r\n\r\n", 4);
    if (!end) return length < HEADER_LIMIT ? 0 : malformed(reader, "has a part with over 8 KiB of headers");
    char lines[HEADER_LIMIT], *rest;
    snprintf(lines, sizeof lines, "%.*s", (int)(end - bytes), bytes);
    PartHeader header = {0};
    reader->is_base64 = false;
    for (char *line = strtok_r(lines, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        if (strncasecmp(line, ENCODING, sizeof ENCODING - 1) == 0) set_encoding(reader, line + sizeof ENCODING - 1);
        if (strncasecmp(line, DISPOSITION, sizeof DISPOSITION - 1) != 0) continue;
        find_parameter(line, "name", header.name);
        find_parameter(line, "filename", header.filename);
    }
    if (!*header.name) return malformed(reader, "has a part with no name");
    reader->sink.begin(reader->sink.context, &header);
    reader->state = MULTIPART_CONTENT;
    return (size_t)(end - bytes) + 4;
}

static size_t read_some(Multipart *reader, const char *bytes, size_t length) {
    if (error_is_set(reader->error)) return 0;
    switch (reader->state) {
    case MULTIPART_AFTER_DELIMITER: return read_delimiter_end(reader, bytes, length);
    case MULTIPART_HEADERS: return read_headers(reader, bytes, length);
    case MULTIPART_DONE: return length;
    default: return read_content(reader, bytes, length);
    }
}

void multipart_feed(Multipart *reader, const char *bytes, size_t length) {
    Buffer *pending = &reader->pending;
    for (size_t fed = 0; fed < length && !error_is_set(reader->error); fed += PIECE_BYTES) {
        if (!buffer_append(pending, bytes + fed, length - fed < PIECE_BYTES ? length - fed : PIECE_BYTES)) {
            error_set(reader->error, ERROR_INTERNAL, "out_of_memory", "there is no memory for the multipart body");
            return;
        }
        size_t used = 0;
        for (size_t step; (step = read_some(reader, pending->bytes + used, pending->length - used)) > 0;)
            used += step;
        pending->length -= used;
        memmove(pending->bytes, pending->bytes + used, pending->length + 1);
    }
}

bool multipart_end(const Multipart *reader) {
    if (reader->state != MULTIPART_DONE) malformed(reader, "ends before its closing boundary");
    return !error_is_set(reader->error);
}

void multipart_free(Multipart *reader) {
    buffer_free(&reader->pending);
}
