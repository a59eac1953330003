#include "api/telemetry.h"

#include "engine/base/memory.h"

enum { STATUS_LIMIT = 512 };

static const double BUCKET_SECONDS[] = {0.001, 0.005, 0.025, 0.05, 0.25, 1, 5, 60};

static const struct {
    const char *name, *help;
} COUNTERS[COUNTER_COUNT] = {
    [COUNTER_WORKERS_STARTED] = {"traind_workers_started_total", "Workers started for jobs."},
    [COUNTER_WORKER_DEATHS] = {"traind_worker_deaths_total", "Workers that crashed, hung or were killed."},
    [COUNTER_WEBHOOKS_DELIVERED] = {"traind_webhooks_delivered_total", "Webhooks that their receiver took."},
    [COUNTER_WEBHOOK_FAILURES] = {"traind_webhook_failures_total", "Attempts to deliver a webhook that failed."},
    [COUNTER_WEBHOOKS_ABANDONED] = {"traind_webhooks_abandoned_total", "Webhooks that were given up."},
};

typedef struct {
    _Atomic long long buckets[COUNT_OF(BUCKET_SECONDS) + 1], microseconds;
    _Atomic long long by_status[STATUS_LIMIT];
} RouteCounts;

static _Atomic long long counts[COUNTER_COUNT];
static RouteCounts route_counts[MOST_ROUTES + 1]; /* the one after the last route's is for no route */

void telemetry_count(Counter counter) {
    counts[counter]++;
}

void telemetry_count_request(const Route *route, int status, double seconds) {
    RouteCounts *row = &route_counts[route ? route - ROUTES : ROUTE_COUNT];
    size_t bucket = 0;
    while (bucket < COUNT_OF(BUCKET_SECONDS) && seconds > BUCKET_SECONDS[bucket])
        bucket++;
    row->buckets[bucket]++;
    row->microseconds += (long long)(seconds * 1e6);
    row->by_status[status % STATUS_LIMIT]++;
}

void telemetry_write_heading(Buffer *text, const char *name, const char *type, const char *help) {
    buffer_format(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static const char *operation_name(int route) {
    return route < ROUTE_COUNT ? ROUTES[route].operation : "none";
}

static void write_durations(Buffer *text, const char *name, int route) {
    const RouteCounts *row = &route_counts[route];
    const char *operation = operation_name(route);
    if (row->microseconds == 0) return;
    long long total = 0;
    for (size_t i = 0; i < COUNT_OF(BUCKET_SECONDS); i++) {
        total += row->buckets[i];
        buffer_format(text, "%s_bucket{operation=\"%s\",le=\"%g\"} %lld\n", name, operation, BUCKET_SECONDS[i], total);
    }
    total += row->buckets[COUNT_OF(BUCKET_SECONDS)];
    buffer_format(text, "%s_bucket{operation=\"%s\",le=\"+Inf\"} %lld\n", name, operation, total);
    buffer_format(text, "%s_sum{operation=\"%s\"} %.6f\n", name, operation, (double)row->microseconds / 1e6);
    buffer_format(text, "%s_count{operation=\"%s\"} %lld\n", name, operation, total);
}

void telemetry_write_counters(Buffer *text) {
    static const char REQUESTS[] = "traind_http_requests_total", DURATIONS[] = "traind_http_request_duration_seconds";
    for (int i = 0; i < COUNTER_COUNT; i++) {
        telemetry_write_heading(text, COUNTERS[i].name, "counter", COUNTERS[i].help);
        buffer_format(text, "%s %lld\n", COUNTERS[i].name, counts[i]);
    }
    telemetry_write_heading(text, REQUESTS, "counter", "Requests answered, by OpenAPI operation and status.");
    for (int route = 0; route <= ROUTE_COUNT; route++) {
        for (int status = 0; status < STATUS_LIMIT; status++) {
            long long count = route_counts[route].by_status[status];
            if (count)
                buffer_format(text, "%s{operation=\"%s\",status=\"%d\"} %lld\n", REQUESTS, operation_name(route),
                              status, count);
        }
    }
    telemetry_write_heading(text, DURATIONS, "histogram", "From a request's headers to its end, waiting included.");
    for (int route = 0; route <= ROUTE_COUNT; route++)
        write_durations(text, DURATIONS, route);
}
