/* The page, and what the service says about itself. */
#include "api/handlers.h"
#include "api/limits.h"
#include "api/openapi.h"
#include "api/request.h"
#include "api/telemetry.h"
#include "api/vertical_limits.h"
#include "api/web_assets.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/engine.h"
#include "engine/sweep.h"
#include "store/jobs.h"
#include "store/outbox.h"
#include "store/shares.h"

#include <unistd.h>

enum { PROMETHEUS_BYTES = 1 << 20 };

void handle_get_page(Request *request) {
    const WebAsset *asset = web_asset_find(request->path);
    if (!asset) {
        error_set(&request->error, ERROR_NOT_FOUND, "asset_not_found", "the page has no such file");
        return;
    }
    reply_response(request, asset->content_type,
                   MHD_create_response_from_buffer(asset->length, (void *)asset->bytes, MHD_RESPMEM_PERSISTENT),
                   (double)asset->length);
}

void handle_get_health(Request *request) {
    reply_json(request, json_pack("{s:s}", "status", "ok"));
}

void handle_get_openapi(Request *request) {
    reply_json(request, openapi_document(request->api->settings.token != NULL));
}

static json_t *describe_limits(const ApiSettings *settings) {
    const struct {
        const char *name;
        double value;
    } limits[] = {
        {"upload_bytes", settings->max_upload_bytes},
        {"json_bytes", LIMIT_JSON_BYTES},
        {"json_rows_bytes", LIMIT_JSON_ROWS_BYTES},
        {"json_depth", JSON_MAX_DEPTH},
        {"json_nodes", JSON_MAX_NODES},
        {"json_nodes_in_flight", LIMIT_JSON_NODES_IN_FLIGHT},
        {"body_memory_bytes", LIMIT_BODY_MEMORY_BYTES},
        {"reply_memory_bytes", LIMIT_REPLY_MEMORY_BYTES},
        {"disk_margin_bytes", STORE_MARGIN_BYTES},
        {"gzip_free_bytes", LIMIT_GZIP_FREE_BYTES},
        {"gzip_ratio", LIMIT_GZIP_RATIO},
        {"tokens", TOKEN_COUNT_LIMIT},
        {"token_name_bytes", TOKEN_NAME_LIMIT},
        {"shares", SHARE_COUNT_LIMIT},
        {"vertical_keys", VERTICAL_MOST_KEYS},
        {"vertical_inputs", VERTICAL_MOST_INPUTS},
        {"vertical_passes", VERTICAL_MOST_PASSES},
        {"message_bytes", settings->max_message_bytes},
        {"party_sessions", settings->max_party_sessions},
        {"party_idle_seconds", SESSION_IDLE_SECONDS},
        {"unused_body_bytes", LIMIT_UNUSED_BODY_BYTES},
        {"header_bytes", LIMIT_HEADER_BYTES},
        {"form_parts", LIMIT_FORM_PARTS},
        {"page_items", LIMIT_PAGE_ITEMS},
        {"reply_cells", LIMIT_REPLY_CELLS},
        {"reply_text_bytes", LIMIT_REPLY_TEXT_BYTES},
        {"wait_seconds", LIMIT_WAIT_SECONDS},
        {"queued_jobs", settings->max_queued_jobs},
        {"sweep_trials", SWEEP_MOST_TRIALS},
        {"sweep_parameters", SWEEP_MOST_PARAMETERS},
        {"sweep_bytes", SWEEP_MOST_BYTES},
        {"connections", settings->max_connections},
        {"waiting_requests", settings->max_waiting},
        {"backlog_requests", LIMIT_QUEUED_REQUESTS},
        {"client_seconds", settings->client_seconds},
        {"task_seconds", settings->task_seconds},
        {"slowest_bytes_per_second", LIMIT_SLOWEST_BYTES_PER_SECOND},
        {"job_memory_bytes", settings->job_memory_bytes},
        {"model_cache_bytes", settings->model_cache_bytes},
        {"idle_model_workers", LIMIT_IDLE_WORKERS},
        {"idle_seconds", settings->idle_seconds},
    };
    json_t *described = json_object();
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        json_object_set_new(described, limits[i].name, json_real(limits[i].value));
    json_object_update_new(described, dataset_describe_limits());
    json_object_update_new(described, engine_describe_limits());
    return described;
}

static json_t *describe_devices(const Api *api) {
    json_t *devices = json_array(), *cpu = engine_describe_cpu();
    json_object_set_new(cpu, "available", json_true());
    json_array_append_new(devices, cpu);
    json_auto_t *survey = api->callbacks.list_gpus(api->callbacks.context, false);
    const json_t *gpus = json_object_get(survey, "gpus");
    const char *reason = json_text_at(survey, "reason");
    if (reason)
        json_array_append_new(devices,
                              json_pack("{s:s, s:b, s:s}", "name", "cuda", "available", false, "reason", reason));
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        json_t *gpu = json_pack("{s:s, s:b}", "name", "cuda", "available", true);
        json_object_update(gpu, json_array_get(gpus, i));
        json_array_append_new(devices, gpu);
    }
    return devices;
}

static json_t *describe_ranks(RankOffer offer) {
    const char *obstacle = ranks_obstacle(offer);
    return json_pack("{s:b, s:o*, s:o*}", "available", !obstacle, "reason",
                     obstacle ? json_sprintf("a job with ranks %s", obstacle) : NULL, "slots",
                     offer.slots > 0 ? json_integer(offer.slots) : NULL);
}

void handle_get_system(Request *request) {
    const Api *api = request->api;
    reply_json(request,
               json_pack("{s:s, s:o, s:o, s:o, s:o, s:I, s:o}", "version", TRAIND_VERSION, "devices",
                         describe_devices(api), "distributed", describe_ranks(api->settings.rank_offer), "workers",
                         api->callbacks.describe_workers(api->callbacks.context), "jobs",
                         jobs_count(request->store, &request->error), "disk_free_bytes",
                         (json_int_t)store_free_bytes(request->store), "limits", describe_limits(&api->settings)));
}

static int64_t resident_bytes(void) {
    char line[128] = "", *after_size;
    FILE *file = fopen("/proc/self/statm", "re");
    if (!file) return 0;
    bool is_read = fgets(line, sizeof line, file) && strtoll(line, &after_size, 10) > 0;
    fclose(file);
    return is_read ? strtoll(after_size, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

static void write_gauges(Request *request, Buffer *text) {
    Api *api = request->api;
    json_auto_t *workers = api->callbacks.describe_workers(api->callbacks.context);
    json_auto_t *model_workers = api->callbacks.describe_model_workers(api->callbacks.context);
    const struct {
        const char *name, *help;
        long long value;
    } gauges[] = {
        {"traind_workers", "Jobs that may run at once.", json_integer_at(workers, "limit")},
        {"traind_workers_busy", "Workers that are running.", json_integer_at(workers, "busy")},
        {"traind_cores", "Cores that jobs may use.", json_integer_at(workers, "cores")},
        {"traind_cores_busy", "Cores that are handed out.", json_integer_at(workers, "busy_cores")},
        {"traind_memory_bytes", "Memory that jobs may use.", json_integer_at(workers, "memory_bytes")},
        {"traind_memory_busy_bytes", "Memory that is handed out.", json_integer_at(workers, "busy_memory_bytes")},
        {"traind_http_connections", "Open connections.", api->clients.count},
        {"traind_http_waiting_requests", "Long polls and streams.", watches_count(api->watches)},
        {"traind_http_body_memory_bytes", "Memory reserved for large request bodies.",
         api->body_budgets.buffer_bytes.used},
        {"traind_http_reply_memory_bytes", "Memory of large replies not yet read.", api->reply_budget.used},
        {"traind_webhooks_pending", "Webhooks still to deliver.", outbox_length(request->store, &request->error)},
        {"traind_model_cache_bytes", "Memory of the loaded models.", model_cache_bytes(api->models)},
        {"traind_idle_model_workers", "Workers that keep a model loaded, and wait.",
         json_integer_at(model_workers, "idle")},
        {"traind_idle_model_worker_bytes", "Their memory.", json_integer_at(model_workers, "idle_bytes")},
        {"traind_batching_requests", "Predictions that are in a batch, or wait for one.",
         json_integer_at(model_workers, "batching")},
        {"traind_disk_free_bytes", "Room on the data directory's disk.", store_free_bytes(request->store)},
        {"traind_resident_memory_bytes", "The server's memory, without its workers.", resident_bytes()},
    };
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        telemetry_write_heading(text, gauges[i].name, "gauge", gauges[i].help);
        buffer_format(text, "%s %lld\n", gauges[i].name, gauges[i].value);
    }
    telemetry_write_heading(text, "traind_batched_requests_total", "counter", "Predictions that have shared a batch.");
    buffer_format(text, "traind_batched_requests_total %lld\n", json_integer_at(model_workers, "batched"));
}

void handle_get_prometheus(Request *request) {
    Buffer text = {.limit = PROMETHEUS_BYTES};
    telemetry_write_heading(&text, "traind_build_info", "gauge", "The version, as a label.");
    buffer_append_text(&text, "traind_build_info{version=\"" TRAIND_VERSION "\"} 1\n");
    telemetry_write_heading(&text, "traind_jobs", "gauge", "Stored jobs, by state.");
    json_auto_t *jobs = jobs_count(request->store, &request->error);
    const char *state;
    json_t *count;
    json_object_foreach (jobs, state, count)
        buffer_format(&text, "traind_jobs{state=\"%s\"} %lld\n", state, json_integer_value(count));
    write_gauges(request, &text);
    telemetry_write_counters(&text);
    reply_bytes(request, "text/plain; version=0.0.4; charset=utf-8", text.bytes, text.length);
}
