/* The route table. It drives dispatch, the checks of a query, 405s, the metrics and the OpenAPI document. */
#pragma once

#include "api/lanes.h"

#include <jansson.h>

typedef struct Request Request;

/* Ends by giving a reply, by setting the request's error, or by naming the handler that goes on (request.h). */
typedef void Handler(Request *request);

typedef enum { PARAMETER_TEXT, PARAMETER_FLAG, PARAMETER_INTEGER, PARAMETER_NUMBER } ParameterType;

typedef struct {
    const char *name, *description;
    ParameterType type;
    const char *fallback;       /* as it would be written in a URL; may be NULL */
    double minimum, maximum;    /* of a number */
    const char *const *choices; /* of a text, ended by NULL; may be NULL */
} Parameter;

typedef enum {
    BODY_JSON = 1 << 0,
    BODY_FILE = 1 << 1,
    BODY_FORM = 1 << 2,
} BodyKinds;

typedef struct { // NOLINT(clang-analyzer-optin.performance.Padding): in the order in which a row reads best
    const char *method;
    const char *path; /* "{x}" takes one segment, and "{x*}" all that is left */
    const char *operation, *summary;
    Handler *handler;
    Lane lane;
    const Parameter *parameters[2]; /* lists that end with a zeroed one; may be NULL */
    BodyKinds body;
    const char *json_schema, *form_schema; /* of the body, by their names in schemas.json */
    int status;
    const char *reply_schema; /* if it answers with JSON */
    const char *reply_type;   /* if it answers with another media type, as well or instead */
    bool creates;             /* it takes an Idempotency-Key */
    bool is_open;             /* it needs no token, and minds no query */
} Route;

enum { ROUTE_ARGUMENTS = 2, MOST_ROUTES = 64 };

extern const Route ROUTES[];
extern const int ROUTE_COUNT;

/* The options of the readers, for dataset_create. */
extern const Parameter READER_PARAMETERS[];

/* A parameter's value from its text: ERROR_INVALID, with what it takes, if that does not fit. */
json_t *parameter_parse(const Parameter *parameter, const char *text, Error *error);
/* Counts through both lists; NULL past the last. */
const Parameter *route_parameter(const Route *route, int index);
const Parameter *route_find_parameter(const Route *route, const char *name);

/* These take the path as it was sent, percent-encoded. */

/* NULL if there is none. */
const Route *router_find(const char *method, const char *path);
/* For a request with no route: a 404 or a 405. */
void router_refuse(Request *request, const char *method, const char *path);
/* Sets the request's route, arguments and query, or its error. */
bool router_enter(Request *request, const Route *route, const char *path);
