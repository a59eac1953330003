/* One thread that delivers the store's outbox, several messages at once, each at least once. With no allowed host
 * there is no thread, and what is in the outbox stays there. */
#pragma once

#include "store/store.h"

typedef struct Webhooks Webhooks;

/* `allowed` lists HOST or HOST:PORT, may be NULL, and is borrowed. It adds a listener to the store, so it is freed
 * after all who write there. */
Webhooks *webhooks_create(Store *store, const json_t *allowed, Error *error);
void webhooks_start(Webhooks *webhooks);
/* Deliveries under way are broken off, and made again after the next start. */
void webhooks_stop(Webhooks *webhooks);
void webhooks_free(Webhooks *webhooks);

/* ERROR_INVALID unless it is an http or https URL of an allowed host. For any thread. */
bool webhooks_check_url(const Webhooks *webhooks, const char *url, Error *error);
