#include "api/openapi.h"

#include "api/api.h"
#include "api/handlers.h"
#include "api/limits.h"
#include "api/routes.h"
#include "engine/base/text.h"
#include "engine/engine.h"
#include "engine/sweep.h"

#include <assert.h>
#include <ctype.h>

__asm__(".pushsection .rodata\n"
        "SCHEMAS_TEXT: .incbin \"api/schemas.json\"\n"
        ".byte 0\n"
        ".popsection");
extern const char SCHEMAS_TEXT[] __attribute__((visibility("hidden")));

#define SCHEMAS_PREFIX "#/components/schemas/"

static json_t *content_of(const char *schema) {
    return json_pack("{s:{s:s+}}", "schema", "$ref", SCHEMAS_PREFIX, schema);
}

static json_t *content_of_bytes(bool is_text) {
    return json_pack("{s:{s:s, s:s*}}", "schema", "type", "string", "format", is_text ? NULL : "binary");
}

static json_t *describe_parameter(const Parameter *parameter) {
    static const char *const TYPES[] = {"string", "boolean", "integer", "number"};
    json_t *schema = json_pack("{s:s}", "type", TYPES[parameter->type]);
    Error ignored = {0};
    if (parameter->default_text)
        json_object_set_new(schema, "default", parameter_parse(parameter, parameter->default_text, &ignored));
    if (parameter->maximum > 0)
        json_object_update_new(schema,
                               json_pack("{s:f, s:f}", "minimum", parameter->minimum, "maximum", parameter->maximum));
    if (parameter->choices) json_object_set_new(schema, "enum", json_array());
    for (const char *const *choice = parameter->choices; choice && *choice; choice++)
        json_array_append_new(json_object_get(schema, "enum"), json_string(*choice));
    return json_pack("{s:s, s:s, s:s, s:o}", "name", parameter->name, "in", "query", "description",
                     parameter->description, "schema", schema);
}

static json_t *describe_request_header(const char *name, const char *description) {
    return json_pack("{s:s, s:s, s:s, s:{s:s}}", "name", name, "in", "header", "description", description, "schema",
                     "type", "string");
}

static json_t *describe_parameters(const Route *route) {
    json_t *parameters = json_array();
    for (const char *brace = route->path; (brace = strchr(brace, '{')); brace++)
        json_array_append_new(parameters,
                              json_pack("{s:s%, s:s, s:b, s:{s:s, s:i}}", "name", brace + 1, strcspn(brace + 1, "*}"),
                                        "in", "path", "required", true, "schema", "type", "string", "minLength", 1));
    const Parameter *parameter;
    for (int i = 0; (parameter = route_parameter(route, i)); i++)
        json_array_append_new(parameters, describe_parameter(parameter));
    if (route->creates)
        json_array_append_new(parameters,
                              json_pack("{s:s, s:s, s:s, s:{s:s, s:i, s:i}}", "name", "Idempotency-Key", "in", "header",
                                        "description", "A repeat with the same key and body gives the first result.",
                                        "schema", "type", "string", "minLength", 1, "maxLength", LIMIT_KEY_LENGTH));
    if (route_has_etag(route))
        json_array_append_new(
            parameters, describe_request_header("If-Match", "Go on only if the URL names the model with this `ETag`."));
    if (text_equals(route->method, "PUT"))
        json_array_append_new(parameters,
                              describe_request_header("If-None-Match", "`*` goes on only if the name is not in use."));
    return parameters;
}

static json_t *describe_body(const Route *route) {
    if (!route->body) return NULL;
    json_t *content = json_object();
    if (route->body & BODY_JSON) json_object_set_new(content, "application/json", content_of(route->json_schema));
    if (route->body & BODY_FILE) json_object_set_new(content, "application/octet-stream", content_of_bytes(false));
    if (route->body & BODY_FORM) json_object_set_new(content, "multipart/form-data", content_of(route->form_schema));
    return json_pack("{s:s, s:b, s:o}", "description", "It may have `Content-Encoding: gzip`.", "required", true,
                     "content", content);
}

/* NULL for an empty set. */
static json_t *describe_reply_headers(unsigned headers) {
    json_t *described = headers ? json_object() : NULL;
    for (int header = 0; header < HEADER_COUNT; header++)
        if (headers & HEADER_BIT(header))
            json_object_set_new(described, REPLY_HEADERS[header].name,
                                json_pack("{s:s, s:{s:s}}", "description", REPLY_HEADERS[header].description, "schema",
                                          "type", "string"));
    return described;
}

static json_t *describe_responses(const Route *route) {
    static const char *const PROBLEMS[] = {"400", "401", "403", "404", "409", "412", "413", "415",
                                           "422", "429", "431", "500", "503", "507", NULL};
    unsigned headers = route->reply_headers;
    if (route->creates) headers |= HEADER_BIT(HEADER_LOCATION) | HEADER_BIT(HEADER_IDEMPOTENT_REPLAYED);
    json_t *content = route->reply_schema || route->reply_type ? json_object() : NULL;
    if (route->reply_schema) json_object_set_new(content, "application/json", content_of(route->reply_schema));
    if (route->reply_type)
        json_object_set_new(content, route->reply_type, content_of_bytes(text_starts_with(route->reply_type, "text/")));
    char status[8];
    snprintf(status, sizeof status, "%d", route->status);
    json_t *responses =
        json_pack("{s:{s:s, s:o*, s:o*}}", status, "description", MHD_get_reason_phrase_for((unsigned)route->status),
                  "headers", describe_reply_headers(headers), "content", content);
    for (const char *const *problem = PROBLEMS; *problem; problem++)
        json_object_set_new(responses, *problem, json_pack("{s:s}", "$ref", "#/components/responses/Problem"));
    return responses;
}

/* Any one of the listed requirements will do. */
static json_t *describe_security(const Route *route, bool has_token) {
    if (route->is_open) return json_array();
    if (!has_token) return NULL;
    json_t *requirements = json_array();
    for (unsigned scope = 1; scope <= SCOPE_SHARE; scope <<= 1)
        if (scope & (route->scopes | SCOPE_ADMIN))
            json_array_append_new(requirements, json_pack("{s:[s]}", "token", scope_name((Scope)scope)));
    return requirements;
}

static json_t *describe_operation(const Route *route, bool has_token) {
    bool is_resource = text_starts_with(route->path, "/v1/") && !text_equals(route->path, "/v1/system");
    const char *tag = is_resource ? route->path + strlen("/v1/") : "system";
    return json_pack("{s:s, s:s, s:[s%], s:o, s:o*, s:o, s:o*}", "operationId", route->operation, "summary",
                     route->summary, "tags", tag, strcspn(tag, "/"), "parameters", describe_parameters(route),
                     "requestBody", describe_body(route), "responses", describe_responses(route), "security",
                     describe_security(route, has_token));
}

static void add_route(json_t *paths, const Route *route, bool has_token) {
    char path[128] = "", method[8] = "";
    for (size_t from = 0, to = 0; route->path[from]; from++)
        if (route->path[from] != '*') path[to++] = route->path[from];
    for (size_t i = 0; route->method[i]; i++)
        method[i] = (char)tolower(route->method[i]);
    if (!json_object_get(paths, path)) json_object_set_new(paths, path, json_object());
    json_object_set_new(json_object_get(paths, path), method, describe_operation(route, has_token));
}

static json_t *describe_schemas(void) {
    json_t *schemas = json_loads(SCHEMAS_TEXT, JSON_REJECT_DUPLICATES, NULL);
    assert(schemas);
    json_object_set_new(schemas, "JobSpec", engine_spec_schema());
    json_object_update_new(schemas, shares_request_schemas());
    json_t *sweep = sweep_schema();
    json_object_set_new(json_object_get(json_object_get(sweep, "properties"), "job"), "$ref",
                        json_string(SCHEMAS_PREFIX "JobSpec"));
    json_object_set_new(schemas, "SweepSpec", sweep);
    return schemas;
}

json_t *openapi_document(bool has_token) {
    json_t *paths = json_object();
    for (int i = 0; i < ROUTE_COUNT; i++)
        add_route(paths, &ROUTES[i], has_token);
    json_t *info = json_pack("{s:s, s:s, s:s}", "title", "traind", "version", TRAIND_VERSION, "description",
                             "A training service: a data file in, a prediction out.");
    json_t *problem = json_pack("{s:s, s:o, s:{s:o}}", "description", "What is wrong, and why (RFC 9457).", "headers",
                                describe_reply_headers(PROBLEM_HEADERS), "content", "application/problem+json",
                                content_of("Problem"));
    json_t *components = json_pack("{s:o, s:{s:o}, s:{s:{s:s, s:s}}}", "schemas", describe_schemas(), "responses",
                                   "Problem", problem, "securitySchemes", "token", "type", "http", "scheme", "bearer");
    json_t *webhook = json_pack("{s:s, s:{s:{s:o}}, s:{s:{s:s}}}", "summary", "A job has ended (Standard Webhooks)",
                                "requestBody", "content", "application/json", content_of("JobEvent"), "responses",
                                "2XX", "description", "Any other status is retried.");
    return json_pack("{s:s, s:o, s:o*, s:o, s:{s:{s:o}}, s:o}", "openapi", "3.1.0", "info", info, "security",
                     has_token ? json_pack("[{s:[]}]", "token") : NULL, "paths", paths, "webhooks", "job_ended", "post",
                     webhook, "components", components);
}
