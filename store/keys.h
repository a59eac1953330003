/* Idempotency keys. A key is committed with the thing that its request creates, so there is never one without the
 * other. Of several requests that race with one key, one wins; the rest fail, and then find its result here. */
#pragma once

#include "store/store.h"

enum { KEY_LIFETIME_DAYS = 7 };

typedef struct {
    const char *text;     /* NULL if the request has none */
    char fingerprint[65]; /* of all else in the request */
} RequestKey;

/* The id of what the key created; empty if it is new. A key that came with another request is ERROR_INVALID. */
Id keys_find(Store *store, const RequestKey *key, Error *error);
