/* The HTTP server. It reads and writes the store, and leaves processes and webhooks to its ApiCallbacks. */
#pragma once

#include "api/inference.h"
#include "engine/job.h"
#include "store/store.h"

#define TRAIND_VERSION "1.0.0"

/* How a child process looks things up in the server's store. resolution.h lists the questions; the answer is NULL if
 * there is no such thing. */
typedef struct {
    void *context;
    json_t *(*answer)(void *context, const json_t *question);
} ServerLookup;

/* A session that nobody asks about for so long is ended. */
enum { SESSION_IDLE_SECONDS = 120 };

/* One of a share's sessions with a coordinator. Where sessions are ended, a NULL stands for all. */
typedef struct {
    const char *share, *job, *session;
} SessionName;

typedef struct {
    SessionName name;
    const char *client, *message; /* its address, and the name that it gave the message */
    const char *file;             /* has the message, and may be moved; NULL if it only asks about one */
    bool is_answered;             /* it has the reply already, and only keeps the session alive */
} PartyDelivery;

/* What the server needs of the rest of the service. These are called on any thread. */
typedef struct {
    void *context;
    /* Runs one of the tasks of task.h in a child process, and waits for its result. The task is ended if the peer of
     * `client_socket`, which may be -1, hangs up. `server_lookup` is NULL for a task that asks nothing. */
    json_t *(*run_task)(void *context, const json_t *task, int client_socket, const ServerLookup *server_lookup,
                        Error *error);
    /* ERROR_INVALID unless the "url" or the "secret" of a webhook can be used. */
    bool (*check_webhook_url)(void *context, const char *url, Error *error);
    bool (*check_webhook_secret)(const char *secret, Error *error);
    /* {limit, busy, cores, busy_cores, memory_bytes, busy_memory_bytes} */
    json_t *(*describe_workers)(void *context);
    /* As engine_list_gpus, with `busy` for each; NULL where jobs run on other machines. With `is_for_job`,
     * a stale survey may be repeated first. */
    json_t *(*list_gpus)(void *context, bool is_for_job);
    /* Hands a message to its session, and waits a moment for the reply. `reply` gets its file if it is ready. */
    bool (*deliver_message)(void *context, const PartyDelivery *delivery, Path *reply, Error *error);
    void (*end_sessions)(void *context, SessionName name);
    /* Has a worker that keeps the model loaded answer the call, and waits for that. */
    void (*infer)(void *context, InferenceCall *call);
    /* Ends the idle ones that are no longer needed. It is called about once a second. */
    void (*tidy_model_workers)(void *context);
    /* {idle, idle_bytes, batching, batched} */
    json_t *(*describe_model_workers)(void *context);
} ApiCallbacks;

/* The texts must outlive the server. */
typedef struct {
    const char *listen;                    /* HOST:PORT */
    const char *token;                     /* NULL for none, which allows only a loopback address */
    const char *tls_certificate, *tls_key; /* PEM text; NULL for plain HTTP */
    int64_t max_upload_bytes, max_queued_jobs, max_connections, max_waiting, model_cache_bytes;
    int64_t max_message_bytes, max_party_sessions;
    double client_seconds, task_seconds, idle_seconds;
    int64_t cores, job_threads, job_memory_bytes;
    RankOffer rank_offer;
} ApiSettings;

typedef struct Api Api;

/* Listens, but answers nothing yet. It adds a listener to the store, so free it after all that write there. */
Api *api_create(const ApiSettings *settings, Store *store, ApiCallbacks callbacks, Error *error);
bool api_start(Api *api, Error *error);
/* "http://127.0.0.1:8080" */
const char *api_url(const Api *api);
/* Call it after deleting models from the store. */
void api_forget_deleted_models(Api *api);
/* Finishes the requests in flight, answers long polls with the present state, and ends its threads. */
void api_stop(Api *api);
void api_free(Api *api);
