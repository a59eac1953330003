/* Which requests are let in. Each guard sets the request's error, and returns false, if it refuses. */
#pragma once

#include "api/request.h"

#include <sys/socket.h>

/* Refuses headers that are too long, and a body whose length a proxy could read differently from us. `bytes` gets the
 * length, or -1 if the body is chunked. */
bool guard_headers(Request *request, int64_t *bytes);
/* Sets the request's token. A service with a token file wants a valid token, unless the route is open. One with none
 * wants a loopback Host, and no other site as the Origin. */
bool guard_access(Request *request, bool is_open_route);
/* The token must have one of `scopes`, or admin. `action` says what needs them: "reading a layer". */
bool guard_scope(Request *request, unsigned scopes, const char *action);

bool address_is_loopback(const struct sockaddr *address);
