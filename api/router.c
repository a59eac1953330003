/* From a URL to a route, its arguments and its query. The URL arrives as it was sent and is decoded here, piece by
 * piece, so that %2F never splits a segment and %00 never cuts one short. */
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <math.h>

typedef struct {
    const char *start;
    size_t length;
} Span;

static char *decode(Span span, Error *error) {
    char *text = memcpy(memory_alloc(span.length + 1, 1), span.start, span.length);
    size_t length = MHD_http_unescape(text);
    if (strlen(text) != length || text_valid_utf8_length(text, length) != length)
        error_set(error, ERROR_MALFORMED, "invalid_url", "the URL holds a NUL, or bytes that are not UTF-8");
    return text;
}

static bool matches(const char *pattern, const char *path, Span arguments[ROUTE_ARGUMENTS]) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) return false;
            continue;
        }
        pattern = strchr(pattern, '}') + 1;
        size_t length = pattern[-2] == '*' ? strlen(path) : strcspn(path, "/");
        if (length == 0) return false;
        *arguments++ = (Span){path, length};
        path += length;
    }
    return !*path;
}

/* The first pattern that fits a path owns it, whatever the method: /v1/jobs/validate is never a job's id. */
static const char *find_pattern(const char *path) {
    Span arguments[ROUTE_ARGUMENTS];
    for (const Route *route = ROUTES; route < ROUTES + ROUTE_COUNT; route++)
        if (matches(route->path, path, arguments)) return route->path;
    return NULL;
}

const Route *router_find(const char *method, const char *path) {
    const char *wanted = text_equals(method, "HEAD") ? "GET" : method, *pattern = find_pattern(path);
    for (const Route *route = ROUTES; route < ROUTES + ROUTE_COUNT; route++)
        if (text_equals(route->method, wanted) && text_equals(route->path, pattern)) return route;
    return NULL;
}

void router_refuse(Request *request, const char *method, const char *path) {
    const char *pattern = find_pattern(path);
    if (!pattern) {
        error_set(&request->error, ERROR_NOT_FOUND, "route_not_found", "there is no route %.200s: see /openapi.json",
                  path);
        return;
    }
    Buffer allowed = {.limit = 128};
    for (const Route *route = ROUTES; route < ROUTES + ROUTE_COUNT; route++)
        if (text_equals(route->path, pattern))
            buffer_format(&allowed, "%s%s%s", allowed.length ? ", " : "", route->method,
                          text_equals(route->method, "GET") ? ", HEAD" : "");
    request_refuse(request, MHD_HTTP_METHOD_NOT_ALLOWED, "method_not_allowed", "%s takes %s, not %.20s", pattern,
                   buffer_text(&allowed), method);
    request_set_header(request, HEADER_ALLOW, "%s", buffer_text(&allowed));
    buffer_free(&allowed);
}

bool route_has_etag(const Route *route) {
    return text_starts_with(route->path, "/v1/models/{ref}");
}

const Parameter *route_parameter(const Route *route, int index) {
    for (size_t list = 0; list < COUNT_OF(route->parameters); list++)
        for (const Parameter *parameter = route->parameters[list]; parameter && parameter->name; parameter++)
            if (index-- == 0) return parameter;
    return NULL;
}

const Parameter *route_find_parameter(const Route *route, const char *name) {
    const Parameter *parameter;
    for (int i = 0; (parameter = route_parameter(route, i)) && !text_equals(parameter->name, name);)
        i++;
    return parameter;
}

static json_t *parse_number(const Parameter *parameter, const char *text, Error *error) {
    char *end;
    double value = strtod(text, &end);
    bool is_integer = parameter->type == PARAMETER_INTEGER;
    if (*text && !*end && value >= parameter->minimum && value <= parameter->maximum &&
        (!is_integer || value == floor(value)))
        return is_integer ? json_integer((json_int_t)value) : json_real(value);
    error_set(error, ERROR_INVALID, "invalid_parameter", "?%s= takes a %snumber from %.0f to %.0f, not \"%.50s\"",
              parameter->name, is_integer ? "whole " : "", parameter->minimum, parameter->maximum, text);
    return NULL;
}

static bool is_among(const char *name, const char *const *choices, const char *text, Error *error) {
    for (size_t i = 0; choices[i]; i++)
        if (text_equals(choices[i], text)) return true;
    Buffer listed = {.limit = 256};
    buffer_append_text(&listed, choices[0]);
    for (size_t i = 1; choices[i]; i++)
        buffer_format(&listed, "%s%s", choices[i + 1] ? ", " : " or ", choices[i]);
    error_set(error, ERROR_INVALID, "invalid_parameter", "?%s= takes %s, not \"%.50s\"", name, buffer_text(&listed),
              text);
    buffer_free(&listed);
    return false;
}

json_t *parameter_parse(const Parameter *parameter, const char *text, Error *error) {
    static const char *const FLAGS[] = {"true", "false", NULL};
    switch (parameter->type) {
    case PARAMETER_TEXT:
        return !parameter->choices || is_among(parameter->name, parameter->choices, text, error) ? json_string(text)
                                                                                                 : NULL;
    case PARAMETER_FLAG:
        return is_among(parameter->name, FLAGS, text, error) ? json_boolean(text_equals(text, "true")) : NULL;
    default: return parse_number(parameter, text, error);
    }
}

/* An unknown parameter is never ignored: a misspelt ?delimiter= would have the file misread in silence. */
static void refuse_unknown(Request *request, const char *name) {
    Suggestion suggestion = {.word = name};
    const Parameter *parameter;
    for (int i = 0; (parameter = route_parameter(request->route, i)); i++)
        suggestion_offer(&suggestion, parameter->name);
    if (suggestion.offered_length > 0)
        error_set(&request->error, ERROR_INVALID, "unknown_parameter", "this route has no ?%.50s=; %s", name,
                  suggestion_advice(&suggestion).text);
    error_set(&request->error, ERROR_INVALID, "unknown_parameter", "this route takes no query, so no ?%.50s=", name);
}

static enum MHD_Result read_parameter(void *context, enum MHD_ValueKind kind, const char *key, const char *value) {
    (void)kind;
    Request *request = context;
    Error *error = &request->error;
    if (!*key) return MHD_YES;
    char *name = decode((Span){key, strlen(key)}, error),
         *text = decode((Span){value ? value : "", value ? strlen(value) : 0}, error);
    const Parameter *parameter = route_find_parameter(request->route, name);
    if (!parameter)
        refuse_unknown(request, name);
    else if (json_object_get(request->query, name))
        error_set(error, ERROR_INVALID, "invalid_parameter", "?%s= is given twice", name);
    else
        json_object_set_new(request->query, name, parameter_parse(parameter, text, error));
    free(name);
    free(text);
    return error_is_set(error) ? MHD_NO : MHD_YES;
}

static void read_query(Request *request) {
    MHD_get_connection_values(request->connection, MHD_GET_ARGUMENT_KIND, read_parameter, request);
    const Parameter *parameter;
    for (int i = 0; (parameter = route_parameter(request->route, i)); i++)
        if (parameter->default_text && !json_object_get(request->query, parameter->name))
            json_object_set_new(request->query, parameter->name,
                                parameter_parse(parameter, parameter->default_text, &request->error));
}

bool router_read_url(Request *request, const char *path) {
    const Route *route = request->route;
    Span arguments[ROUTE_ARGUMENTS] = {0};
    matches(route->path, path, arguments);
    for (int i = 0; i < ROUTE_ARGUMENTS && arguments[i].start; i++)
        request->arguments[i] = decode(arguments[i], &request->error);
    request->query = json_object();
    if (!route->is_open) read_query(request);
    return !error_is_set(&request->error);
}
