/* What jansson lacks: constructors that cannot fail, shortest floats, and strict parsing into an Error. */
#pragma once

#include "engine/base/buffer.h"

#include <jansson.h>
#include <stdio.h>

/* null if not finite. A float becomes the double with the same shortest digits, so 0.1f prints as 0.1. */
json_t *json_from_double(double value);
json_t *json_from_float(float value);
/* null for NULL; bytes that are not UTF-8 become '?'. */
json_t *json_from_text(const char *text);
json_t *json_from_bytes(const char *text, size_t length);

/* Members of an object. One that is absent or of another type gives NULL, 0, NaN or false. */
const char *json_text_at(const json_t *object, const char *key);
json_int_t json_integer_at(const json_t *object, const char *key);
double json_number_at(const json_t *object, const char *key);
bool json_flag_at(const json_t *object, const char *key);

/* Whether an array has this text among its items. */
bool json_lists_text(const json_t *array, const char *text);

/* A node is a key or a value, and an object or an array counts as three. Each takes up to about 90 bytes. */
enum { JSON_MAX_NODES = 1000000, JSON_MAX_DEPTH = 64 };

/* For text from outside. Skips a byte order mark. A mistake, a repeated key or too much depth is ERROR_MALFORMED, and
 * too many nodes are ERROR_TOO_LARGE; the limits are checked before any memory is taken. */
json_t *json_parse(const char *text, size_t length, Error *error);
/* The same with no limits, for a file of the server's or its operator's own. */
json_t *json_parse_unbounded(const char *text, size_t length, Error *error);
/* The nodes that parsing this text would make. */
int64_t json_count_nodes(const char *text, size_t length);
/* Sets the error for passing JSON_MAX_DEPTH, and returns false. */
bool json_refuse_depth(Error *error);

/* Compact, on one line, with each float in its fewest digits. */
bool json_append(Buffer *buffer, const json_t *value);
/* In quotes, and with its escapes. */
void json_append_string(Buffer *buffer, const char *text, size_t length);
/* An object without its braces, with `separator` before the first member. */
bool json_append_members(Buffer *buffer, const char *separator, const json_t *object);
bool json_write(FILE *stream, const json_t *value);
/* An object that has members, without its closing brace, so that more can be streamed after them. */
void json_write_unclosed(FILE *stream, const json_t *object);
/* The caller frees the text. */
char *json_to_text(const json_t *value) __attribute__((returns_nonnull));

/* Appends {"code", "detail"} to a list of warnings, unless the same one is there. */
void warning_add(json_t *warnings, const char *code, const char *format, ...) PRINTF_LIKE(3);
