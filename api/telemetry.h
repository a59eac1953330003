/* Counters since the process started, in Prometheus's text format. Any thread may count. */
#pragma once

#include "api/routes.h"
#include "engine/base/buffer.h"

typedef enum {
    COUNTER_WORKERS_STARTED,
    COUNTER_WORKER_DEATHS,
    COUNTER_WEBHOOKS_DELIVERED,
    COUNTER_WEBHOOK_FAILURES,
    COUNTER_WEBHOOKS_ABANDONED,
    COUNTER_COUNT,
} Counter;

void telemetry_count(Counter counter);
/* `route` is NULL for a request that reached none. */
void telemetry_count_request(const Route *route, int status, double seconds);

void telemetry_write_counters(Buffer *text);
/* The lines that come before a metric's samples. */
void telemetry_write_heading(Buffer *text, const char *name, const char *type, const char *help);
