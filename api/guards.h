/* Who may ask. Each of these sets the request's error, and returns false, if it may not. */
#pragma once

#include "api/request.h"

#include <sys/socket.h>

/* Refuses a request whose length two readers could see differently. `bytes` gets the length, or -1 if it is chunked. */
bool guard_framing(Request *request, int64_t *bytes);
/* With a token: that token, unless the route is open. Without: a loopback Host, and no other site as the Origin. */
bool guard_access(Request *request, bool is_open_route);

bool address_is_loopback(const struct sockaddr *address);
