/* Webhooks that are still to be delivered. One is added by the transaction that ends its job, so none is lost. */
#pragma once

#include "store/store.h"

/* The first few by the time when they are due, in seconds since 1970: [{id, due_at}]. */
json_t *outbox_upcoming(Store *store, int limit, Error *error);
/* {id, job, attempts, url, secret, body}, or NULL. */
json_t *outbox_get(Store *store, const char *id, Error *error);
/* Counts a failed attempt. */
bool outbox_postpone(Store *store, const char *id, double due_at, Error *error);
bool outbox_remove(Store *store, const char *id, Error *error);
int64_t outbox_length(Store *store, Error *error);
