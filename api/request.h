/* One request, as its handlers see it. One thread has it at a time: its connection's I/O thread or, while that
 * connection is suspended, a thread of a lane. */
#pragma once

#include "api/api.h"
#include "api/body.h"
#include "api/clients.h"
#include "api/model_cache.h"
#include "api/routes.h"
#include "api/watches.h"

struct Api {
    ApiSettings settings;
    Store *store;
    Backend backend;
    ModelCache *models;
    Lanes *lanes;
    Watches *watches;
    Clients clients;
    _Atomic int64_t requests_in_flight;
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
    json_t *method, *path; /* for the log */

    const Route *route;
    char *arguments[ROUTE_ARGUMENTS]; /* from the path, decoded */
    json_t *query;                    /* checked and typed, with the defaults */
    Body body;
    RequestKey key;
    bool has_whole_body;
    int64_t drained_bytes;

    /* What one handler leaves for the next. */
    Handler *next;
    Lane next_lane;
    Work work;
    Watch watch;
    bool is_parking, is_done_waiting;
    Id subject;
    json_t *document;

    /* An error is the answer, even if there is a response too. */
    Error error;
    int status;       /* 0 for the one that the route or the error suggests */
    json_t *mistakes; /* [{pointer, detail}], with an error */
    json_t *headers;
    struct MHD_Response *response;
    double response_bytes;
};

/* NULL if there is none. */
const char *request_header(const Request *request, const char *name);
/* Whether the Accept header puts this media type before JSON. */
bool request_prefers(const Request *request, const char *media_type);
/* From ?limit= and ?after=. */
Page request_page(Request *request);

/* Has `handler` go on with the request: in a lane or, for LANE_NONE, on the I/O thread. */
void request_continue(Request *request, Lane lane, Handler *handler);
/* The same, on the I/O thread, once the request's watch has news or is over. */
void request_park(Request *request, Handler *handler);

/* The socket whose hanging up ends the request's tasks, or -1. */
int request_watched_socket(const Request *request);
/* Runs a task of task.h, which it frees. For LANE_CHILD. */
json_t *request_run_task(Request *request, json_t *task);
/* Whether an earlier request with this one's Idempotency-Key has made something: that is then the `subject`, and this
 * request's own error is forgotten. Ask before doing the work, and again if storing it fails. */
bool request_is_repeat(Request *request);

/* An error with a status that no ErrorKind has. */
bool request_refuse(Request *request, int status, const char *code, const char *format, ...) PRINTF_LIKE(4);
/* The value must be the server's own text, in ASCII. */
void request_set_header(Request *request, const char *name, const char *value);
void request_set_location(Request *request, const char *collection, const char *id);

/* These take what they are given. */
void reply_json(Request *request, json_t *value);
void reply_bytes(Request *request, const char *content_type, char *bytes, size_t length);
void reply_response(Request *request, const char *content_type, struct MHD_Response *response, double bytes);
/* The file may be removed as soon as this returns. */
void reply_file(Request *request, const char *content_type, const char *path);
void reply_nothing(Request *request);

/* Hands the response, or else the error as a problem (RFC 9457), to libmicrohttpd. For the I/O thread. */
enum MHD_Result reply_send(Request *request);

#define JSON_TYPE "application/json"
#define TEXT_TYPE "text/plain; charset=utf-8"
#define BYTES_TYPE "application/octet-stream"
