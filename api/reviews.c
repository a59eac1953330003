/* A job's held-out predictions, their curves and their worst misses. A child process reads them, as there may be
 * millions. */
#include "api/handlers.h"
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/text.h"
#include "engine/job.h"
#include "store/jobs.h"
#include "store/models.h"

static Path model_file(const Request *request) {
    return store_model_file(request->store, request->resource_id.text);
}

static void review_in_child(Request *request) {
    const char *operation = request->route->operation;
    bool as_csv = request->route->reply_type && request_prefers(request, "text/csv");
    Page page = request_page(request);
    Path output = path_format("%s/reply", body_folder(&request->body));
    json_decref(request_run_task(
        request, json_pack("{s:s, s:s, s:s, s:s, s:O, s:I, s:b}", "kind", "review", "operation", operation, "model",
                           model_file(request).text, "output", output.text, "query", request->query, "first",
                           (json_int_t)(page.after == INT64_MAX ? 0 : page.after), "as_csv", as_csv)));
    reply_task_output(request, as_csv ? "text/csv; charset=utf-8" : JSON_TYPE, output.text);
}

void handle_review(Request *request) {
    Error *error = &request->error;
    json_auto_t *status = jobs_get_status(request->store, request->arguments[0], error);
    if (!status) return;
    if (!text_equals(json_text_at(status, "state"), "succeeded")) {
        error_set(error, ERROR_CONFLICT, "no_held_out_predictions",
                  "a job has held-out predictions once it has succeeded, and this one's state is %s",
                  json_text_at(status, "state"));
        return;
    }
    request->resource_id = models_resolve(request->store, request->arguments[0], error);
    if (error_is_set(error)) return;
    request_continue(request, WORK_EXPORT, file_stats(provenance_path(model_file(request).text).text).bytes,
                     review_in_child);
}
