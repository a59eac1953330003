/* Webhooks that are still to be delivered. One is added by the transaction that ends its job, so none is lost. */
#pragma once

#include "store/store.h"

/* The message that is due first, or NULL: {id, job, attempts, due_at, url, secret, body}, with `due_at` in seconds
 * since 1970. `under_way` is an array of ids. Those are passed over, and so is any message whose URL, or whose host and
 * port, has as many of them as it may. */
json_t *outbox_next(Store *store, const json_t *under_way, int most_for_url, int most_for_origin, Error *error);
/* Counts a failed attempt. */
bool outbox_postpone(Store *store, const char *id, double due_at, Error *error);
bool outbox_remove(Store *store, const char *id, Error *error);
/* Erases the secrets of removed messages and deleted jobs from the database's files. A reader may prevent that. */
void outbox_erase_secrets(Store *store);
bool outbox_has_secrets_to_erase(const Store *store);
int64_t outbox_length(Store *store, Error *error);
