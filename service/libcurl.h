/* libcurl, loaded only by `traind pull`, by a server that may send webhooks, and by a process that calls parties.
 * Linked in, its two dozen libraries would nearly double the time that every worker takes to start. */
#pragma once

#include "engine/base/error.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

// clang-format off
#define LIBCURL_FUNCTIONS(X)                                                                          \
    X(global_init) X(free) X(slist_append) X(slist_free_all) X(url) X(url_set) X(url_get) X(url_cleanup) \
    X(easy_init) X(easy_setopt) X(easy_getinfo) X(easy_strerror) X(easy_cleanup) X(easy_perform)       \
    X(multi_init) X(multi_add_handle) X(multi_remove_handle) X(multi_perform) X(multi_info_read)      \
    X(multi_poll) X(multi_wakeup) X(multi_cleanup)
// clang-format on

#define LIBCURL_MEMBER(name) __typeof__(curl_##name) *(name);

/* curl.easy_init is curl_easy_init, and so on, once libcurl_load has succeeded. */
extern struct Libcurl { LIBCURL_FUNCTIONS(LIBCURL_MEMBER) } curl;

/* Call before any thread starts. */
bool libcurl_load(Error *error);
