#include "service/allowed_hosts.h"

#include "engine/base/text.h"

#include <strings.h>

bool allowed_hosts_check(AllowedHosts hosts, Error *error) {
    for (size_t i = 0; i < json_array_size(hosts.entries); i++) {
        const char *entry = json_string_value(json_array_get(hosts.entries, i));
        if (!*entry || strpbrk(entry, "/,*@ "))
            return error_set(error, ERROR_INVALID, "usage",
                             "%s takes one HOST or HOST:PORT, and may be repeated; not \"%s\"", hosts.option, entry);
    }
    return true;
}

static bool is_allowed(AllowedHosts hosts, const char *host, const char *port) {
    size_t length = strlen(host);
    for (size_t i = 0; i < json_array_size(hosts.entries); i++) {
        const char *entry = json_string_value(json_array_get(hosts.entries, i));
        if (strncasecmp(entry, host, length) != 0) continue;
        if (!entry[length] || (entry[length] == ':' && text_equals(entry + length + 1, port))) return true;
    }
    return false;
}

/* The very object that is checked is the one that is used, so no two parsers can disagree about its host. */
CURLU *allowed_hosts_parse_url(AllowedHosts hosts, const char *text, Error *error) {
    CURLU *url = curl.url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    bool is_parsed = curl.url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK &&
                     curl.url_get(url, CURLUPART_SCHEME, &scheme, 0) == CURLUE_OK &&
                     curl.url_get(url, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
                     curl.url_get(url, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK;
    if (!is_parsed || (!text_equals(scheme, "http") && !text_equals(scheme, "https")))
        error_set(error, ERROR_INVALID, "invalid_url", "this is not an http or https URL");
    else if (!is_allowed(hosts, host, port))
        error_set(error, ERROR_INVALID, "host_not_allowed", "%.200s:%s is not among the hosts of %s", host, port,
                  hosts.option);
    curl.free(scheme);
    curl.free(host);
    curl.free(port);
    if (!error_is_set(error)) return url;
    curl.url_cleanup(url);
    return NULL;
}
