/* If-Match and If-None-Match (RFC 9110). Only models have entity tags: a model's tag is its id, in quotes. */
#pragma once

#include "api/request.h"

bool preconditions_are_given(const Request *request);
/* Refuses the request with 412 unless they hold. `current` is the id of the model that the URL names now, an empty text
 * if it names none, or NULL on a route whose resources have no tags. */
bool preconditions_require(Request *request, const char *current);
