/* The OpenAPI 3.1 document: its paths from the route table, the spec's schema from the engine's field tables, and the
 * other schemas from schemas.json. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

json_t *openapi_document(bool has_token);
