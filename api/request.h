/* One request, as its handlers see it. One thread has it at a time: its connection's I/O thread or, while that
 * connection is suspended, a thread of a pool. */
#pragma once

#include "api/api.h"
#include "api/body.h"
#include "api/clients.h"
#include "api/headers.h"
#include "api/integrity.h"
#include "api/model_cache.h"
#include "api/routes.h"
#include "api/spool.h"
#include "api/watches.h"

#include <netinet/in.h>

struct Api {
    ApiSettings settings;
    Store *store;
    ApiCallbacks callbacks;
    ModelCache *models;
    VerifiedDatasets verified_datasets;
    Pools *pools;
    Watches *watches;
    Clients clients;
    BodyBudgets body_budgets;
    Budget reply_disk_budget; /* it only counts, as the limit moves with the free space: see spool.h */
    Budget reply_budget;
    _Atomic int64_t requests_in_flight;
    _Atomic bool has_freed_memory; /* a request has ended since memory was last given back to the system */
    _Atomic bool is_stopping;
    struct MHD_Daemon *daemon;
    pthread_t timer;
    int socket;
    char url[320];
};

struct Request {
    Api *api;
    Store *store;
    struct MHD_Connection *connection;
    Client *client;
    double started_at;
    char method[21], path[301]; /* as they were sent, cut short for the log */
    AccessToken token;          /* with no name if the request needed none */

    const Route *route;
    char *arguments[ROUTE_ARGUMENTS]; /* from the path, decoded */
    json_t *query;                    /* checked and typed, with the defaults */
    Body body;
    RequestKey key;
    bool is_gzipped, has_whole_body;
    int64_t drained_bytes;

    /* What one handler leaves for the next. */
    Handler *running, *next;
    Work work;
    Watch watch;
    bool is_suspending, is_done_waiting;
    bool needs_child_check; /* its spec reads too much to be checked in the server */
    Id resource_id;         /* of what the request has created or is about */
    PredictionInput input;  /* of a prediction or an evaluation */

    /* An error is the answer, even if there is a response too. */
    Error error;
    int status;                  /* 0 for the one that the route or the error suggests */
    json_t *mistakes;            /* [{pointer, detail}], with an error */
    char *headers[HEADER_COUNT]; /* of the reply; NULL where it has none */
    struct MHD_Response *response;
    double response_bytes;
    Reservation response_memory, response_disk;
};

/* NULL if there is none. */
const char *request_header(const Request *request, const char *name);
/* Whether the Accept header puts this media type before JSON. */
bool request_prefers(const Request *request, const char *media_type);
typedef struct {
    char text[INET6_ADDRSTRLEN];
} ClientAddress;

ClientAddress request_client_address(const Request *request);
/* From ?limit= and ?after=. */
Page request_page(Request *request);

/* Has `handler` run next, in the pool for that kind and size of work (pools.h). */
void request_continue(Request *request, WorkKind kind, int64_t bytes, Handler *handler);
/* Has `handler` run next, on the I/O thread. */
void request_continue_inline(Request *request, Handler *handler);
/* The same, once the request's watch has an update or is over. */
void request_suspend(Request *request, Handler *handler);
/* False, with ERROR_BUSY, once a shutdown has begun. Long work asks, since a shutdown waits for the pools. */
bool request_require_running(Request *request);

/* The socket whose hanging up ends the request's tasks, or -1. */
int request_watched_socket(const Request *request);
/* Runs a task (task.h) in a child process, waits for its result, and frees the task. Not for an I/O thread. */
json_t *request_run_task(Request *request, json_t *task);
/* Whether an earlier request with the same Idempotency-Key has created something. If so, that becomes the
 * `resource_id`, and this request's own error is cleared. Ask before doing the work, and again if storing it fails. */
bool request_is_replay(Request *request);

/* Sets an error whose HTTP status no ErrorKind stands for. Returns false. */
bool request_refuse(Request *request, int status, const char *code, const char *format, ...) PRINTF_LIKE(4);
/* The value must be the server's own text, in ASCII. If the request fails, only PROBLEM_HEADERS are sent. */
void request_set_header(Request *request, ReplyHeader header, const char *format, ...) PRINTF_LIKE(3);
/* Names the `resource_id` in Location. */
void request_set_location(Request *request, const char *collection);

/* These set the reply, and take ownership of the value, bytes, spool or response. */
void reply_json(Request *request, json_t *value);
void reply_bytes(Request *request, const char *content_type, char *bytes, size_t length);
void reply_spool(Request *request, const char *content_type, Spool *spool);
void reply_response(Request *request, const char *content_type, struct MHD_Response *response, double bytes);
/* The file may be removed as soon as this returns. */
void reply_file(Request *request, const char *content_type, const char *path);
/* The same for a file that a task wrote for this reply, which takes room on the disk until it is read. */
void reply_task_output(Request *request, const char *content_type, const char *path);
void reply_nothing(Request *request);

/* Hands the response, or else the error as a problem (RFC 9457), to libmicrohttpd. For the I/O thread. */
enum MHD_Result reply_send(Request *request);

#define JSON_TYPE "application/json"
#define TEXT_TYPE "text/plain; charset=utf-8"
#define BYTES_TYPE "application/octet-stream"
