/* The route table. It drives dispatch, scopes, the checks of a query, 405s, the metrics and the OpenAPI document. */
#pragma once

#include "api/headers.h"
#include "api/pools.h"
#include "store/tokens.h"

#include <jansson.h>

typedef struct Request Request;

/* Ends by giving a reply, by setting the request's error, or by naming the handler that goes on (request.h). */
typedef void Handler(Request *request);

typedef enum { PARAMETER_TEXT, PARAMETER_FLAG, PARAMETER_INTEGER, PARAMETER_NUMBER } ParameterType;

typedef struct {
    const char *name, *description;
    ParameterType type;
    const char *default_text;   /* as it would be written in a URL; may be NULL */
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
    unsigned scopes; /* of Scope: a token needs one of them, or admin */
    Handler *handler;
    WorkKind work; /* the pool in which the handler runs; the size class follows from the body's length */
    const Parameter *parameters[3]; /* lists that end with a zeroed one; may be NULL */
    BodyKinds body;
    const char *json_schema, *form_schema; /* of the body, by their names in schemas.json */
    int status;
    const char *reply_schema; /* if it answers with JSON */
    const char *reply_type;   /* if it answers with another media type, as well or instead */
    unsigned reply_headers;   /* by HEADER_BIT, besides those of every route that `creates` */
    bool creates;             /* it takes an Idempotency-Key */
    bool is_open;             /* it needs no token, and ignores its query */
} Route;

enum { ANY_SCOPE = SCOPE_PREDICT | SCOPE_READ | SCOPE_TRAIN | SCOPE_ADMIN };
enum { ROUTE_ARGUMENTS = 2, MOST_ROUTES = 64 };

extern const Route ROUTES[];
extern const int ROUTE_COUNT;

/* The options of the readers, for dataset_create. */
extern const Parameter READER_PARAMETERS[];

/* A parameter's value from its text: ERROR_INVALID, with what it takes, if that does not fit. */
json_t *parameter_parse(const Parameter *parameter, const char *text, Error *error);
/* Whether its URL names a model, whose handler then checks If-Match against that model. */
bool route_has_etag(const Route *route);
/* The route's query parameters in order, from all its lists; NULL past the last. */
const Parameter *route_parameter(const Route *route, int index);
const Parameter *route_find_parameter(const Route *route, const char *name);

/* The router_ functions take the path as it was sent, percent-encoded. */

/* NULL if there is none. */
const Route *router_find(const char *method, const char *path);
/* Sets a 404 or a 405, for a request with no route. */
void router_refuse(Request *request, const char *method, const char *path);
/* For a request with a route: sets its arguments and query, or its error. */
bool router_read_url(Request *request, const char *path);
