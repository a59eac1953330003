#include "engine/base/json.h"

#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>
#include <stdarg.h>

enum { CONTAINER_NODES = 3 };

json_t *json_from_double(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_from_float(float value) {
    NumberText number = text_from_float(value);
    return json_from_double(text_to_double(number.text, strlen(number.text), '.'));
}

json_t *json_from_bytes(const char *text, size_t length) {
    json_t *value = json_stringn(text, length);
    if (value) return value;
    SCOPED char *copy = memcpy(memory_alloc(length, 1), text, length);
    text_repair_utf8(copy, length);
    return json_stringn_nocheck(copy, length);
}

json_t *json_from_text(const char *text) {
    return text ? json_from_bytes(text, strlen(text)) : json_null();
}

const char *json_text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

json_int_t json_integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

double json_number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

bool json_flag_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

bool json_lists_text(const json_t *array, const char *text) {
    for (size_t i = 0; i < json_array_size(array); i++)
        if (text_equals(json_string_value(json_array_get(array, i)), text)) return true;
    return false;
}

bool json_refuse_depth(Error *error) {
    return error_set(error, ERROR_MALFORMED, "json_too_deep", "JSON may nest at most %d levels", JSON_MAX_DEPTH);
}

/* jansson has no limits of its own, so the punctuation outside strings is counted first. Every key and value but the
 * first follows a comma, a colon or an opening bracket. */
static int64_t count_nodes(const char *text, size_t length, int64_t *deepest) {
    int64_t nodes = 1, depth = *deepest = 0;
    bool is_in_string = false;
    for (size_t at = 0; at < length; at++) {
        char byte = text[at];
        is_in_string ^= byte == '"';
        if (is_in_string) {
            at += byte == '\\';
            continue;
        }
        bool opens = byte == '[' || byte == '{';
        nodes += opens ? CONTAINER_NODES : byte == ',' || byte == ':';
        depth += opens - (byte == ']' || byte == '}');
        *deepest = size_max(*deepest, depth);
    }
    return nodes;
}

int64_t json_count_nodes(const char *text, size_t length) {
    return count_nodes(text, length, &(int64_t){0});
}

static bool check_tree_size(const char *text, size_t length, Error *error) {
    int64_t depth, nodes = count_nodes(text, length, &depth);
    if (depth > JSON_MAX_DEPTH) return json_refuse_depth(error);
    return nodes <= JSON_MAX_NODES ||
           error_set(error, ERROR_TOO_LARGE, "json_too_large",
                     "JSON may have at most %d keys and values, where an object or an array counts as %d",
                     JSON_MAX_NODES, CONTAINER_NODES);
}

json_t *json_parse(const char *text, size_t length, Error *error) {
    return check_tree_size(text, length, error) ? json_parse_unbounded(text, length, error) : NULL;
}

json_t *json_parse_unbounded(const char *text, size_t length, Error *error) {
    static const char MARK[] = "\xEF\xBB\xBF";
    size_t skipped = length >= 3 && memcmp(text, MARK, 3) == 0 ? 3 : 0;
    json_error_t fault;
    json_t *value = json_loadb(text + skipped, length - skipped, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &fault);
    if (!value)
        error_set(error, ERROR_MALFORMED, "invalid_json", "not valid JSON at line %d, column %d: %s", fault.line,
                  fault.column, fault.text);
    return value;
}

void json_append_string(Buffer *buffer, const char *text, size_t length) {
    buffer_append(buffer, "\"", 1);
    size_t plain_from = 0;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte >= ' ' && byte != '"' && byte != '\\') continue;
        buffer_append(buffer, text + plain_from, i - plain_from);
        plain_from = i + 1;
        if (byte == '\n')
            buffer_append_text(buffer, "\\n");
        else
            buffer_format(buffer, byte < ' ' ? "\\u%04x" : "\\%c", byte);
    }
    buffer_append(buffer, text + plain_from, length - plain_from);
    buffer_append(buffer, "\"", 1);
}

bool json_append_members(Buffer *buffer, const char *separator, const json_t *object) {
    const char *key;
    json_t *member;
    json_object_foreach ((json_t *)object, key, member) {
        buffer_append_text(buffer, separator);
        json_append_string(buffer, key, strlen(key));
        buffer_append(buffer, ":", 1);
        json_append(buffer, member);
        separator = ",";
    }
    return !buffer->overflowed;
}

static bool append_object(Buffer *buffer, const json_t *object) {
    return buffer_append(buffer, "{", 1) && json_append_members(buffer, "", object) && buffer_append(buffer, "}", 1);
}

static bool append_array(Buffer *buffer, const json_t *array) {
    buffer_append(buffer, "[", 1);
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (i > 0) buffer_append(buffer, ",", 1);
        json_append(buffer, json_array_get(array, i));
    }
    return buffer_append(buffer, "]", 1);
}

bool json_append(Buffer *buffer, const json_t *value) {
    switch (value ? json_typeof(value) : JSON_NULL) {
    case JSON_OBJECT: return append_object(buffer, value);
    case JSON_ARRAY: return append_array(buffer, value);
    case JSON_STRING:
        json_append_string(buffer, json_string_value(value), json_string_length(value));
        return !buffer->overflowed;
    case JSON_INTEGER: return buffer_format(buffer, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    case JSON_REAL: return buffer_append_text(buffer, text_from_double(json_real_value(value)).text);
    case JSON_TRUE: return buffer_append_text(buffer, "true");
    case JSON_FALSE: return buffer_append_text(buffer, "false");
    default: return buffer_append_text(buffer, "null");
    }
}

char *json_to_text(const json_t *value) {
    Buffer buffer = {.limit = SIZE_HUGE}; /* the tree is already in memory, and is larger than its text */
    if (!json_append(&buffer, value)) abort();
    return buffer.bytes;
}

bool json_write(FILE *stream, const json_t *value) {
    SCOPED char *text = json_to_text(value);
    return fputs(text, stream) >= 0;
}

void json_write_unclosed(FILE *stream, const json_t *object) {
    SCOPED char *text = json_to_text(object);
    fwrite(text, 1, strlen(text) - 1, stream);
}

void warning_add(json_t *warnings, const char *code, const char *format, ...) {
    char detail[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    json_auto_t *warning = json_pack("{s:s, s:o}", "code", code, "detail", json_from_text(detail));
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_equal(json_array_get(warnings, i), warning)) return;
    json_array_append(warnings, warning);
}
