#include "store/sweeps.h"
#include "api/handlers.h"
#include "api/request.h"
#include "engine/base/json.h"

static void read_sweep(Request *request) {
    reply_once_ended(request, sweeps_get(request->store, request->resource_id.text, &request->error), sweeps_reply);
}

/* A shutdown closes the pools, but still answers long polls. */
void sweeps_reply(Request *request) {
    request_continue(request, request->api->is_stopping ? WORK_INLINE : WORK_READ, 0, read_sweep);
}

void handle_get_sweep(Request *request) {
    request->resource_id = id_from_text(request->arguments[0]);
    sweeps_reply(request);
}

void handle_list_sweeps(Request *request) {
    reply_json(request, sweeps_list(request->store, request_page(request), json_flag_at(request->query, "trials"),
                                    &request->error));
}

void handle_cancel_sweep(Request *request) {
    if (sweeps_cancel(request->store, request->arguments[0], &request->error))
        request_continue_inline(request, handle_get_sweep);
}

void handle_delete_sweep(Request *request) {
    if (!sweeps_delete(request->store, request->arguments[0], &request->error)) return;
    api_forget_deleted_models(request->api);
    reply_nothing(request);
}
