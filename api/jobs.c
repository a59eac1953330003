#include "store/jobs.h"
#include "api/handlers.h"
#include "api/request.h"
#include "engine/base/clock.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/history.h"

enum { SUMMARY_TABLE_BYTES = 16 << 20 };

static bool begin_waiting(Request *request) {
    request->watch = (Watch){request->connection, request->resource_id,
                             .deadline = clock_seconds() + json_number_at(request->query, "wait")};
    /* At the limit on waiting requests, a POST is answered at once: it has had its effect, which a 429 would hide. */
    Error refusal = {0};
    return watch_begin(request->api->watches, &request->watch,
                       text_equals(request->route->method, "GET") ? &request->error : &refusal);
}

void reply_once_ended(Request *request, json_t *found, Handler *look_again) {
    bool waits =
        found && !job_has_ended(found) && json_number_at(request->query, "wait") > 0 && !request->is_done_waiting;
    if (waits && request->watch.is_begun)
        request_suspend(request, look_again);
    else if (waits && begin_waiting(request))
        request_continue_inline(request, look_again); /* it may have ended just before the watch began */
    else
        reply_json(request, json_incref(found));
    json_decref(found);
}

static void read_job(Request *request) {
    reply_once_ended(request, jobs_get(request->store, request->resource_id.text, &request->error), jobs_reply);
}

/* A small job is read on the I/O thread. So is any during a shutdown, which closes the pools but answers long polls. */
void jobs_reply(Request *request) {
    int64_t bytes = jobs_count_bytes(request->store, request->resource_id.text, &request->error);
    bool is_inline = bytes <= WORK_TINY_BYTES || request->api->is_stopping;
    request_continue(request, is_inline ? WORK_INLINE : WORK_READ, bytes, read_job);
}

void handle_get_job(Request *request) {
    request->resource_id = id_from_text(request->arguments[0]);
    jobs_reply(request);
}

void handle_list_jobs(Request *request) {
    const json_t *query = request->query;
    JobFilter filter = {json_text_at(query, "state"), json_text_at(query, "name"), json_text_at(query, "tag"),
                        json_text_at(query, "q"), json_flag_at(query, "spec")};
    reply_json(request, jobs_list(request->store, &filter, request_page(request), &request->error));
}

void handle_cancel_job(Request *request) {
    if (jobs_cancel(request->store, request->arguments[0], &request->error))
        request_continue_inline(request, handle_get_job);
}

void handle_stop_job(Request *request) {
    if (jobs_stop(request->store, request->arguments[0], &request->error))
        request_continue_inline(request, handle_get_job);
}

void handle_delete_job(Request *request) {
    if (!jobs_delete(request->store, request->arguments[0], &request->error)) return;
    api_forget_deleted_models(request->api);
    reply_nothing(request);
}

void handle_get_metrics(Request *request) {
    reply_json(request,
               history_get(request->store, request->arguments[0], json_integer_at(request->query, "epoch_points"),
                           json_integer_at(request->query, "points"), &request->error));
}

void handle_get_summary(Request *request) {
    json_auto_t *summary = jobs_get_summary(request->store, request->arguments[0], &request->error);
    const char *format = json_text_at(request->query, "format");
    const char *line_length = json_text_at(request->query, "line_length"),
               *positions = json_text_at(request->query, "positions");
    if (!summary || !(format ? text_equals(format, "text") : request_prefers(request, "text/plain"))) {
        if (line_length || positions)
            error_set(&request->error, ERROR_INVALID, "invalid_parameter",
                      "?line_length= and ?positions= shape the text table: add ?format=text");
        reply_json(request, json_incref(summary));
        return;
    }
    Buffer table = {.limit = SUMMARY_TABLE_BYTES};
    job_summary_table(summary, line_length, positions, &table, &request->error);
    reply_bytes(request, TEXT_TYPE, table.bytes, table.length);
}
