/* Responses, problems, and the headers that all of them carry. */
#include "api/limits.h"
#include "api/request.h"
#include "engine/base/json.h"
#include "engine/base/memory.h"
#include "engine/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROBLEM_TYPE "application/problem+json"

static const char CONTENT_POLICY[] = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
                                     "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; "
                                     "frame-ancestors 'none'";

void reply_response(Request *request, const char *content_type, struct MHD_Response *response, double bytes) {
    if (request->response) MHD_destroy_response(request->response);
    request->response = response;
    request->response_bytes = bytes;
    if (response && content_type) MHD_add_response_header(response, "Content-Type", content_type);
}

/* Takes the descriptor. */
static void reply_descriptor(Request *request, const char *content_type, int descriptor, int64_t bytes) {
    struct MHD_Response *response = MHD_create_response_from_fd64((uint64_t)bytes, descriptor);
    if (!response) close(descriptor);
    reply_response(request, content_type, response, (double)bytes);
}

/* Counts a finished file among the unread replies. The room is checked again, for those that were written meanwhile. */
static bool reserve_disk(Request *request, int64_t bytes, Error *error) {
    Reservation *share = &request->response_disk;
    reservation_release(share);
    reservation_add(share, bytes);
    Path folder = store_scratch_folder(request->store);
    Spool finished = {folder.text, error, .unread_bytes = share->budget->used - bytes, .bytes = bytes};
    if (spool_require_room(&finished, 0)) return true;
    reservation_release(share);
    return false;
}

/* A reply stays in memory until its client has read it. Past the budget, it waits on the disk instead. */
void reply_bytes(Request *request, const char *content_type, char *bytes, size_t length) {
    if (length <= LIMIT_UNBUDGETED_BYTES || reservation_add(&request->response_memory, (int64_t)length)) {
        struct MHD_Response *response = MHD_create_response_from_buffer_with_free_callback(length, bytes, free);
        if (!response) free(bytes);
        reply_response(request, content_type, response, (double)length);
        return;
    }
    Error fault = {0};
    Path folder = store_scratch_folder(request->store);
    Spool spool = {folder.text, &fault, .unread_bytes = request->api->reply_disk_budget.used};
    if (spool_write(&spool, bytes, length) && reserve_disk(request, spool.bytes, &fault)) {
        reply_descriptor(request, content_type, spool.descriptor, spool.bytes);
    } else {
        spool_free(&spool);
        if (!error_is_set(&request->error)) request->error = fault;
    }
    free(bytes);
}

void reply_spool(Request *request, const char *content_type, Spool *spool) {
    if (error_is_set(&request->error) || (spool->has_file && !reserve_disk(request, spool->bytes, &request->error)))
        spool_free(spool);
    else if (spool->has_file)
        reply_descriptor(request, content_type, spool->descriptor, spool->bytes);
    else
        reply_bytes(request, content_type, spool->memory.bytes, spool->memory.length);
}

static void reply_document(Request *request, const char *content_type, const json_t *value) {
    char *text = json_to_text(value);
    size_t length = strlen(text);
    text[length] = '\n'; /* in place of the NUL, for the sake of terminals */
    reply_bytes(request, content_type, text, length + 1);
}

void reply_json(Request *request, json_t *value) {
    if (!error_is_set(&request->error)) reply_document(request, JSON_TYPE, value);
    json_decref(value);
}

void reply_file(Request *request, const char *content_type, const char *path) {
    if (error_is_set(&request->error)) return;
    struct stat status;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        reply_descriptor(request, content_type, descriptor, status.st_size);
        return;
    }
    if (errno == ENOENT) error_set(&request->error, ERROR_NOT_FOUND, "not_found", "it has just been deleted");
    error_from_errno(&request->error, "cannot open the reply's file");
    if (descriptor >= 0) close(descriptor);
}

void reply_task_output(Request *request, const char *content_type, const char *path) {
    if (!error_is_set(&request->error) && reserve_disk(request, file_stats(path).bytes, &request->error))
        reply_file(request, content_type, path);
    else
        unlink(path);
}

void reply_nothing(Request *request) {
    reply_bytes(request, NULL, NULL, 0);
}

static int status_of(const Error *error) {
    static const struct {
        const char *code;
        int status;
    } BY_CODE[] = {{"precondition_failed", 412}, {"unsupported_encoding", 415}, {"shutting_down", 503}};
    for (size_t i = 0; i < COUNT_OF(BY_CODE); i++)
        if (text_equals(error->code, BY_CODE[i].code)) return BY_CODE[i].status;
    switch (error->kind) {
    case ERROR_MALFORMED: return 400;
    case ERROR_NOT_FOUND: return 404;
    case ERROR_CONFLICT: return 409;
    case ERROR_TOO_LARGE: return 413;
    case ERROR_INVALID: return 422;
    case ERROR_BUSY: return 429;
    case ERROR_NO_SPACE: return 507;
    default: return 500;
    }
}

static void reply_problem(Request *request) {
    const Error *error = &request->error;
    if (!request->status) request->status = status_of(error);
    if (error->kind == ERROR_BUSY) request_set_header(request, HEADER_RETRY_AFTER, "1");
    reply_response(request, NULL, NULL, 0);
    json_auto_t *problem =
        json_pack("{s:s, s:i, s:s, s:o, s:O*}", "title", MHD_get_reason_phrase_for((unsigned)request->status), "status",
                  request->status, "code", error->code, "detail", json_from_text(error->detail), "errors",
                  json_array_size(request->mistakes) ? request->mistakes : NULL);
    reply_document(request, PROBLEM_TYPE, problem);
    /* A long list of mistakes may have found room neither in memory nor on the disk. */
    if (!request->response && json_object_del(problem, "errors") == 0) reply_document(request, PROBLEM_TYPE, problem);
}

enum MHD_Result reply_send(Request *request) {
    if (error_is_set(&request->error)) reply_problem(request);
    if (!request->status) request->status = request->route->status;
    struct MHD_Response *response = request->response;
    if (!response) return MHD_NO;

    unsigned allowed = error_is_set(&request->error) ? PROBLEM_HEADERS : ~0U;
    for (int header = 0; header < HEADER_COUNT; header++)
        if (request->headers[header] && allowed & HEADER_BIT(header))
            MHD_add_response_header(response, REPLY_HEADERS[header].name, request->headers[header]);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (request->route && request->route->is_open) {
        MHD_add_response_header(response, "Cache-Control", "no-cache");
        MHD_add_response_header(response, "Content-Security-Policy", CONTENT_POLICY);
        MHD_add_response_header(response, "Referrer-Policy", "no-referrer");
    } else {
        MHD_add_response_header(response, "Cache-Control", "no-store");
        MHD_add_response_header(response, "Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'");
    }
    client_set_deadline(&request->api->clients, request->client, request->response_bytes);
    return MHD_queue_response(request->connection, (unsigned)request->status, response);
}
