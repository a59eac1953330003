/* The hosts that an option such as --webhook-allow lets the service call. Call libcurl_load first. */
#pragma once

#include "service/libcurl.h"

#include <jansson.h>

typedef struct {
    const char *option;
    const json_t *entries; /* each is HOST or HOST:PORT */
} AllowedHosts;

/* A usage error for an entry that no URL could match. */
bool allowed_hosts_check(AllowedHosts hosts, Error *error);
/* ERROR_INVALID unless it is an http or https URL of one of them. The caller frees it. */
CURLU *allowed_hosts_parse_url(AllowedHosts hosts, const char *text, Error *error);
