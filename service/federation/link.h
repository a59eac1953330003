/* One party's connection, and what each HTTP reply on it means. links.c drives them. */
#pragma once

#include "engine/base/arena.h"
#include "engine/base/buffer.h"
#include "service/libcurl.h"

typedef struct {
    const char *url;
    CURL *handle;
    CURLU *parsed_url;
    const char *root; /* the URL's path, without a last slash */
    Buffer reply;
    char fault[CURL_ERROR_SIZE];
} Link;

/* It lives in the arena, and must not move. */
bool link_open(Link *link, const char *url, const char *token, Arena *arena, Error *error);

typedef struct {
    const char *method, *path, *query; /* the query may be NULL */
    const char *body;                  /* of a POST; it is borrowed until the call ends */
    size_t length;
    long seconds; /* for the whole call; 0 for as long as bytes flow */
} LinkCall;

/* Sets the handle up for the call, which the caller then performs. */
void link_prepare(Link *link, LinkCall call);

typedef enum {
    LINK_ANSWERED, /* with `reply` */
    LINK_WORKING,  /* on the message: ask again */
    LINK_FORGOT,   /* the message, as after a kill: send it again */
    LINK_DIED,     /* the same, but only the party's worker has ended */
    LINK_DOWN,     /* or busy; `cause` says how */
    LINK_REFUSED,  /* for good; `cause` says why */
} LinkOutcome;

LinkOutcome link_outcome(Link *link, CURLcode code, Error *cause);
