/* Receiving a request's body: its limit, its Content-Encoding and its Idempotency-Key. */
#pragma once

#include "api/request.h"

/* Once the headers are in. `bytes` is the declared length, or -1. */
void request_body_begin(Request *request, int64_t bytes);
/* Once the last byte is in. Schedules the route's handler, after decompression if the body needs that. */
void request_body_end(Request *request);
