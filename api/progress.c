/* The streamed progress bar. libmicrohttpd pulls it, on the connection's I/O thread. */
#include "api/handlers.h"
#include "api/progress_bar.h"
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"
#include "store/jobs.h"

#include <math.h>

typedef struct {
    Request *request;
    ProgressBar bar;
    const char *unsent;
    bool has_ended;
} Stream;

/* `status` is NULL for a job that has been deleted, which counts as ended. */
static BarState bar_state(const json_t *status) {
    if (text_equals(json_text_at(status, "state"), "succeeded")) return BAR_DONE;
    return job_has_ended(status) ? BAR_HALTED : BAR_RUNNING;
}

static void draw(Stream *stream) {
    Error error = {0};
    json_auto_t *status = jobs_get_status(stream->request->store, stream->request->watch.job.text, &error);
    stream->has_ended = job_has_ended(status);
    stream->unsent = progress_bar_update(&stream->bar, json_object_get(status, "progress"), bar_state(status));
}

static ssize_t read_stream(void *context, uint64_t position, char *buffer, size_t capacity) {
    (void)position;
    Stream *stream = context;
    Request *request = stream->request;
    while (!*stream->unsent) {
        if (stream->has_ended) return MHD_CONTENT_READER_END_OF_STREAM;
        draw(stream);
        if (*stream->unsent) break;
        WatchOutcome outcome = watch_suspend(request->api->watches, &request->watch);
        if (outcome == WATCH_SUSPENDED) return 0;
        /* Cut off, so that no client takes a shutdown for the job's end. */
        if (outcome == WATCH_OVER) return MHD_CONTENT_READER_END_WITH_ERROR;
    }
    size_t length = strnlen(stream->unsent, capacity);
    memcpy(buffer, stream->unsent, length);
    stream->unsent += length;
    return (ssize_t)length;
}

/* libmicrohttpd would send the end of a chunked body even for HEAD, so that gets the length of the bar as it stands. */
static void reply_to_head(Request *request, const json_t *status) {
    ProgressBar bar = {0};
    const char *line = progress_bar_update(&bar, json_object_get(status, "progress"), bar_state(status));
    reply_bytes(request, TEXT_TYPE, memory_copy_text(line), strlen(line));
}

void handle_stream_progress(Request *request) {
    json_auto_t *status = jobs_get_status(request->store, request->arguments[0], &request->error);
    if (!status) return;
    request_set_header(request, HEADER_ACCEL_BUFFERING, "no");
    if (text_equals(request->method, "HEAD")) {
        reply_to_head(request, status);
        return;
    }
    request->watch =
        (Watch){request->connection, id_from_text(request->arguments[0]), .wants_progress = true, .deadline = INFINITY};
    if (!job_has_ended(status) && !watch_begin(request->api->watches, &request->watch, &request->error)) return;
    Stream *stream = memory_alloc(1, sizeof *stream);
    *stream = (Stream){request, .unsent = ""};
    struct MHD_Response *response =
        MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, sizeof stream->bar.output, read_stream, stream, free);
    if (!response) free(stream);
    reply_response(request, TEXT_TYPE, response, INFINITY);
}
